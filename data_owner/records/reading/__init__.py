"""Owners' files as they really are saved: delimited text, workbooks, Parquet, schemas and clkhash's filters."""

from data_owner.records.reading.clks import load_clks
from data_owner.records.reading.columns import MappedTable, RawBatch, open_table
from data_owner.records.reading.frames import Frame, Input, Records, as_input
from data_owner.records.reading.options import DateOrder, DayNumbers, Reading, ReadOptions, read_options
from data_owner.records.reading.table import JOINER, Table
from data_owner.records.reading.text import SchemaSource, load_schema

__all__ = [
    "JOINER",
    "DateOrder",
    "DayNumbers",
    "Frame",
    "Input",
    "MappedTable",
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
    "read_options",
]
