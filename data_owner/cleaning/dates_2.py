"""Whole and partial dates as YYYYMMDD, with 00 for a day or a month that is not known."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from data_owner.cleaning import dates as v1
from data_owner.columns.vocabulary import MONTHS, without_zero_fraction
from data_owner.reading import DateOrder, DayNumbers
from protocol.text import to_ascii

_YEAR, _MONTH = "(?P<year>(?:18|19|20)[0-9]{2})", "(?P<month>0[0-9]|1[0-2]|99)"
# The two ways in which six digits can be a month.
MONTH_LAYOUTS = {"YYYYMM": re.compile(_YEAR + _MONTH), "MMYYYY": re.compile(_MONTH + _YEAR)}

_ORIGINS = {DayNumbers.SAS: date(1960, 1, 1), DayNumbers.UNIX: date(1970, 1, 1)}
_DAY_NUMBER = re.compile(r"(-?[0-9]{1,5})(?:[.,](?![0-9]{4}$)[0-9]+|(?<=[0-9]{3})[.,][0-9]+)?")  # but not 03.1950
_WILDCARD = re.compile(r"(?<![a-z0-9?*])(?:\?\??|\*\*|xx|unk?|[un]k)(?![a-z0-9?*])|^--(?=[/.])|(?<=[/.])--")
_TOKEN = re.compile(r"[0-9]+|[a-z]+")
_CLOCK = re.compile(
    r"(?:[0-9]t|[ _]|[0-9]{4}:)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?(?:[.,][0-9]+)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
_COMPACT_CLOCK = re.compile(
    r"^[0-9]{8}[t ]?(?P<hour>[0-9]{2})(?P<minute>[0-9]{2})(?P<second>[0-9]{2})?(?:\.[0-9]+)?(?P<half>)"
    r"(?P<zone>z|[+-][0-9]{4})?$"
)
_NOT_KNOWN = ("00", "99")
NOON = 12 * 60


@dataclass(frozen=True, kw_only=True)
class DateStyle:
    """How a column writes its dates, where a cell cannot show it."""

    order: DateOrder | None = None  # None where every date shows its own
    day_numbers: DayNumbers | None = None
    lost_zeros: bool = False  # six-digit dates have been through a column of numbers
    month_layout: str | None = None  # one of MONTH_LAYOUTS, where six digits are a month
    day_before: bool = False  # a time after noon is the local midnight that starts the next day


@dataclass(frozen=True)
class Clock:
    """A timestamp's time of day. `zone` is `utc`, `other`, or empty where none is written."""

    minutes: int
    seconds: int
    zone: str


def read_date(value: str, style: DateStyle) -> str:
    """Empty if unreadable. An impossible date keeps its digits, since most of them are usually right."""
    value = to_ascii(value)
    if style.day_numbers and (days := day_number(value)) is not None:
        return count_days(days, style.day_numbers)
    value = _WILDCARD.sub("00", without_zero_fraction(value))
    if style.month_layout and (month := MONTH_LAYOUTS[style.month_layout].fullmatch(value)):
        return _known_parts(f"{month['year']}{month['month']}00")
    if style.lost_zeros and len(value) == 5 and value.isdigit():
        value = f"0{value}"
    if not isinstance(written := v1.parse_date(value), v1.WrittenDate):
        return _known_parts(_partial(value))
    # A column such as 03/00/1950 shows no order, but the part that is known is the month.
    is_month_first = written.parts[1] in _NOT_KNOWN
    digits = _known_parts(written.digits(style.order or (DateOrder.MDY if is_month_first else DateOrder.DMY)))
    if style.day_before and v1.is_possible(digits) and (clock := clock_of(value)) and clock.minutes > NOON:
        return f"{date.fromisoformat(digits) + timedelta(1):%Y%m%d}"
    return digits


def is_possible(digits: str) -> bool:
    """Whether the calendar has this day, month or year."""
    return v1.is_possible(digits[:4] + "".join(part.replace("00", "01") for part in (digits[4:6], digits[6:])))


def day_number(value: str) -> int | None:
    """The whole days in a plain number of up to five digits."""
    return int(number[1]) if (number := _DAY_NUMBER.fullmatch(value)) else None


def count_days(days: int, origin: DayNumbers) -> str:
    """The date that has this number. Empty for one before Excel's first day."""
    if origin is DayNumbers.EXCEL:
        return v1.clean_date(str(days), DateOrder.DMY, day_numbers=True)
    return f"{_ORIGINS[origin] + timedelta(days):%Y%m%d}"


def clock_of(value: str) -> Clock | None:
    """The time in a lower-case timestamp, if it has one."""
    if not (time := _CLOCK.search(value) or _COMPACT_CLOCK.match(value)):
        return None
    hour = int(time["hour"]) % 12 + 12 * (time["half"] == "pm") if time["half"] else int(time["hour"])
    zone = time["zone"] and ("other" if re.search("[1-9]", time["zone"]) else "utc")
    return Clock(60 * hour + int(time["minute"]), int(time["second"] or 0), zone or "")


def _partial(value: str) -> str:
    """A year, with or without a month: 1950, 1950-03, 03/1950, Mar 1950, and Excel's Mar-50."""
    tokens = _TOKEN.findall(value)
    numbers = sorted((token for token in tokens if token.isdigit()), key=len, reverse=True)
    months = [f"{MONTHS[token]:02}" for token in tokens if token in MONTHS]
    match numbers, months:
        case [year], [month] if len(year) == 2 and year > "31":
            return f"19{year}{month}00"
        case [year], [] | [_] if len(year) == 4 and int(year) in v1.YEARS and not value.startswith("-"):
            return f"{year}{''.join(months):0>2}00"
        case [year, month], [] if len(year) == 4 and int(year) in v1.YEARS and len(month) <= 2:
            return f"{year}{month:0>2}00"
        case _:
            return ""


def _known_parts(digits: str) -> str:
    """A day is of no use without its month."""
    if digits[4:6] in _NOT_KNOWN:
        return f"{digits[:4]}0000"
    return f"{digits[:6]}00" if digits[6:] in _NOT_KNOWN else digits
