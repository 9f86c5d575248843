"""A first pass over a file, which decides for each column what its cells cannot show one by one."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import polars as pl

from data_owner.cleaning.cells import CellRule, Conventions
from data_owner.cleaning.dates import ISO_DATE, LAST_SHORT_YEAR, YEARS, WrittenDate, is_possible, parse_date
from data_owner.cleaning.words import DecimalMark, read_number
from data_owner.columns.vocabulary import EXPORTED_NULLS, without_zero_fraction
from data_owner.messages.errors import Note
from data_owner.reading import JOINER, DateOrder, DayNumbers, Precedent
from protocol.errors import InputError
from protocol.schema import Kind, Schema

CACHED_VALUES = 2**17  # for each field; more than the days of three centuries

_SLIPS = 2  # so many odd cells prove nothing about a column of any length
_SLIP_SHARE = 0.05  # nor does this share, which is more than typing errors make
_NULL_ROWS, _NULL_SHARE = 10, 0.01  # more people than are called Null or Na in any population
_WITHOUT_A_SIXTH = 10  # of so many dates that have lost their leading zeros, some would have kept six digits
_GARBLED = "[ÃÄÅ][\x80-\xbf€‚ƒ„…†‡ˆ‰‹Œ˜™›œŸ]"  # UTF-8 that was once read as Windows-1252: MÃ¼ller


class Findings(NamedTuple):
    """The number of rows, the conventions of each field's column, and what the owner should be told of them."""

    rows: int
    conventions: dict[str, Conventions]
    notes: list[str]
    precedent: dict[str, Precedent]


def find_conventions(
    batches: Iterable[pl.DataFrame],
    schema: Schema,
    date_order: DateOrder | None = None,
    earlier: Mapping[str, Precedent] | None = None,
) -> Findings:
    """Count the signs that cells give of their column's conventions. Only counts are kept from batch to batch."""
    rows, signs = count_signs(batches, schema, date_signs)
    known = earlier or dict.fromkeys(schema.fields, Precedent())

    def decide_dates(field: str, notes: list[str]) -> Conventions:
        return _date_conventions(field, signs[field], date_order, known[field], notes)

    return decide(schema, rows, signs, decide_dates, known)


def count_signs(
    batches: Iterable[pl.DataFrame], schema: Schema, read_date: Callable[[str], list[str]]
) -> tuple[int, dict[str, Counter[str]]]:
    """The number of rows, and how many cells of each field give each sign. `read_date` names a date's signs."""
    signs: dict[str, Counter[str]] = {field: Counter() for field in schema.fields}
    readers = {field: _sign_reader(CellRule(schema, field, Conventions()), read_date) for field in schema.fields}
    rows = 0
    for batch in batches:
        rows += batch.height
        for field, reader in readers.items():
            signs[field].update(_exported_nulls(batch[field]))
            signs[field]["garbled"] += int(_containing(batch[field], _GARBLED).sum())
            if reader:
                signs[field].update(_count_signs(batch[field], reader))
    return rows, signs


def decide(
    schema: Schema,
    rows: int,
    signs: dict[str, Counter[str]],
    decide_dates: Callable[[str, list[str]], Conventions],
    earlier: Mapping[str, Precedent],
) -> Findings:
    """From the signs to the conventions. `decide_dates` takes a date field, and the notes to add to."""
    elsewhere = {sign for field, spec in schema.fields.items() if spec.kind is not Kind.NAME for sign in signs[field]}
    conventions, notes, precedent = {}, list[str](), {}
    for field, spec in schema.fields.items():
        mark = None
        if spec.kind is Kind.DATE:
            conventions[field] = decide_dates(field, notes)
        elif spec.kind is Kind.NUMBER:
            mark = _decimal_mark(field, signs[field], earlier[field].decimal_mark, notes)
            conventions[field] = Conventions(decimal_mark=mark or ".")
        elif spec.kind is Kind.NAME:
            conventions[field] = _name_conventions(field, signs[field], elsewhere, rows, earlier[field].nulls, notes)
        else:
            conventions[field] = Conventions()
        found = conventions[field]
        precedent[field] = Precedent(
            date_order=found.date_order,
            day_numbers=DayNumbers.EXCEL if found.day_numbers else None,
            lost_zeros=found.lost_zeros,
            decimal_mark=mark,
            nulls=found.nulls,
        )
        if garbled := signs[field]["garbled"]:
            notes.append(
                f"{field}: {garbled:,} with garbled letters, such as Ã¼ for ü, which lowers their scores. The file "
                "mixes encodings, or was once opened in the wrong one. Export it again as UTF-8."
            )
    return Findings(rows, conventions, notes, precedent)


def _containing(column: pl.Series, rare: str) -> pl.Series:
    """Whether each cell has the pattern. One search of the whole column is faster, and mostly shows that none has."""
    if column.str.join("").str.contains(rare).item():
        return column.str.contains(rare)
    return pl.repeat(False, len(column), eager=True)


def _exported_nulls(column: pl.Series) -> list[str]:
    suspects = column.filter(column.is_in(EXPORTED_NULLS) | _containing(column, JOINER))
    cells = suspects.str.split(JOINER).explode()
    return cells.filter(cells.is_in(EXPORTED_NULLS)).to_list()


def _count_signs(column: pl.Series, reader: Callable[[str], str]) -> Counter[str]:
    is_iso = column.str.contains(ISO_DATE)  # the commonest form by far, and it has nothing to show
    signs = Counter(value=int(is_iso.sum()))
    counts = column.filter(~is_iso).rename("cell").value_counts()
    shown = pl.Series("signs", list(map(reader, counts["cell"].to_list())), pl.String)
    for names, count in counts.group_by(shown).agg(pl.sum("count")).iter_rows():
        signs.update(dict.fromkeys(names.split(), count))
    return signs


def _sign_reader(rule: CellRule, read_date: Callable[[str], list[str]]) -> Callable[[str], str] | None:
    """From a cell to the names of its signs, joined by spaces so that polars can group by them."""
    read = {Kind.DATE: read_date, Kind.NUMBER: _number_signs}.get(rule.kind)
    if read is None:
        return None

    @lru_cache(CACHED_VALUES)
    def reader(raw: str) -> str:
        content = rule.content(raw)
        return " ".join(["value", *read(content)]) if content else ""

    return reader


def date_signs(content: str) -> list[str]:
    """What one date shows of its column: the orders that it is possible in, or the kind of number that it is."""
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


def outweighs(votes: int, against: int) -> bool:
    """Whether the cells against are few enough to be slips."""
    return votes > 2 * against and against <= max(_SLIPS, _SLIP_SHARE * votes)


def _date_conventions(
    field: str, signs: Counter[str], chosen: DateOrder | None, earlier: Precedent, notes: list[str]
) -> Conventions:
    lost_zeros = has_lost_zeros(signs, earlier)
    # SAS, Stata and R count days from 1960 or 1970, so that their birth dates run below zero; Excel's never do.
    counts_days = signs["day-number"] > signs["year"] and outweighs(signs["day-number"], signs["negative"])
    if earlier.day_numbers and signs["negative"] <= _SLIPS:
        counts_days = True
    day_numbers = counts_days and not lost_zeros
    if day_numbers and (signs["day-number"] or signs["year"]):
        notes.append(f"{field}: plain numbers are read as Excel's day numbers, which count from 1900.")
    order = date_order_of(field, signs, chosen or earlier_order(field, signs, earlier), notes)
    return Conventions(date_order=order, day_numbers=day_numbers, lost_zeros=lost_zeros)


def has_lost_zeros(signs: Counter[str], earlier: Precedent) -> bool:
    """Beside 240350, the number 10350 is the first of March, and not a count of days."""
    if earlier.lost_zeros and signs["day-number"] <= _WITHOUT_A_SIXTH:
        return True
    if earlier.day_numbers and signs["six-digits"] <= min(_SLIPS, signs["day-number"]):
        return False
    return signs["six-digits"] > 0 and not outweighs(signs["day-number"], signs["six-digits"])


def earlier_order(field: str, signs: Counter[str], earlier: Precedent) -> DateOrder | None:
    """The order of an earlier file's dates, if it had one. It raises if this file's dates speak for another."""
    if not (order := earlier.date_order):
        return None
    for rival in DateOrder:
        votes, against = signs[f"{order}-not-{rival}"], signs[f"{rival}-not-{order}"]
        are_slips = against <= min(votes, max(_SLIPS, _SLIP_SHARE * votes))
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
    return at_stake <= max(_SLIPS, signs["value"] / 100) and 2 * at_stake < signs["value"]


def date_order_of(field: str, signs: Counter[str], chosen: DateOrder | None, notes: list[str]) -> DateOrder | None:
    """The order that the owner chose, or else the one that the column shows. None where no date needs one."""
    if signs["short-year"]:
        notes.append(
            f"{field}: two-digit years are read as {LAST_SHORT_YEAR - 99} to {LAST_SHORT_YEAR}. "
            "Export four digits if some lie outside."
        )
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
        if either and (votes <= _SLIPS or not is_decided):
            cause = f"{field}: little shows the order of day and month, so {best} is assumed."
            notes.append(Note(cause, code="date-order-assumed", **facts))
    return best


def _number_signs(content: str) -> list[str]:
    with_point, with_comma = read_number(content, "."), read_number(content, ",")
    if with_point == with_comma:
        return []
    if with_point and with_comma:
        return ["open-comma" if "," in content else "open-point"]
    return ["point" if with_point else "comma"]


def _decimal_mark(field: str, signs: Counter[str], earlier: DecimalMark | None, notes: list[str]) -> DecimalMark | None:
    """The mark that the column shows, or else that of an earlier file. Where neither shows one, a point is read."""
    if outweighs(signs["comma"], signs["point"]):
        return ","
    if outweighs(signs["point"], signs["comma"]):
        return "."
    if earlier:
        return earlier
    if signs["open-comma"]:
        raise InputError(
            f"In {field}, a comma before three digits may mark decimals or thousands, and the column does not "
            "show which. Export it with a decimal point and without thousands separators.",
            code="decimal-mark-undecided",
            field=field,
        )
    if signs["open-point"]:
        notes.append(f"{field}: a point before three digits is read as a decimal point, not as thousands.")
    return None


def _name_conventions(
    field: str, signs: Counter[str], elsewhere: set[str], rows: int, earlier: frozenset[str], notes: list[str]
) -> Conventions:
    """NULL is a name, unless the file also writes it where no name can be, or writes it too often."""
    nulls = earlier.union(
        word
        for word in EXPORTED_NULLS
        if signs[word] and (word in elsewhere or signs[word] >= max(_NULL_ROWS, _NULL_SHARE * rows))
    )
    if any(signs[word] for word in nulls):
        notes.append(f"{field}: the word that this file writes for a missing value is not taken for a name.")
    if named := sum(signs[word] for word in EXPORTED_NULLS if word not in nulls):
        notes.append(
            f"{field}: a word that databases write for a missing value is taken for a name ({named:,} in all). "
            "If it is none, list it under `missing` in the schema."
        )
    return Conventions(nulls=nulls)
