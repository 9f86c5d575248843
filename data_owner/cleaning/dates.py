"""Dates, however they are written, as the eight digits YYYYMMDD. Nothing here depends on today's date."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from data_owner.columns.vocabulary import MONTHS
from data_owner.reading import DateOrder
from protocol.text import to_ascii

ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
YEARS = range(1800, 2200)
LAST_SHORT_YEAR = 2029  # a two-digit year lies in the century that ends here, as in Excel

_TIME = re.compile(
    r"(?<![0-9]{4}) [0-9]{2}:[0-9]{2}:[0-9]{2}(?: [a-z]{1,5})?(?= [0-9]{4}$)"  # Fri Mar 24 01:30:00 CET 1950
    r"|(?:(?<=[0-9])t|[ :_])[0-9]{1,2}:[0-9]{2}.*"  # 24MAR1950:00:00:00, 3/24/1950 1:30 PM
    r"|(?<=[0-9])t[0-9]{2}.*"  # 19500324T0130
    r"|(?<=[0-9])[ -][0-9]{1,2}\.[0-9]{2}\.[0-9]{2}(?![0-9]).*"  # 24-MAR-50 01.30.00 AM, 1950-03-24-01.30.00
    r"|(?<=[0-9]{8})(?:(?:\.[0-9]+)?[+-][0-9]{4}| [0-9]{4,6})$"  # 19500324013000+0100, 19500324 0130
    r"|(?<=-[0-9]{2}-[0-9]{2})(?:z|[+-][0-9]{2}:[0-9]{2})$"  # 1950-03-24+01:00
)
_BARE_NUMBER = re.compile(r"(-?[0-9]+)(?:[.,][0-9]+)?")
_TOKEN = re.compile(r"[0-9]+|[a-z]+")


@dataclass(frozen=True, slots=True)
class WrittenDate:
    """Three numbers as they stand in a cell, and their order where the cell itself shows it."""

    parts: tuple[str, ...]
    order: DateOrder | None = None

    def digits(self, column_order: DateOrder) -> str:
        """YYYYMMDD, which may be impossible; empty if the parts do not fit the order."""
        order = self.order or column_order
        year, month, day = (self.parts[order.index(letter)] for letter in "ymd")
        if len(year) == 2:
            year = str(LAST_SHORT_YEAR - (LAST_SHORT_YEAR - int(year)) % 100)
        return f"{year}{month:0>2}{day:0>2}" if len(year) == 4 and len(month) <= 2 and len(day) <= 2 else ""

    @property
    def has_short_year(self) -> bool:
        """Whether the century is left to be guessed."""
        return all(len(part) <= 2 for part in self.parts)


def parse_date(value: str) -> WrittenDate | int | None:
    """A written date, or a number that may count days, or None for anything else."""
    value = _TIME.sub("", to_ascii(value), count=1).strip()
    if number := _BARE_NUMBER.fullmatch(value):
        if "." in value and len(number[1]) <= 2:  # 03.1950 is a month, not day 3 and a time
            return None
        return int(number[1]) if len(number[1].lstrip("-")) <= 5 else _compact(number[1])

    tokens = _TOKEN.findall(value)
    numbers = tuple(token for token in tokens if token.isdigit())
    if len(numbers) == 3:
        return WrittenDate(numbers, DateOrder.YMD if len(numbers[0]) == 4 else None)
    months = [MONTHS[token] for token in tokens if token in MONTHS]
    if len(numbers) == 2 and months:
        first, last = numbers
        year_first = len(first) > 2 or (len(last) <= 2 and first.zfill(2) > "31")
        # The last month word, since the Spanish and French Tuesday is "mar" too.
        return WrittenDate((first, str(months[-1]), last), DateOrder.YMD if year_first else DateOrder.DMY)
    return None


def _compact(digits: str) -> WrittenDate | None:
    if not digits.isdigit():
        return None
    if len(digits) == 6:
        return WrittenDate((digits[:2], digits[2:4], digits[4:]))
    if len(digits) in (7, 8):
        # No month is 18 to 21, so a year at the end is never a possible YYYYMMDD. Seven digits have lost a zero.
        first, second, year = digits[:-6], digits[-6:-4], digits[-4:]
        if int(year) in YEARS and max(int(first), int(second)) <= 31:
            return WrittenDate((first, second, year))
    if len(digits) == 8 or (len(digits) in (12, 14) and is_possible(digits[:8])):
        return WrittenDate((digits[:4], digits[4:6], digits[6:8]), DateOrder.YMD)
    return None


def is_possible(digits: str) -> bool:
    """Whether the calendar has this YYYYMMDD, in a year that a person can have been born in."""
    try:
        return date.fromisoformat(digits).year in YEARS
    except ValueError:
        return False


def clean_date(value: str, order: DateOrder, day_numbers: bool) -> str:
    """Empty if unreadable. An impossible date keeps its digits, since most of them are usually right."""
    match parse_date(value):
        case WrittenDate() as written:
            return written.digits(order)
        case int(days) if day_numbers and days > 0:
            # Excel counts from 1 January 1900, and includes a 29 February that the year did not have.
            return f"{date(1899, 12, 30) + timedelta(days + (days < 60)):%Y%m%d}"
        case _:
            return ""
