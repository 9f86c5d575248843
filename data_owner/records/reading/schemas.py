"""A schema from a file, from its text or from a dict."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_owner.records.reading.limits import MAX_SCHEMA_CHARACTERS
from data_owner.records.reading.signatures import refuse_binary
from data_owner.records.reading.text import BOM, detect_encoding, open_text
from protocol.errors import InputError
from protocol.schema import Schema, parse_schema

SchemaSource = str | os.PathLike[str] | Mapping[str, Any] | Schema

_REMEDY = "Name the schema.toml, not the file of records."


def load_schema(schema: SchemaSource) -> Schema:
    """The schema in a schema.toml, however an editor has saved it, or in a dict with the same tables."""
    if isinstance(schema, Schema):
        return schema
    if isinstance(schema, Mapping):
        return parse_schema(schema)
    if isinstance(schema, str) and "\n" in schema:  # the text itself, such as a draft
        return parse_schema(_within_limit(schema, "The text"))
    path = Path(schema)
    refuse_binary(path, _REMEDY, code="schema-not-toml")
    with open_text(path, detect_encoding(path)) as text:
        content = _within_limit(text.read(MAX_SCHEMA_CHARACTERS + 1), path)
    # A schema that went by e-mail or through a web page often has no-break spaces, which TOML forbids.
    return parse_schema(content.removeprefix(BOM).replace("\u00a0", " "))


def _within_limit(content: str, path: Path | str) -> str:
    if len(content) > MAX_SCHEMA_CHARACTERS:
        raise InputError(
            f"{path} is too large to be a schema, whose limit is {MAX_SCHEMA_CHARACTERS:,} characters. {_REMEDY}",
            code="schema-too-large",
            path=path,
        )
    return content
