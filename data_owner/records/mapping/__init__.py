"""From a table's columns to the schema's fields: finding, joining, splitting and recoding them."""

from data_owner.records.mapping.table import MappedTable

__all__ = ["MappedTable"]
