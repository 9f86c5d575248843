"""Standard output and standard error that can take any text."""

import io
import sys


def write_any_text() -> None:
    """Make files and pipes get UTF-8, where Windows would use a code page. A terminal escapes what it cannot show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
