"""The files that are no table of records: a schema, a list of IDs, and filters that clkhash has made."""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data_owner.reading.limits import (
    MAX_LIST_CHARACTERS,
    MAX_LIST_LINES,
    MAX_ROW_CHARACTERS,
    MAX_SCHEMA_CHARACTERS,
    too_long,
)
from data_owner.reading.signatures import refuse_binary
from data_owner.reading.text import BOM, detect_encoding, open_text
from protocol.errors import InputError
from protocol.schema import Profile, Schema, parse_schema
from protocol.terms import Terms

SchemaSource = str | os.PathLike[str] | Mapping[str, Any] | Schema

_REMEDY = "Name the schema.toml, not the file of records."
_EXPECTED = 'This project takes filters made elsewhere, as clkhash writes them: {"clks": ["<base64>", ...]}.'
_OPENING = re.compile(r'^\s*\[|"clks"\s*:\s*\[')


def load_schema(schema: SchemaSource, profile: Profile | str | None = None) -> Schema:
    """The schema in a schema.toml or in a dict with the same tables, under the `profile` chosen beside it, if any."""
    if isinstance(schema, Schema):
        return schema if profile is None else parse_schema(schema.model_dump(exclude_unset=True), profile)
    if isinstance(schema, Mapping):
        return parse_schema(schema, profile)
    if isinstance(schema, str) and "\n" in schema:  # the text itself, such as a draft
        return parse_schema(_within_limit(schema, "The text"), profile)
    return parse_schema(schema_text(Path(schema)), profile)


def schema_text(path: Path) -> str:
    """The content of a schema.toml, however an editor has saved it."""
    refuse_binary(path, _REMEDY, code="schema-not-toml")
    with open_text(path, detect_encoding(path)) as text:
        content = _within_limit(text.read(MAX_SCHEMA_CHARACTERS + 1), path)
    # A schema that went by e-mail or through a web page often has no-break spaces, which TOML forbids.
    return content.removeprefix(BOM).replace("\u00a0", " ")


def _within_limit(content: str, path: Path | str) -> str:
    if len(content) > MAX_SCHEMA_CHARACTERS:
        raise InputError(
            f"{path} is too large to be a schema, whose limit is {MAX_SCHEMA_CHARACTERS:,} characters. {_REMEDY}",
            code="schema-too-large",
            path=path,
        )
    return content


def load_lines(path: Path) -> list[str]:
    """Every line of a text file with one ID a line, without its end."""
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


def load_clks(path: Path, terms: Terms) -> NDArray[np.uint8]:
    """A row of bytes for each filter, which must have the length that the terms say. clkhash orders bits as we do."""
    filters = bytearray()
    for number, clk in enumerate(_listed_filters(path)):
        try:
            packed = base64.b64decode("".join(clk.split()), validate=True)  # old clkhash wraps its lines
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
