"""What a whole column shows about its dates. Where it leaves two readings open, the run stops.

Each cell gives signs, which are counted for the column:

    dmy, mdy, ymd               It does not show its own order, and is possible in this one.
    dmy-not-mdy, dmy-or-mdy     It is possible in the first order only, or is a different day in each.
    short-year, six-digits      Its year has two digits. It is a possible date of six digits.
    day-number, negative, year  It is a plain number of this sort.
    six, YYYYMM, MMYYYY         It has six digits. They fit this layout of a month, which prefixes its other signs.
"""

from collections import Counter
from datetime import date
from itertools import permutations
from typing import Any

import polars as pl

from data_owner.cleaning.dates import (
    ISO_DATE,
    LAST_SHORT_YEAR,
    MONTH_LAYOUTS,
    NOON,
    YEARS,
    WrittenDate,
    clock_of,
    count_days,
    day_number,
    is_possible,
    parse_date,
)
from data_owner.cleaning.evidence import SLIP_SHARE, SLIPS, outweighs, span
from data_owner.cleaning.rules import Rules
from data_owner.columns.vocabulary import without_zero_fraction
from data_owner.messages.errors import Note
from data_owner.reading import Conventions, DateOrder, DayNumbers, ReadOptions
from protocol.errors import InputError

_MOST = 0.8  # of a column's cells; typing errors and strays leave more than this
_MANY_MONTHS = 30  # so many different whole dates would not all look like months by chance
_WITHOUT_A_SIXTH = 10  # of so many dates that have lost their leading zeros, some would have kept six digits
_STRAY_NUMBERS = 0.01  # up to this share of plain numbers among written dates are typing errors
_FIRST_BIRTH_YEAR = 1850
_ORIGIN_NAMES = {DayNumbers.EXCEL: "Excel's 1900", DayNumbers.SAS: "SAS's 1960", DayNumbers.UNIX: "Unix's 1970"}

_MIDNIGHT = 24 * 60
_FEW_TIMES = 4  # winter, summer, double summer time, and a change of zone
_LATE_SHARE = 0.1  # in Britain only summer births move, and in some decades few of them
_AMERICAN_NOONS = range(15 * 60, 20 * 60 + 1, 60)  # in UTC; Asia's midnights are at the same hours
_NEW_ZEALAND = {11 * 60, 12 * 60}  # its midnights in UTC, and also Britain's noons


def date_signs(content: str, rules: Rules) -> list[str]:
    """What one date shows of its column."""
    signs, digits = _signs_as_a_day(content), without_zero_fraction(content)
    if not rules.partial_dates or len(digits) != 6 or not digits.isdigit():
        return signs
    for layout, pattern in MONTH_LAYOUTS.items():
        if pattern.fullmatch(digits):
            return ["six", layout, *(f"{layout}:{sign}" for sign in signs)]
    return ["six", *signs]


def _signs_as_a_day(content: str) -> list[str]:
    """The orders that it is possible in, or the kind of number that it is."""
    match parse_date(content):
        case WrittenDate() as written:
            signs = ["short-year"] if written.has_short_year else []
            if written.order is None:
                readings = {order: digits for order in DateOrder if is_possible(digits := written.digits(order))}
                signs += readings
                if readings and written.has_short_year and without_zero_fraction(content).isdigit():
                    signs.append("six-digits")
                for one, other in permutations(DateOrder, 2):
                    if one in readings and readings[one] != readings.get(other):
                        signs.append(f"{one}-or-{other}" if other in readings else f"{one}-not-{other}")
            return signs
        case int(number):
            return ["negative" if number < 0 else "year" if number in YEARS else "day-number"]
        case _:
            return []


def date_conventions(
    field: str, signs: Counter[str], sample: pl.Series, options: ReadOptions, rules: Rules, notes: list[str]
) -> Conventions:
    """`signs` are those of the whole column, and `sample` has its raw cells in some distinct rows."""
    cells = sample.filter(~sample.str.contains(ISO_DATE)).str.strip_chars().str.to_lowercase()
    earlier = options.conventions.get(field, Conventions())

    layout = earlier.month_layout
    if rules.partial_dates and (not layout or 2 * signs[layout] < signs["six"]):
        # To a column that had whole dates of six digits, its order is as good as the owner's word.
        is_order_known = bool(options.date_order or (earlier.date_order and not layout))
        layout = _month_layout(field, signs, cells, is_order_known, notes)
    signs = _signs_of_whole_dates(signs, layout)

    origin = options.day_numbers if rules.any_origin else None
    lost_zeros = _has_lost_zeros(signs, Conventions() if origin else earlier)
    if lost_zeros:
        origin = None
    elif rules.any_origin:
        origin = origin or _earlier_origin(field, cells, earlier)
    else:
        origin = _excel_origin(field, signs, earlier, notes)

    order = _date_order(field, signs, options.date_order or _earlier_order(field, signs, earlier), notes)
    if rules.any_origin and not lost_zeros:
        origin = _origin(field, signs, cells, origin, notes)
    day_before = rules.local_midnight and (
        (earlier.day_before and _has_round_times(cells)) or _is_day_before(field, cells, options, notes)
    )
    return Conventions(
        date_order=order, day_numbers=origin, lost_zeros=lost_zeros, month_layout=layout, day_before=day_before
    )


def _month_layout(
    field: str, signs: Counter[str], cells: pl.Series, is_order_known: bool, notes: list[str]
) -> str | None:
    """195003 can only be a month, but 200103 is also 3 January 2020 and 20 January 2003."""
    layout = max(MONTH_LAYOUTS, key=lambda name: signs[name])
    fitting, also_days = signs[layout], signs[f"{layout}:six-digits"]
    only_months = fitting - also_days
    if fitting > _MOST * signs["six"]:
        distinct = cells.filter(cells.str.contains(r"^[0-9]{6}(\.0+)?$")).n_unique()
        is_among_longer = 2 * (signs["six"] + signs["day-number"]) < signs["value"]
        if only_months > min(SLIPS, also_days) or distinct >= _MANY_MONTHS or is_among_longer:
            notes.append(Note(f"{field}: six digits are read as a year and a month, {layout}.", field=field))
            return layout
    elif only_months <= max(SLIPS, (1 - _MOST) * signs["six"]):
        return None
    if is_order_known:
        return None
    raise InputError(
        f"The six-digit values of {field} may be months, as {layout}, or whole dates with two-digit years.",
        code="six-digits-undecided",
        field=field,
    )


def _signs_of_whole_dates(signs: Counter[str], layout: str | None) -> Counter[str]:
    """Six digits that fit a layout which the column does not have are whole dates, and so their signs count."""
    for other in MONTH_LAYOUTS.keys() - {layout}:
        signs = signs + Counter({sign.split(":")[1]: n for sign, n in signs.items() if sign.startswith(f"{other}:")})
    if layout:  # the few other six-digit values are mistyped months
        del signs["short-year"], signs["six-digits"]
    return signs


def _has_lost_zeros(signs: Counter[str], earlier: Conventions) -> bool:
    """Beside 240350, the number 10350 is the first of March, and not a count of days."""
    if earlier.lost_zeros and signs["day-number"] <= _WITHOUT_A_SIXTH:
        return True
    if earlier.day_numbers and signs["six-digits"] <= min(SLIPS, signs["day-number"]):
        return False
    return signs["six-digits"] > 0 and not outweighs(signs["day-number"], signs["six-digits"])


def _earlier_order(field: str, signs: Counter[str], earlier: Conventions) -> DateOrder | None:
    """The order of an earlier file's dates, if it had one. It raises if this file's dates speak for another."""
    if not (order := earlier.date_order):
        return None
    for rival in DateOrder:
        votes, against = signs[f"{order}-not-{rival}"], signs[f"{rival}-not-{order}"]
        are_slips = against <= min(votes, max(SLIPS, SLIP_SHARE * votes))
        if not are_slips and not _are_strays(votes + against + signs[f"{order}-or-{rival}"], signs):
            raise InputError(
                f"Your first file has {field} in the order {order}. In this one, dates that are possible only as "
                f"{rival}: {against:,}.",
                code="date-order-differs",
                field=field,
                first=order,
                rival=rival,
            )
    return order


def _are_strays(at_stake: int, signs: Counter[str]) -> bool:
    """Whether the dates that depend on the order are a few odd ones, in a column of dates that show their own."""
    return at_stake <= max(SLIPS, signs["value"] / 100) and 2 * at_stake < signs["value"]


def _date_order(field: str, signs: Counter[str], chosen: DateOrder | None, notes: list[str]) -> DateOrder | None:
    """The order that the owner chose, or else the one that the column shows. None where no date needs one."""
    if signs["short-year"]:
        cause = (
            f"{field}: two-digit years are read as {LAST_SHORT_YEAR - 99} to {LAST_SHORT_YEAR}. "
            "Export four digits if some lie outside."
        )
        notes.append(Note(cause, field=field))
    if chosen:
        return chosen
    best = max(DateOrder, key=lambda order: signs[order])
    if not signs[best]:
        return None
    for rival in DateOrder:
        votes, against = signs[f"{best}-not-{rival}"], signs[f"{rival}-not-{best}"]
        either = signs[f"{best}-or-{rival}"]
        at_stake = votes + against + either
        is_decided = outweighs(votes, against)
        facts: dict[str, Any] = {"field": field, "best": best, "rival": rival}
        if at_stake and not is_decided and not _are_strays(at_stake, signs):
            cause = (
                f"{votes:,} dates are possible only as {best} and {against:,} only as {rival}"
                if against
                else f"every date is possible both as {best} and as {rival}"
            )
            raise InputError(
                f"The order of day and month in {field} cannot be decided: {cause}.",
                code="date-order-undecided",
                **facts,
            )
        if either and (votes <= SLIPS or not is_decided):
            cause = f"{field}: little shows the order of day and month, so {best} is assumed."
            notes.append(Note(cause, code="date-order-assumed", **facts))
    return best


def _excel_origin(field: str, signs: Counter[str], earlier: Conventions, notes: list[str]) -> DayNumbers | None:
    """SAS, Stata and R count days from 1960 or 1970, so that their birth dates run below zero. Excel's never do."""
    is_shown = signs["day-number"] > signs["year"] and outweighs(signs["day-number"], signs["negative"])
    if not is_shown and not (earlier.day_numbers and signs["negative"] <= SLIPS):
        return None
    if signs["day-number"] or signs["year"]:
        notes.append(
            Note(f"{field}: plain numbers are read as Excel's day numbers, which count from 1900.", field=field)
        )
    return DayNumbers.EXCEL


def _origin(
    field: str, signs: Counter[str], cells: pl.Series, chosen: DayNumbers | None, notes: list[str]
) -> DayNumbers | None:
    """The one origin under which the numbers are birth dates. A later year can only turn an answer into a stop."""
    count = signs["day-number"] + signs["negative"]
    if chosen:  # but among written dates, 1950 is still a year
        return chosen if count or signs["year"] == signs["value"] else None
    is_stray = count <= max(SLIPS, _STRAY_NUMBERS * signs["value"]) and 2 * count < signs["value"]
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
    ends = span(numbers, least_tail=min(SLIPS, len(numbers) // 4))
    return {origin: [count_days(days, origin)[:4] for days in ends] for origin in DayNumbers}


def _plausible(spans: dict[DayNumbers, list[str]]) -> list[DayNumbers]:
    return [
        origin
        for origin, (first, last) in spans.items()
        if first and int(first) >= _FIRST_BIRTH_YEAR and int(last) <= date.today().year
    ]


def _earlier_origin(field: str, cells: pl.Series, earlier: Conventions) -> DayNumbers | None:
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
