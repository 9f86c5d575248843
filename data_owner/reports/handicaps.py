"""What is really known of each group's records and links, where the rehearsal can only assume that all are alike."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from data_owner.checks import Examination
from data_owner.reports.groups import FEWEST_NAMED, SMALL, Grouping, Rate, is_below, rate, rounded, shown_groups

_NEW_YEAR = 101  # as month and day
_TOO_FREQUENT = 3  # times a usual birthday; real ones differ by about a fifth
_HALF_THE_ODDS = 0.5  # a group is marked if the others' odds of a handicap are clearly under half of its own


class Handicap(NamedTuple):
    """Something that makes a person's link harder, or less sure. `has` is null for whom it cannot be told."""

    heading: str
    meaning: str
    has: pl.Expr


class Row(NamedTuple):
    """A group's rate of each handicap, and its mean chance of being right. None would be of too few people."""

    group: str
    people: int
    rates: list[Rate | None]
    mean: float | None

    @property
    def is_marked(self) -> bool:
        return any(one.stands_out for one in self.rates if one)


class Handicaps(NamedTuple):
    """The `columns` that this file can fill, and under each title of a grouping a row for each group."""

    columns: list[Handicap]
    tables: dict[str, list[Row]]

    @property
    def has_means(self) -> bool:
        return any(row.mean is not None for rows in self.tables.values() for row in rows)


def handicaps_by_group(found: Examination, grouping: Grouping, lines: pl.DataFrame, doubtful: Handicap) -> Handicaps:
    """A result's `lines` have an `id` and, or else null, the `chance` that it is right and whether it `is_doubtful`."""
    worst = pl.col("chance").min(), pl.col("is_doubtful").max()
    judged = (
        found.population.rows.join(lines.select("id", "chance", "is_doubtful"), on="id").group_by("person").agg(worst)
    )
    people, columns = found.population.traits.join(judged, on="person", how="left"), [*_of_records(found), doubtful]
    people = people.select("person", "chance", **{column.heading: column.has for column in columns})
    columns = [column for column in columns if people[column.heading].count() >= FEWEST_NAMED]
    tables = {title: _rows(groups.join(people, on="person"), columns) for title, groups in grouping.items()}
    return Handicaps(columns, {title: rows for title, rows in tables.items() if len(rows) > 1})


def _of_records(found: Examination) -> list[Handicap]:
    traits, day = found.population.traits, pl.col("born") % 10_000
    who = "born" if traits["born"].count() else "record"
    complete = sum(2**place for place, field in enumerate(found.fields) if field.headers)
    days = traits.select(day.drop_nulls()).to_series().value_counts()
    is_too_frequent = pl.col("count") >= pl.max_horizontal(FEWEST_NAMED, _TOO_FREQUENT * pl.col("count").median())
    defaults = [_NEW_YEAR, *days.filter(is_too_frequent)["born"]]
    return [
        Handicap(
            "Has a namesake",
            "Somebody else in this file has the same whole name, so the name says less.",
            pl.when(pl.col("name").is_not_null()).then(pl.col(who).n_unique().over("name") > 1),
        ),
        Handicap("Lacks a value", "A field is blank in all the person's rows.", pl.col("present") != complete),
        Handicap(
            "Default birthday",
            "Born on 1 January, on another day that is far too frequent, or on no stated day. About 0.3% of people "
            "really have any one birthday.",
            day.is_in(defaults) | (day % 100 == 0),
        ),
        Handicap(
            "Name or birth date varies",
            "Of the people with several rows, those whose own rows disagree. Another file is likely to disagree too.",
            pl.max_horizontal("name_varies", "born_varies"),
        ),
        Handicap("Address varies", "The same for the address, as after a move.", pl.col("address_varies")),
    ]


def _rows(people: pl.DataFrame, columns: list[Handicap]) -> list[Row]:
    headings = [column.heading for column in columns]
    counts = people.group_by("group").agg(
        *(pl.struct(having=pl.col(name).sum(), of=pl.col(name).count()).alias(name) for name in headings),
        people=pl.len(),
        mean=pl.col("chance").mean(),
        with_chance=pl.col("chance").count(),
    )
    totals = {name: (int(people[name].sum()), people[name].count()) for name in headings}
    return [
        Row(
            own["group"],
            rounded(own["people"]),
            [_rate(own["group"], own["people"], total=totals[name], **own[name]) for name in headings],
            own["mean"] if _base(own["with_chance"], own["people"]) else None,
        )
        for own in shown_groups(counts).iter_rows(named=True)
    ]


def _base(part: int, people: int) -> int | None:
    """How many a figure is said to be of. It is the whole group if few are not in the part, or those would follow."""
    base = people if people - part < SMALL else part
    return base if base >= FEWEST_NAMED else None


def _rate(group: str, people: int, *, having: int, of: int, total: tuple[int, int]) -> Rate | None:
    if not (base := _base(of, people)):
        return None
    shown = min(rounded(having), rounded(base) - SMALL)  # so the mark tells no more than the figure
    others = total[1] - of - (total[0] - having), total[1] - of
    is_marked = having >= SMALL and is_below((rounded(base) - shown, rounded(base)), others, _HALF_THE_ODDS)
    return replace(rate(group, having, base), stands_out=is_marked)
