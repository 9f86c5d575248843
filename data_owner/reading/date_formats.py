"""The display formats of SAS, SPSS and Stata that make a number a date, a time or a duration.

They are converted here, because pyreadstat knows only some of the formats, and stops at a stray value.
"""

import re
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import NamedTuple

import polars as pl

from data_owner.reading.typed import DAYS_KEPT

_Convert = Callable[[pl.Series], pl.Series]

_DAY = 86_400_000  # in milliseconds
_UNIX = date(1970, 1, 1)
_SAS_ZERO = _STATA_ZERO = date(1960, 1, 1)
_SPSS_ZERO = date(1582, 10, 14)


class DateFormat(NamedTuple):
    """`stored` turns the numbers into ISO texts. `shown`, if the format displays less, turns those into that part."""

    stored: _Convert
    shown: _Convert | None = None
    has_time: bool = False


# What the numbers store. One that is on no day of the calendar, such as 99999999, stands for a missing date.


def _moments(numbers: pl.Series, zero: date, unit: int) -> pl.Series:
    """`unit` is what one of the numbers counts, in milliseconds."""
    since_1970 = (numbers * unit).round() + (zero - _UNIX).days * _DAY
    is_kept = (since_1970 / _DAY).floor().is_between(*DAYS_KEPT)
    return since_1970.set(~is_kept, None).cast(pl.Int64).cast(pl.Datetime("ms"))


def _days(numbers: pl.Series, zero: date, unit: int) -> pl.Series:
    return _moments(numbers, zero, unit).dt.date().cast(pl.String)


def _days_and_times(numbers: pl.Series, zero: date, unit: int) -> pl.Series:
    return _moments(numbers, zero, unit).dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")


def _times_of_day(numbers: pl.Series, days_and_times: _Convert, unit: int) -> pl.Series:
    """A format that displays a time of day is used both for times alone and for whole timestamps."""
    return _elapsed(numbers, unit).zip_with((numbers >= 0) & (numbers * unit < _DAY), days_and_times(numbers))


def _milliseconds(numbers: pl.Series, unit: int) -> pl.Series:
    return (numbers * unit).round().cast(pl.Int64, strict=False)


def _elapsed(numbers: pl.Series, unit: int = 1000) -> pl.Series:
    """Hours, minutes and seconds, as in 14:30:00. The hours of a duration go on past 24."""
    time, hour = pl.first(), _DAY // 24
    sign = pl.when(time < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    hours = (time.abs() // hour).cast(pl.String).str.zfill(2)
    rest = (time.abs() % hour).cast(pl.Datetime("ms")).dt.to_string(":%M:%S%.f")
    return _milliseconds(numbers, unit).to_frame().select(sign + hours + rest).to_series()


def _periods(numbers: pl.Series, per_year: int, mark: str) -> pl.Series:
    """Stata counts weeks, months, quarters and half-years from the first of 1960. Its every year has 52 weeks."""
    count = numbers.floor().cast(pl.Int64, strict=False)
    years, places = count // per_year + _STATA_ZERO.year, (count % per_year + 1).cast(pl.String)
    years = years.set(~years.is_between(date.min.year, date.max.year), None).cast(pl.String).str.zfill(4)
    return years + f"-{mark}" + places.str.zfill(len(str(per_year)))


# The first days of the months before which a leap second was put in, as the IERS lists them.
_AFTER_LEAP_SECONDS = sorted(
    [date(year, 1, 1) for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)]
    + [date(year, 7, 1) for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)]
)


def _days_and_times_with_leaps(numbers: pl.Series) -> pl.Series:
    """Stata's %tC counts the leap seconds too."""
    starts = [(day - _STATA_ZERO).days * _DAY + 1000.0 * before for before, day in enumerate(_AFTER_LEAP_SECONDS)]
    leaps = pl.Series(starts).search_sorted(numbers.fill_null(0), side="right")
    return _days_and_times(numbers - leaps * 1000, _STATA_ZERO, 1)


# What a format displays of a whole date. strftime has no code for a half-year, nor for weeks that start on 1 January.

_OWN_CODES = {
    "{half}": (pl.first().dt.month() + 5) // 6,
    "{SPSS week}": ((pl.first().dt.ordinal_day() + 6) // 7).cast(pl.String).str.zfill(2),
    "{Stata week}": ((pl.first().dt.ordinal_day() + 6) // 7).clip(1, 52).cast(pl.String).str.zfill(2),
}
_YEAR, _QUARTER, _MONTH, _TIME = "%Y", "%Y-Q%q", "%Y-%m", "%T"
_MONTH_AND_DAY, _MONTH_NAME, _WEEKDAY = "--%m-%d", "%B", "%A"


def _part(texts: pl.Series, pattern: str) -> pl.Series:
    """A text that is no date, such as a value label, stays as it is."""
    whole = texts.str.replace(r"^(\d{4}-\d\d-\d\d)$", "$1 00:00:00")
    moments = whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False)
    parts = pl.first().dt.to_string(pattern)
    for code, value in _OWN_CODES.items():
        if code in pattern:
            parts = parts.str.replace(code, value.cast(pl.String), literal=True)
    return moments.to_frame().select(parts).to_series().fill_null(texts)


def _showing(pattern: str | None) -> _Convert | None:
    return partial(_part, pattern=pattern) if pattern else None


# SAS's formats, and the part that each displays. Whole names are listed, since users name formats of their own:
# DTHCAUSE is no date. A name ends in its width, and a narrow one may display less.

_LANGUAGE = "(EUR|AFR|CAT|CRO|CSY|DAN|DES|DEU|ENG|ESP|FIN|FRA|FRS|HUN|ITA|MAC|NLD|NOR|POL|PTG|RUS|SLO|SVE)"
_ISO = "(B|E|IS|ND)8601"
_SAS_OF_DAYS = {
    r"(YEAR|NLDATEYR)\d*|YYMMDD[BCDNPS]?[23]": _YEAR,
    r"(YYQR?[CDNPS]?|YYQZ|NLDATEYQ[LMS]?)\d*": _QUARTER,
    rf"((YYMM|MMYY)[BCDNPS]?|MONYY|YYMON|NLDATEYM[LMS]?|{_LANGUAGE}DFMY)\d*|YYMMDD[BCDNPS]?[45]": _MONTH,
    r"(YYWEEKU|NLDATEYW)\d*|WEEKU[56]": "%Y-W%U",
    r"YYWEEKV\d*|WEEKV[56]": "%G-W%V",
    r"YYWEEKW\d*|WEEKW[56]": "%Y-W%W",
    r"WEEKU[34]": "W%U",
    r"WEEKV[34]": "W%V",
    r"WEEKW[34]": "W%W",
    r"QTRR?\d*": "Q%q",
    r"MONTH\d*|MMDDYY[BCDNPS]?[23]": "%-m",
    rf"(MONNAME|NLDATEMN|{_LANGUAGE}DFMN)\d*|WORDDAT[EX]([3-9]|1[01])": _MONTH_NAME,
    r"NLDATEMD[LMS]?\d*|(DDMMYY|MMDDYY)[BCDNPS]?[45]|DATE[56]": _MONTH_AND_DAY,
    r"DAY\d*|DDMMYY[BCDNPS]?[23]": "%-d",
    r"JULDAY\d*": "%-j",
    rf"(DOWNAME|WEEKDAY|NLDATEWN|{_LANGUAGE}DFDW?N)\d*|WEEKDAT[EX]([3-9]|1[0-4])": _WEEKDAY,
    r"((DDMMYY|MMDDYY|X?YYMMDD)[BCDNPS]?|DATE|(WEEK|WORD)DAT[EX]|WEEK[UVW]|JULIAN|PDJUL[GI]|NLDATE[LMSW]?"
    rf"|J?NENGO|MINGUO|H(EB)?DATE|JDATEYMDW?|{_LANGUAGE}DF(D[DE]|W[DK]X)|{_ISO}DA)\d*": None,
}
_SAS_OF_SECONDS = {
    r"(DTYEAR|NLDATMYR)\d*": _YEAR,
    r"(DTYYQC|NLDATMYQ[LMS]?)\d*": _QUARTER,
    r"(DTMONYY|NLDATMYM[LMS]?)\d*": _MONTH,
    r"NLDATMYW\d*": "%Y-W%U",
    r"DTWEEKV[3-6]": "%G-W%V",
    r"NLDATMMN\d*": _MONTH_NAME,
    r"NLDATMMD[LMS]?\d*": _MONTH_AND_DAY,
    r"NLDATMWN\d*": _WEEKDAY,
    rf"(DTDATE|DTWKDATX|DTWEEKV|NLDATMDT|{_ISO}DN)\d*": None,
}
_SAS_TIMESTAMPS = rf"(DATETIME|DATEAMPM|MDYAMPM|NLDATM([LMSWZ]|AP|WZ)?|{_LANGUAGE}DFDT|{_ISO}(D[TXZ]|LX))\d*"
_SAS_TIMES_OF_DAY = rf"(TOD|TIMEAMPM|NLTIME|NLTIMAP|NLDATMT[MZ]|{_ISO}(T[MXZ]|LZ))\d*"
_SAS_DURATIONS = r"(TIME|HHMM|HOUR|MMSS)\d*"


def of_sas(display: str) -> DateFormat | None:
    """SAS counts days, or seconds, from 1960."""
    name = display.upper().partition(".")[0]
    for formats, unit in ((_SAS_OF_DAYS, _DAY), (_SAS_OF_SECONDS, 1000)):
        for names, shown in formats.items():
            if re.fullmatch(names, name):
                return DateFormat(partial(_days, zero=_SAS_ZERO, unit=unit), _showing(shown))
    timestamps = partial(_days_and_times, zero=_SAS_ZERO, unit=1000)
    if re.fullmatch(_SAS_TIMESTAMPS, name):
        return DateFormat(timestamps, has_time=True)
    if re.fullmatch(_SAS_TIMES_OF_DAY, name):
        return DateFormat(partial(_times_of_day, days_and_times=timestamps, unit=1000), _showing(_TIME), has_time=True)
    return DateFormat(_elapsed) if re.fullmatch(_SAS_DURATIONS, name) else None


def of_spss(display: str) -> DateFormat | None:
    """SPSS counts seconds from the eve of the Gregorian calendar. Its MONTH is only a month's number."""
    days = partial(_days, zero=_SPSS_ZERO, unit=1000)
    match display.upper().rstrip("0123456789."):
        case "DATE" | "ADATE" | "EDATE" | "JDATE" | "SDATE":
            return DateFormat(days)
        case "QYR":
            return DateFormat(days, _showing(_QUARTER))
        case "MOYR":
            return DateFormat(days, _showing(_MONTH))
        case "WKYR":
            return DateFormat(days, _showing("%Y-W{SPSS week}"))
        case "DATETIME" | "YMDHMS":
            return DateFormat(partial(_days_and_times, zero=_SPSS_ZERO, unit=1000), has_time=True)
        case "TIME" | "MTIME" | "DTIME":
            return DateFormat(_elapsed)
        case "WKDAY":
            return DateFormat(_weekdays)
    return None


def _weekdays(numbers: pl.Series) -> pl.Series:
    """Sunday is 1, which a number alone would not say."""
    names = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
    return numbers.floor().replace_strict(dict(zip(map(float, range(1, 8)), names, strict=True)), default=None)


# The codes that may follow %td or %tc, as in %tdMon_CCYY. Single letters are those of Stata 9, and ! quotes a letter.
_STATA_CODES = re.compile(
    r"!.|(?P<weekday>DAYNAME|Dayname|[Dd]ay?)|(?P<time>[Hh][Hh]|MM|mm|SS|ss|\.s+|[aA]\.?[mM]\.?)"
    r"|(?P<month>[Mm]on(?:th)?|[NnMmLl])|(?P<year>[CcYy])|(?P<day>[Dd])|(?P<ordinal>[Jj])|(?P<week>[Ww])"
    r"|(?P<quarter>q)|(?P<half>h)"
)
_STATA_PARTS = {  # the first whose codes a format has is what it displays
    ("year", "month", "day"): None,
    ("year", "ordinal"): None,
    ("year", "week"): "%Y-W{Stata week}",
    ("year", "month"): _MONTH,
    ("year", "quarter"): _QUARTER,
    ("year", "half"): "%Y-H{half}",
    ("year",): _YEAR,
    ("month", "day"): _MONTH_AND_DAY,
    ("month",): _MONTH_NAME,
    ("ordinal",): "%-j",
    ("day",): "%-d",
    ("week",): "W{Stata week}",
    ("quarter",): "Q%q",
    ("half",): "H{half}",
    ("weekday",): _WEEKDAY,
    ("time",): _TIME,
    (): None,
}
_STATA_PERIODS = {"w": (52, "W"), "m": (12, ""), "q": (4, "Q"), "h": (2, "H")}


def of_stata(display: str) -> DateFormat | None:
    """The letter after %t says what Stata counts from 1960. With %ty, the number is the year itself."""
    if not (parts := re.fullmatch(r"%-?(?:t([cCdwmqh])|d)(.*)", display)):
        return None
    letter, codes = parts[1] or "d", {code.lastgroup for code in _STATA_CODES.finditer(parts[2])} - {None}
    if letter in _STATA_PERIODS:
        per_year, mark = _STATA_PERIODS[letter]
        return DateFormat(partial(_periods, per_year=per_year, mark=mark))
    shown = next(shown for needed, shown in _STATA_PARTS.items() if codes.issuperset(needed))
    if letter == "d" or (codes and "time" not in codes):
        days = partial(_days, zero=_STATA_ZERO, unit=_DAY if letter == "d" else 1)
        return DateFormat(days, _showing(shown))
    timestamps = _days_and_times_with_leaps if letter == "C" else partial(_days_and_times, zero=_STATA_ZERO, unit=1)
    if shown == _TIME:
        timestamps = partial(_times_of_day, days_and_times=timestamps, unit=1)
    return DateFormat(timestamps, _showing(shown), has_time=True)


def counts_business_days(display: str) -> bool:
    """Stata's %tb, whose calendar of working days is kept in another file."""
    return bool(re.match("%-?tb", display))
