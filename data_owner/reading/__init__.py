"""Owners' tables as they really are saved, in files of any format or in data frames; also schemas and filters."""

from data_owner.reading.formats import open_table, options_for
from data_owner.reading.frames import Frame, Input, Records, as_input
from data_owner.reading.options import (
    Conventions,
    DateOrder,
    DayNumbers,
    HiddenRows,
    Quotes,
    Reading,
    ReadOptions,
    read_options,
)
from data_owner.reading.other_files import SchemaSource, load_clks, load_schema, schema_text
from data_owner.reading.table import JOINER, RawBatch, Table

__all__ = [
    "JOINER",
    "Conventions",
    "DateOrder",
    "DayNumbers",
    "Frame",
    "HiddenRows",
    "Input",
    "Quotes",
    "RawBatch",
    "ReadOptions",
    "Reading",
    "Records",
    "SchemaSource",
    "Table",
    "as_input",
    "load_clks",
    "load_schema",
    "open_table",
    "options_for",
    "read_options",
    "schema_text",
]
