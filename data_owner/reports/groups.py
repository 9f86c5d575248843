"""Groups of people, and a rate in each, in a form that can be passed on.

A group is named only if many people are in it. Counts are rounded, and a small one is not given, nor a rate from which
it would follow.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt

import polars as pl

from data_owner.checks import Examination
from data_owner.checks.population import Population
from data_owner.columns.mapping import find_columns
from data_owner.reading import Table
from data_owner.reading.table import listed, start_of
from protocol.errors import InputError

SMALL = 10  # no count below this is shown
FEWEST_NAMED = 20  # people who must share a value for it to appear
ROUNDED_TO = 5  # so that a hidden count cannot be had by taking the others from their total
OTHERS = "All others"

_MOST_NAMED = 30
_THE_NORM = 0.9  # of the people. A larger group is what the others are measured by
_LONGEST_VALUE = 60  # characters
_NOT_KNOWN, _COMPLETE = "Not known", "None missing"
_SEXES = {"f": "Female", "m": "Male"}
_COMMON_SURNAME = 0.002  # of the people, which about the fifteen commonest English surnames reach
_SHORT_NAME, _LONG_NAME = 9, 17  # letters in all; about a tenth of English names lie beyond each
# Of many groups, one falls outside its 95% interval by chance. So a group stands out only at three standard errors,
# and only if its odds are then still a fifth lower than those of the other groups together.
_CLEARLY, _LOWER_ODDS = 3.0, 0.8
_FEWEST_MISSED = 4  # with fewer, the interval is too narrow at three standard errors

Grouping = Mapping[str, pl.DataFrame]  # by title: each `person` with its `group`, or with each of several


def told(count: int, *others: int) -> str:
    """A count that can be passed on. If it is small, or differs little from one of the `others`, it is left vague."""
    if 0 < count < SMALL:
        return f"fewer than {SMALL}"
    near = _near(count, others)
    return f"{count:,}" if near == count else roughly(near)


def in_tens(count: int, *others: int) -> int:
    """A total to build a table on, which says no more than `told` does."""
    return round(_near(count, others), -1)


def _near(count: int, others: Sequence[int]) -> int:
    return next((other for other in others if count and 0 < abs(other - count) < SMALL), count)


def roughly(count: int) -> str:
    """To the nearest ten."""
    return told(count) if count < SMALL else f"about {round(count, -1):,}"


def rounded(count: int) -> int:
    """A count in a table."""
    return ROUNDED_TO * round(count / ROUNDED_TO)


def wilson(found: int, people: int, z: float = 1.96) -> tuple[float, float]:
    """Wilson's score interval for a share, by default at 95%."""
    share, spread = found / people, z * z / people
    centre, half = share + spread / 2, sqrt(spread * share * (1 - share) + spread * spread / 4)
    return max(0, (centre - half) / (1 + spread)), min(1, (centre + half) / (1 + spread))


@dataclass(frozen=True)
class Rate:
    """The `share` of a group's `people` who were found, with its 95% interval.

    If too few were found or too few were not, `share` is None, and `interval` has only what follows from that.
    `stands_out` says that the rate is clearly worse than that of the other groups.
    """

    group: str
    people: int
    share: float | None
    interval: tuple[float, float]
    stands_out: bool = False


def rate(group: str, found: int, people: int, *, stands_out: bool = False) -> Rate:
    """The rate of a real outcome, in a group that has at least `FEWEST_NAMED` people."""
    size = rounded(people)
    if found < SMALL:
        return Rate(group, size, None, (0, SMALL / size), stands_out)
    if people - found < SMALL:
        return Rate(group, size, None, (1 - SMALL / size, 1))
    return Rate(group, size, rounded(found) / size, wilson(rounded(found), size), stands_out)


def rates_by_group(grouping: Grouping, outcomes: pl.DataFrame) -> dict[str, list[Rate]]:
    """`outcomes` has `person` and `found`. A table with a single group says nothing, and is left out."""
    tables = {
        title: [
            rate(group, found, size, stands_out=stands_out)
            for group, found, size, stands_out in _counts(groups, outcomes)
        ]
        for title, groups in grouping.items()
    }
    return {title: rates for title, rates in tables.items() if len(rates) > 1}


def lower_groups(grouping: Grouping, outcomes: pl.DataFrame) -> list[tuple[str, str]]:
    """The title and the name of each group that was found clearly less often than the others, the lowest first."""
    low = [
        (found / size, title, group)
        for title, groups in grouping.items()
        for group, found, size, stands_out in _counts(groups, outcomes)
        if stands_out
    ]
    return [(title, group) for _, title, group in sorted(low)]


def _counts(groups: pl.DataFrame, outcomes: pl.DataFrame) -> Iterator[tuple[str, int, int, bool]]:
    counts = groups.join(outcomes, on="person").group_by("group").agg(found=pl.col("found").sum(), people=pl.len())
    all_found, everybody = int(counts["found"].sum()), int(counts["people"].sum())
    for group, found, size in shown_groups(counts).rows():
        others = all_found - found, everybody - size
        can_stand_out = size - found >= _FEWEST_MISSED and size <= _THE_NORM * everybody
        yield group, found, size, can_stand_out and is_below((found, size), others, _LOWER_ODDS)


def shown_groups(counts: pl.DataFrame) -> pl.DataFrame:
    """The rows whose `group` has enough `people` to be shown, in the order of a table."""
    in_order = pl.col("group").replace_strict({_COMPLETE: 0, _NOT_KNOWN: 2, OTHERS: 3}, default=1), "group"
    return counts.filter(pl.col("people") >= FEWEST_NAMED).sort(in_order)


def is_below(own: tuple[int, int], others: tuple[int, int], odds: float) -> bool:
    """Whether a group's odds are clearly under `odds` times the others'. Each is given as so many of so many."""
    at_best, theirs = wilson(*own, _CLEARLY)[1], wilson(*others, 1)[0] if others[1] else 0
    return at_best * (1 - theirs) < odds * theirs * (1 - at_best)


def by_traits(found: Examination) -> Grouping:
    """By sex, decade of birth, missing fields and the kind of name, as far as the schema has those."""
    traits, letters = found.population.traits, pl.col("letters")
    bits = {2**place: field.name for place, field in enumerate(found.fields) if field.headers}
    missing = {
        present: " and ".join(name for bit, name in bits.items() if not present & bit) or _COMPLETE
        for present in traits["present"].unique()
    }
    is_common = pl.len().over("surname") >= max(FEWEST_NAMED, _COMMON_SURNAME * traits.height)
    groups = {
        "Sex": pl.col("sex").replace(_SEXES),
        "Decade of birth": pl.format("{}s", pl.col("year") // 10 * 10),
        "Missing fields": pl.col("present").replace_strict(missing, return_dtype=pl.String),
        "Surname": pl.when(pl.col("surname").is_not_null()).then(
            pl.when(is_common).then(pl.lit("Common in this file")).otherwise(pl.lit("Less common"))
        ),
        "Length of the name": pl.coalesce(
            pl.when(letters <= _SHORT_NAME).then(pl.lit(f"Short: up to {_SHORT_NAME} letters")),
            pl.when(letters >= _LONG_NAME).then(pl.lit(f"Long: {_LONG_NAME} letters or more")),
            pl.when(letters > 0).then(pl.lit(f"Middling: {_SHORT_NAME + 1} to {_LONG_NAME - 1} letters")),
        ),
        "Words in the name": pl.coalesce(
            pl.when(pl.col("words") > 2).then(pl.lit("Three or more")),
            pl.when(pl.col("words") > 0).then(pl.lit("One or two")),
        ),
    }
    return {title: _named(traits.select("person", "record", group=group)) for title, group in groups.items()}


def columns_named(table: Table, headers: Sequence[str]) -> list[int]:
    """The positions of the columns that a report is to be broken down by."""
    if absent := [header for header in headers if not find_columns([header], table.headers)]:
        raise InputError(
            f"The file has no column {' or '.join(map(repr, absent))} to report by. "
            f"Its headers are {listed(table.headers)}.",
            code="no-column-to-report-by",
        )
    return list(dict.fromkeys(at for header in headers for at in find_columns([header], table.headers)))


def by_columns(population: Population, table: Table, headers: Sequence[str]) -> Grouping:
    """By the cells of these columns. A person whose rows differ there counts under each of its values."""
    if not (positions := columns_named(table, headers)):
        return {}
    cells = pl.concat(
        batch.select("row", *(_as_shown(table, at, batch[str(at)]) for at in positions))
        for batch in table.glance(positions)
    )
    cells = cells.join(population.rows, on="row").join(population.traits.select("person", "record"), on="person")
    return {
        f"Column “{table.headers[at]}”": _named(cells.select("person", "record", group=str(at)).unique())
        for at in positions
    }


def _as_shown(table: Table, position: int, cells: pl.Series) -> pl.Series:
    """With no more of a date than the file's own program shows, and only the start of a long text."""
    if show := table.shown.get(position):
        cells = show(cells).alias(cells.name)
    return start_of(cells, _LONGEST_VALUE)


def _named(people: pl.DataFrame) -> pl.DataFrame:
    """Rare groups become one. Equal records count once, since they may be one person whom no column groups."""
    people = people.with_columns(pl.col("group").fill_null(_NOT_KNOWN))
    sizes = people.group_by("group").agg(size=pl.col("record").n_unique())
    common = sizes.filter(pl.col("size") >= FEWEST_NAMED).top_k(_MOST_NAMED, by=["size", "group"])["group"]
    group = pl.when(pl.col("group").is_in(common.implode())).then("group").otherwise(pl.lit(OTHERS))
    return people.select("person", group=group).unique()
