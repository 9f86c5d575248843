"""Filters that clkhash has made: {"clks": ["<base64>", ...]}, in the bit order that Pivotlink uses too."""

import base64
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data_owner.records.reading.limits import MAX_ROW_CHARACTERS, too_long
from data_owner.records.reading.signatures import refuse_binary
from data_owner.records.reading.text import BOM, detect_encoding, open_text
from protocol.errors import InputError
from protocol.terms import Terms

_EXPECTED = 'This project takes filters made elsewhere, as clkhash writes them: {"clks": ["<base64>", ...]}.'
_OPENING = re.compile(r'^\s*\[|"clks"\s*:\s*\[')


def load_clks(path: Path, terms: Terms) -> NDArray[np.uint8]:
    """A row of bytes for each filter, which must have the length that the terms say."""
    filters = bytearray()
    for number, clk in enumerate(_listed_filters(path)):
        try:
            packed = base64.b64decode("".join(clk.split()), validate=True)  # older releases wrapped the lines
        except (AttributeError, ValueError):
            raise InputError(
                f"Filter {number} of {path}, counting from 0, is not base64. {_EXPECTED}",
                code="clk-not-base64",
                path=path,
                number=number,
            ) from None
        if len(packed) != terms.filter_bytes or packed[-1] & ((1 << -terms.filter_bits % 8) - 1):
            raise InputError(
                f"Filter {number} of {path}, counting from 0, has {8 * len(packed)} bits, but the project's terms "
                f"say {terms.filter_bits}. Encode with the agreed length, or start a project with this one.",
                code="clk-length",
                path=path,
                number=number,
            )
        filters += packed
    return np.frombuffer(filters, np.uint8).reshape(-1, terms.filter_bytes)


def _listed_filters(path: Path) -> Iterator[str]:
    """A large file is parsed a stretch of its list at a time, and then without the list."""
    refuse_binary(path, _EXPECTED, code="clks-not-json")
    with open_text(path, detect_encoding(path)) as text:
        content = text.read(MAX_ROW_CHARACTERS)
        is_large, content = len(content) == MAX_ROW_CHARACTERS, content.removeprefix(BOM)
        if is_large:
            if not (opening := _OPENING.search(content)):
                raise _no_filters(path)
            rest = content[opening.end() :]
            # Base64 has no bracket and no comma. The last filter stays, so that what is left is still a whole file.
            while "]" not in rest and (more := text.read(MAX_ROW_CHARACTERS)):
                whole, _, rest = rest.rpartition(",")
                if len(rest) > MAX_ROW_CHARACTERS:
                    raise too_long(path, "A filter", MAX_ROW_CHARACTERS)
                yield from _parsed(path, f"[{whole}]")
                rest += more
            content = content[: opening.end()] + rest + text.read(MAX_ROW_CHARACTERS)
            if text.read(1):
                raise too_long(path, "The text after the filters", MAX_ROW_CHARACTERS)
    document = _parsed(path, content)
    clks = document.get("clks") if isinstance(document, dict) else document
    if not isinstance(clks, list) or not clks:
        raise _no_filters(path)
    yield from clks


def _parsed(path: Path, content: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not JSON, or is cut short. {_EXPECTED}", code="clks-not-json", path=path) from None


def _no_filters(path: Path) -> InputError:
    return InputError(f"{path} lists no filters. {_EXPECTED}", code="no-clks", path=path)
