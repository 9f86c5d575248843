"""Excel and OpenDocument workbooks.

The library, calamine, loads a sheet whole, with a slot for every cell up to the furthest one and a copy of every
repeated text. `sizing` says whether that fits in memory. If it does, `loaded` reads the sheets; an xlsx file that is
too large for it is read a row at a time by `streamed`. Either way, `sheets` chooses one and makes a table of it.
"""

from data_owner.records.reading.workbook.sheets import open_workbook

__all__ = ["open_workbook"]
