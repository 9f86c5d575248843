"""Owners' files as they really are saved: delimited text, workbooks, Parquet, schemas and clkhash's filters."""

from data_owner.cleaning import DateOrder
from data_owner.reading.clks import load_clks
from data_owner.reading.options import ReadOptions
from data_owner.reading.records import RawBatch, Records, open_table
from data_owner.reading.table import Table
from data_owner.reading.text import load_schema

__all__ = ["DateOrder", "RawBatch", "ReadOptions", "Records", "Table", "load_clks", "load_schema", "open_table"]
