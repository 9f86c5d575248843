"""Excel and OpenDocument workbooks, whose cells are all read by one library, calamine.

It loads a sheet whole, so `loading` first holds the workbook to the limits. It does not say which rows are hidden, so
`xlsx` and `hidden` look that up. `table` chooses a sheet and makes a table of it.
"""

from data_owner.records.reading.workbook.table import open_workbook

__all__ = ["open_workbook"]
