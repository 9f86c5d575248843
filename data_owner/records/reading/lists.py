"""A text file with one ID a line."""

from pathlib import Path

from data_owner.records.reading.limits import MAX_LIST_CHARACTERS, MAX_LIST_LINES
from data_owner.records.reading.signatures import refuse_binary
from data_owner.records.reading.text import detect_encoding, open_text
from protocol.errors import InputError


def load_lines(path: Path) -> list[str]:
    """Every line, without its end."""
    refuse_binary(path, "Save its column of IDs as CSV, one ID a line.", code="no-ids")
    with open_text(path, detect_encoding(path)) as text:
        content = text.read(MAX_LIST_CHARACTERS + 1)
    if len(content) > MAX_LIST_CHARACTERS or content.count("\n", 0, -1) >= MAX_LIST_LINES:
        raise InputError(
            f"{path} is over the limit for a list of IDs, which is {MAX_LIST_LINES:,} lines and "
            f"{MAX_LIST_CHARACTERS:,} characters. Give one ID a line and no other column, or divide the list.",
            code="list-too-long",
            path=path,
        )
    return content.split("\n")
