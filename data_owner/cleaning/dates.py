"""Dates, however they are written, as YYYYMMDD, with 00 for a day or a month that is not known.

Nothing here depends on today's date.
"""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from data_owner.cleaning.rules import Rules
from data_owner.columns.vocabulary import MONTHS, without_zero_fraction
from data_owner.reading import Conventions, DateOrder, DayNumbers
from protocol.text import to_ascii

ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
YEARS = range(1800, 2200)
LAST_SHORT_YEAR = 2029  # a two-digit year lies in the century that ends here, as in Excel
NOON = 12 * 60  # in minutes

_YEAR, _MONTH = "(?P<year>(?:18|19|20)[0-9]{2})", "(?P<month>0[0-9]|1[0-2]|99)"
# The two ways in which six digits can be a month.
MONTH_LAYOUTS = {"YYYYMM": re.compile(_YEAR + _MONTH), "MMYYYY": re.compile(_MONTH + _YEAR)}

_TIME = re.compile(
    r"(?<![0-9]{4}) [0-9]{2}:[0-9]{2}:[0-9]{2}(?: [a-z]{1,5})?(?= [0-9]{4}$)"  # Fri Mar 24 01:30:00 CET 1950
    r"|(?:(?<=[0-9])t|[ :_])[0-9]{1,2}:[0-9]{2}.*"  # 24MAR1950:00:00:00, 3/24/1950 1:30 PM
    r"|(?<=[0-9])t[0-9]{2}.*"  # 19500324T0130
    r"|(?<=[0-9])[ -][0-9]{1,2}\.[0-9]{2}\.[0-9]{2}(?![0-9]).*"  # 24-MAR-50 01.30.00 AM, 1950-03-24-01.30.00
    r"|(?<=[0-9]{8})(?:(?:\.[0-9]+)?[+-][0-9]{4}| [0-9]{4,6})$"  # 19500324013000+0100, 19500324 0130
    r"|(?<=-[0-9]{2}-[0-9]{2})(?:z|[+-][0-9]{2}:[0-9]{2})$"  # 1950-03-24+01:00
)
_CLOCK = re.compile(
    r"(?:[0-9]t|[ _]|[0-9]{4}:)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?(?:[.,][0-9]+)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
_COMPACT_CLOCK = re.compile(
    r"^[0-9]{8}[t ]?(?P<hour>[0-9]{2})(?P<minute>[0-9]{2})(?P<second>[0-9]{2})?(?:\.[0-9]+)?(?P<half>)"
    r"(?P<zone>z|[+-][0-9]{4})?$"
)
_BARE_NUMBER = re.compile(r"(-?[0-9]+)(?:[.,][0-9]+)?")
_TOKEN = re.compile(r"[0-9]+|[a-z]+")
_DAY_NUMBER = re.compile(r"(-?[0-9]{1,5})(?:[.,](?![0-9]{4}$)[0-9]+|(?<=[0-9]{3})[.,][0-9]+)?")  # but not 03.1950
# What stands for a part that is not known: ??/03/1950, 1950-03-XX, UN-UNK-1950, --/03/1950.
_WILDCARD = re.compile(r"(?<![a-z0-9?*])(?:\?\??|\*\*|xx|unk?|[un]k)(?![a-z0-9?*])|^--(?=[/.])|(?<=[/.])--")
_NOT_KNOWN = ("00", "99")
_DAY_ZERO = {
    DayNumbers.EXCEL: date(1899, 12, 30),
    DayNumbers.SAS: date(1960, 1, 1),
    DayNumbers.UNIX: date(1970, 1, 1),
}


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


@dataclass(frozen=True)
class Clock:
    """A timestamp's time of day. `zone` is `utc`, `other`, or empty where none is written."""

    minutes: int
    seconds: int
    zone: str


def read_date(value: str, column: Conventions, rules: Rules) -> str:
    """Empty if unreadable. An impossible date keeps its digits, since most of them are usually right."""
    if rules.any_origin:
        value = to_ascii(value)
        if column.day_numbers and (days := day_number(value)) is not None:
            return count_days(days, column.day_numbers)
    bare = without_zero_fraction(value)
    if rules.partial_dates:
        value = bare = _WILDCARD.sub("00", bare)
        if column.month_layout and (month := MONTH_LAYOUTS[column.month_layout].fullmatch(value)):
            return _known_parts(f"{month['year']}{month['month']}00")
    if column.lost_zeros and len(bare) == 5 and bare.isdigit():
        value = f"0{bare}"

    match parse_date(value):
        case WrittenDate() as written:
            digits = _in_order(written, column.date_order, rules)
            if column.day_before and is_possible(digits) and (clock := clock_of(value)) and clock.minutes > NOON:
                return f"{date.fromisoformat(digits) + timedelta(1):%Y%m%d}"
            return digits
        case int(number) if column.day_numbers and not rules.any_origin:
            return count_days(number, DayNumbers.EXCEL)
        case _:
            return _known_parts(_partial(value)) if rules.partial_dates else ""


def _in_order(written: WrittenDate, order: DateOrder | None, rules: Rules) -> str:
    if not rules.partial_dates:
        return written.digits(order or DateOrder.DMY)
    # A column such as 03/00/1950 shows no order, but the part that is known is the month.
    is_month_first = written.parts[1] in _NOT_KNOWN
    return _known_parts(written.digits(order or (DateOrder.MDY if is_month_first else DateOrder.DMY)))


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


def _partial(value: str) -> str:
    """A year, with or without a month: 1950, 1950-03, 03/1950, Mar 1950, and Excel's Mar-50."""
    tokens = _TOKEN.findall(value)
    numbers = sorted((token for token in tokens if token.isdigit()), key=len, reverse=True)
    months = [f"{MONTHS[token]:02}" for token in tokens if token in MONTHS]
    match numbers, months:
        case [year], [month] if len(year) == 2 and year > "31":
            return f"19{year}{month}00"
        case [year], [] | [_] if len(year) == 4 and int(year) in YEARS and not value.startswith("-"):
            return f"{year}{''.join(months):0>2}00"
        case [year, month], [] if len(year) == 4 and int(year) in YEARS and len(month) <= 2:
            return f"{year}{month:0>2}00"
        case _:
            return ""


def _known_parts(digits: str) -> str:
    """A day is of no use without its month."""
    if digits[4:6] in _NOT_KNOWN:
        return f"{digits[:4]}0000"
    return f"{digits[:6]}00" if digits[6:] in _NOT_KNOWN else digits


def is_possible(digits: str) -> bool:
    """Whether the calendar has this YYYYMMDD, in a year that a person can have been born in."""
    try:
        return date.fromisoformat(digits).year in YEARS
    except ValueError:
        return False


def is_possible_in_part(digits: str) -> bool:
    """Whether the calendar has this day or, where the rest is 00, this month or year."""
    return is_possible(digits[:4] + "".join(part.replace("00", "01") for part in (digits[4:6], digits[6:])))


def day_number(value: str) -> int | None:
    """The whole days in a plain number of up to five digits."""
    return int(number[1]) if (number := _DAY_NUMBER.fullmatch(value)) else None


def count_days(days: int, origin: DayNumbers) -> str:
    """The date that has this number. Empty for one before Excel's first day."""
    if origin is DayNumbers.EXCEL:
        if days <= 0:
            return ""
        days += days < 60  # Excel's day 1 is 1 January 1900, and its day 60 a 29 February that the year did not have
    return f"{_DAY_ZERO[origin] + timedelta(days):%Y%m%d}"


def clock_of(value: str) -> Clock | None:
    """The time in a lower-case timestamp, if it has one."""
    if not (time := _CLOCK.search(value) or _COMPACT_CLOCK.match(value)):
        return None
    hour = int(time["hour"]) % 12 + 12 * (time["half"] == "pm") if time["half"] else int(time["hour"])
    zone = time["zone"] and ("other" if re.search("[1-9]", time["zone"]) else "utc")
    return Clock(60 * hour + int(time["minute"]), int(time["second"] or 0), zone or "")
