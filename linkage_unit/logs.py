"""Structured logs: one JSON object a line, on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

_logger = logging.getLogger("linkage_unit")


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    """Logs an event by its name. No field may hold a token, ref, filter or text from a request."""
    _logger.log(level, event, extra={"fields": fields})


def log_error(event: str, error: BaseException, **fields: object) -> None:
    """Logs an event at the level `error`, with the exception's type and stack but not its message."""
    _logger.error(event, exc_info=error, extra={"fields": fields})


def configure_logs(level: str) -> None:
    """Sends the unit's events from `level` up, and other libraries' warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote the data that caused it, so only its type and place are logged.
            line["error"] = type(error).__name__
            if isinstance(error, OSError):
                line["reason"] = error.strerror
            line["stack"] = [
                f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return json.dumps(line, default=str)
