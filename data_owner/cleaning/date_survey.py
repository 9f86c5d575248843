"""What a whole column shows about its dates. Where it leaves two readings open, the run stops."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

import polars as pl

from data_owner.cleaning import survey as v1
from data_owner.cleaning.cleaned import Fault
from data_owner.cleaning.dates import ISO_DATE
from data_owner.cleaning.dates_2 import MONTH_LAYOUTS, NOON, DateStyle, clock_of, count_days, day_number
from data_owner.columns.vocabulary import without_zero_fraction
from data_owner.messages.errors import Note
from data_owner.reading import DayNumbers, Precedent, ReadOptions
from protocol.errors import InputError

_MOST = 0.8  # of a column's cells; typing errors and strays leave more than this
_MANY_MONTHS = 30  # so many different whole dates would not all look like months by chance
_SLIPS = 2  # so many odd cells prove nothing
_STRAY_NUMBERS = 0.01  # up to this share of plain numbers among written dates are typing errors
_TAIL = 0.01  # a span leaves out this share at each end, so that a typing error does not set it
_FIRST_BIRTH_YEAR = 1850
_ORIGIN_NAMES = {DayNumbers.EXCEL: "Excel's 1900", DayNumbers.SAS: "SAS's 1960", DayNumbers.UNIX: "Unix's 1970"}

_MIDNIGHT = 24 * 60
_FEW_TIMES = 4  # winter, summer, double summer time, and a change of zone
_LATE_SHARE = 0.1  # in Britain only summer births move, and in some decades few of them
_AMERICAN_NOONS = range(15 * 60, 20 * 60 + 1, 60)  # in UTC; Asia's midnights are at the same hours
_NEW_ZEALAND = {11 * 60, 12 * 60}  # its midnights in UTC, and also Britain's noons


def date_signs(content: str) -> list[str]:
    """Encoding 1's signs. Those of six digits that may be a month carry that layout's name, to be counted apart."""
    signs, digits = v1.date_signs(content), without_zero_fraction(content)
    if len(digits) != 6 or not digits.isdigit():
        return signs
    for layout, pattern in MONTH_LAYOUTS.items():
        if pattern.fullmatch(digits):
            return ["six", layout, *(f"{layout}:{sign}" for sign in signs)]
    return ["six", *signs]


def style_of(field: str, signs: Counter[str], sample: pl.Series, options: ReadOptions, notes: list[str]) -> DateStyle:
    """`signs` are those of the whole column, and `sample` has its raw cells in some distinct rows."""
    cells = sample.filter(~sample.str.contains(ISO_DATE)).str.strip_chars().str.to_lowercase()
    earlier = options.precedent.get(field, Precedent())
    layout = earlier.month_layout
    if not layout or 2 * signs[layout] < signs["six"]:
        # To a column that had whole dates of six digits, its order is as good as the owner's word.
        known = replace(options, date_order=options.date_order or (None if layout else earlier.date_order))
        layout = _month_layout(field, signs, cells, known, notes)
    for other in MONTH_LAYOUTS.keys() - {layout}:
        signs = signs + Counter({sign.split(":")[1]: n for sign, n in signs.items() if sign.startswith(f"{other}:")})
    if layout:  # the few other six-digit values are mistyped months
        del signs["short-year"], signs["six-digits"]
    lost_zeros = v1.has_lost_zeros(signs, Precedent() if options.day_numbers else earlier)
    origin = None if lost_zeros else options.day_numbers or _earlier_origin(field, cells, earlier)
    return DateStyle(
        order=v1.date_order_of(field, signs, options.date_order or v1.earlier_order(field, signs, earlier), notes),
        day_numbers=None if lost_zeros else _origin(field, signs, cells, origin, notes),
        lost_zeros=lost_zeros,
        month_layout=layout,
        day_before=(earlier.day_before and _has_round_times(cells)) or _is_day_before(field, cells, options, notes),
    )


def review_dates(field: str, values: pl.Series, faults: pl.Series, style: DateStyle) -> Iterator[str]:
    """The span of years in a sample of cleaned dates. Raises if most of them are impossible."""
    is_impossible = (faults == Fault.IMPOSSIBLE.value).fill_null(False)
    possible = values.filter(~is_impossible).drop_nulls()
    if is_impossible.sum() > max(len(possible), _SLIPS):
        cause = f"Most values of {field} are impossible as dates"
        if style.order:
            raise InputError(f"{cause} in the order {style.order}.", code="impossible-in-order", field=field)
        raise InputError(f"{cause}.", code="impossible-dates", field=field)
    if len(possible):
        first, last = _span(possible.str.head(4).cast(pl.Int32))
        tails = f", but for the earliest and the latest {_TAIL:.0%}" if _TAIL * len(possible) >= 1 else ""
        cause = f"{field}: the years run from {first} to {last}{tails}."
        yield Note(cause, code="span-of-years", field=field, first=first, last=last)


def _span(numbers: pl.Series, least_tail: int = 0) -> tuple[int, int]:
    ranked, tail = numbers.sort(), max(least_tail, int(_TAIL * len(numbers)))
    return ranked[tail], ranked[-1 - tail]


def _month_layout(
    field: str, signs: Counter[str], cells: pl.Series, options: ReadOptions, notes: list[str]
) -> str | None:
    """195003 can only be a month, but 200103 is also 3 January 2020 and 20 January 2003."""
    layout = max(MONTH_LAYOUTS, key=lambda name: signs[name])
    fitting, also_days = signs[layout], signs[f"{layout}:six-digits"]
    only_months = fitting - also_days
    if fitting > _MOST * signs["six"]:
        distinct = cells.filter(cells.str.contains(r"^[0-9]{6}(\.0+)?$")).n_unique()
        is_among_longer = 2 * (signs["six"] + signs["day-number"]) < signs["value"]
        if only_months > min(_SLIPS, also_days) or distinct >= _MANY_MONTHS or is_among_longer:
            notes.append(Note(f"{field}: six digits are read as a year and a month, {layout}.", field=field))
            return layout
    elif only_months <= max(_SLIPS, (1 - _MOST) * signs["six"]):
        return None
    if options.date_order:
        return None
    raise InputError(
        f"The six-digit values of {field} may be months, as {layout}, or whole dates with two-digit years.",
        code="six-digits-undecided",
        field=field,
    )


def _origin(
    field: str, signs: Counter[str], cells: pl.Series, chosen: DayNumbers | None, notes: list[str]
) -> DayNumbers | None:
    """The one origin under which the numbers are birth dates. A later year can only turn an answer into a stop."""
    count = signs["day-number"] + signs["negative"]
    if chosen:  # but among written dates, 1950 is still a year
        return chosen if count or signs["year"] == signs["value"] else None
    is_stray = count <= max(_SLIPS, _STRAY_NUMBERS * signs["value"]) and 2 * count < signs["value"]
    if count <= signs["year"] or is_stray:
        return None
    if not (spans := _spans(cells)):
        return None
    plausible = _plausible(spans)
    if len(plausible) == 1:
        cause = (
            f"{field}: plain numbers are read as days from {_ORIGIN_NAMES[plausible[0]]}, "
            "since no other origin makes birth dates of them."
        )
        notes.append(Note(cause, code="day-numbers-assumed", field=field))
        return plausible[0]
    readings = "; ".join(
        f"from {_ORIGIN_NAMES[origin]}, {first or 'before 1900'} to {last or 'before 1900'}"
        for origin, (first, last) in spans.items()
    )
    raise InputError(
        f"{field} has plain numbers, and does not show which day they count from. The years would be: {readings}.",
        code="day-numbers-undecided",
        field=field,
    )


def _spans(cells: pl.Series) -> dict[DayNumbers, list[str]]:
    """The first and the last year of the plain numbers under each origin. Empty if there are none."""
    numbers = pl.Series([day_number(cell) for cell in cells.unique()], dtype=pl.Int32).drop_nulls()
    # Zero and 99999 are what a column of numbers has for a missing date.
    if (numbers := numbers.filter(~numbers.abs().is_in([0, 99999]))).is_empty():
        return {}
    # In a short file too, a code such as -1 must not rule out the true origin.
    ends = _span(numbers, least_tail=min(_SLIPS, len(numbers) // 4))
    return {origin: [count_days(days, origin)[:4] for days in ends] for origin in DayNumbers}


def _plausible(spans: dict[DayNumbers, list[str]]) -> list[DayNumbers]:
    return [
        origin
        for origin, (first, last) in spans.items()
        if first and int(first) >= _FIRST_BIRTH_YEAR and int(last) <= date.today().year
    ]


def _earlier_origin(field: str, cells: pl.Series, earlier: Precedent) -> DayNumbers | None:
    """The origin of an earlier file's day numbers, if it had one. It raises if only another fits this file's."""
    origin = earlier.day_numbers
    if origin and (plausible := _plausible(_spans(cells))) and origin not in plausible:
        raise InputError(
            f"Your first file counts the days of {field} from {_ORIGIN_NAMES[origin]}, but that makes no birth dates "
            "of this one's numbers.",
            code="day-numbers-differ",
            field=field,
        )
    return origin


def _has_round_times(cells: pl.Series) -> bool:
    """Whether most times after noon could be a midnight in another zone, as real times of day could not."""
    late = [clock for clock in map(clock_of, cells.unique().drop_nulls()) if clock and clock.minutes > NOON]
    return 2 * sum(clock.minutes % 15 == 0 and not clock.seconds for clock in late) >= len(late)


def _is_day_before(field: str, cells: pl.Series, options: ReadOptions, notes: list[str]) -> bool:
    """East of Greenwich, local midnight is late on the day before in UTC. Real times of birth are all different."""
    stamps = cells.filter(cells.str.contains(r":|^[0-9]{8}[t ]?[0-9]{4}")).unique()
    clocks = list(filter(None, map(clock_of, stamps)))
    usual = Counter((clock.minutes or _MIDNIGHT, clock.seconds) for clock in clocks).most_common(_FEW_TIMES)
    # Zones differ by quarters of an hour, so 23:59:59 is the end of the day that it says.
    times = {minutes: n for (minutes, seconds), n in usual if minutes % 15 == 0 and not seconds and n > 1}
    late = {minutes for minutes in times if NOON < minutes < _MIDNIGHT or times.keys() == _NEW_ZEALAND}
    at_stake = sum(times[minutes] for minutes in late)
    if sum(times.values()) <= _MOST * len(clocks) or at_stake < _LATE_SHARE * len(clocks) or not late:
        return False

    zones = {clock.zone for clock in clocks}
    has_summer_time = any(minutes + 60 in times for minutes in late)
    is_utc = zones == {"utc"} or ("other" not in zones and has_summer_time)
    cause = f"The times in {field} are nearly all the same few late hours, as when local midnight is written in UTC"
    if is_utc and min(times) > NOON and not late.issubset(_AMERICAN_NOONS):
        notes.append(Note(f"{cause}. They are read as the next day.", code="next-day", field=field))
        return True
    if field not in options.accept:
        raise InputError(f"{cause}. Such dates are a day early.", code="late-timestamps", field=field)
    return False
