"""Filters that clkhash has made: {"clks": ["<base64>", ...]}, in the bit order that Pivotlink uses too."""

import base64
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data_owner.records.reading.text import BOM, detect_encoding, open_text
from protocol.errors import InputError
from protocol.terms import Terms

_EXPECTED = 'This project takes filters made elsewhere, as clkhash writes them: {"clks": ["<base64>", ...]}.'


def load_clks(path: Path, terms: Terms) -> NDArray[np.uint8]:
    """A row of bytes for each filter, which must have the length that the terms say."""
    clks = _listed_filters(path)
    filters = bytearray()
    for number, clk in enumerate(clks):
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
    return np.frombuffer(filters, np.uint8).reshape(len(clks), terms.filter_bytes)


def _listed_filters(path: Path) -> list[str]:
    with open_text(path, detect_encoding(path)) as text:
        content = text.read().removeprefix(BOM)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not JSON, or is cut short. {_EXPECTED}", code="clks-not-json", path=path) from None
    clks = document.get("clks") if isinstance(document, dict) else document
    if not isinstance(clks, list) or not clks:
        raise InputError(f"{path} lists no filters. {_EXPECTED}", code="no-clks", path=path)
    return clks
