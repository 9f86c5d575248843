"""Who of an owner's people are one person, and which of those *carries* the person's records to the linkage unit.

The linkage unit never gives one key to two refs of an owner, since that would show that somebody else has the person.
So duplicates are found here. They keep their refs, send dummies, and take the carrier's key at home. A carrier has
nothing of its duplicates' rows, so a withdrawal erases all that was made from a person's values.

The column `carrier` is null for a carrier. `rank` is the order in which a person's refs came, and the first carries.
So the key is the same when they are dropped and come back.

The owner's corrections overrule the search. IDs that it has called the same may be quite unlike, so one of them
carries, and each of the others `lends` it its rows. They are withdrawn only together.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from data_owner.people.comparison import Variants
from data_owner.people.duplicates import find_sure_duplicates
from data_owner.people.grouping import components
from data_owner.people.judgement import Mask
from data_owner.people.sketches import SKETCHES
from data_owner.people.spelling import Indices
from data_owner.project.corrections import Groups, Pair, Ties, by_likeness
from data_owner.project.study_tables import among
from data_owner.project.traces import Tracer, unpacked
from protocol.schema import Schema


class Plaintext(NamedTuple):
    """A file's cleaned `values`, and the `tracer` that finds them among the traces of any file's rows."""

    values: pl.DataFrame
    tracer: Tracer
    schema: Schema


def with_carriers(
    before: pl.DataFrame,
    after: pl.DataFrame,
    changed: pl.Series,
    ranks: pl.DataFrame,
    file: Plaintext | None,
    ties: Ties,
) -> pl.DataFrame:
    """The records `after` a file, with their `carrier` and `rank`. `ranks` has the `ref` and `rank` of absent people.

    Only the `changed` refs are held against the others. Earlier groups stay, but a corrected person is judged afresh.
    """
    rows, earlier = (records.drop_nulls(["ref", "filter"]) for records in (after, before))
    if rows.is_empty():
        return after
    lost = earlier.filter(among("ref", changed)).join(rows, on=["ref", "filter"], how="anti")["ref"]
    roles = pl.concat([earlier.select("ref", "carrier", pl.col("rank").fill_null(0)), ranks], how="diagonal")
    people = rows.select("ref").unique().join(roles.unique("ref", keep="first"), on="ref", how="left")
    stays = among("ref", earlier["ref"]) & ~among("ref", lost)
    label = pl.struct(pl.when(stays).then(pl.coalesce("carrier", "ref")), own=pl.when(~stays).then("ref"))
    people = people.with_columns(group=label.rank("dense") - 1, earlier=label.rank("dense"))
    if len(changed):
        rows = rows.join(people.select("ref", "group"), on="ref")
        is_new = np.bincount(rows["group"], rows.select(among("ref", changed)).to_series()) > 0
        merged = _search(rows, is_new, file) if file else _of_equal_filters(rows, is_new)
        people = people.with_columns(group=pl.Series(merged).gather(people["group"]))

    people = _corrected(people, rows, ties) if any(ties) else people.with_columns(same=pl.lit(None, pl.Binary))
    is_grouped = pl.col("group").is_duplicated()
    alone, people = people.filter(~is_grouped).select("ref", pl.col("rank").fill_null(0)), people.filter(is_grouped)
    people = people.join(_merits(rows, people), on="ref", how="left")
    order = pl.col("same").is_null(), "rank", "merit", "ref"
    people = people.sort(order, descending=[False, False, True, False], nulls_last=True)
    place = pl.int_range(pl.len())
    people = people.with_columns(place=place.over("group"), first=pl.col("ref").first().over("group"))
    rank = pl.col("place") + (pl.col("rank").fill_null(0) - pl.col("place")).cum_max().over("group")
    carrier = pl.when(pl.col("place") > 0).then("first")
    lends = pl.when(pl.col("place") > 0, pl.col("same") == pl.col("same").first().over("group")).then(True)
    roles = people.select("ref", carrier=carrier, rank=rank.cast(pl.UInt32), lends=lends)
    roles = pl.concat([roles, alone], how="diagonal_relaxed")
    rows = after.drop("carrier", "rank", "lends").join(roles, on="ref", how="left", maintain_order="left")
    return rows.select(after.columns)


def _corrected(people: pl.DataFrame, rows: pl.DataFrame, ties: Ties) -> pl.DataFrame:
    """The groups as the ties have them. Those whom the owner has called one person share a value of `same`.

    When a group is split, each member that no tie places goes with those of its `earlier` group that are most like it.
    """
    named = pl.Series([ref for pairs in ties for pair in pairs for ref in pair], dtype=pl.Binary)
    touched = people.filter(among("group", people.filter(among("ref", named))["group"]))
    groups = Groups(ties.same, ties.different)
    same = pl.Series(list(map(groups.leader, touched["ref"])), dtype=pl.Binary)
    groups.keep_apart(ties.released)
    rows = rows.filter(among("ref", touched["ref"]))
    for column in ("earlier", "group"):
        pairs: list[Pair] = []
        for refs in touched.group_by(column).agg(pl.col("ref").sort())["ref"]:
            pairs += combinations(refs, 2)
        groups.join(by_likeness(pairs, rows, "ref"))
    groups.join(ties.rejoined)
    leaders = pl.Series(list(map(groups.leader, touched["ref"])), dtype=pl.Binary)
    touched = touched.select("ref", same=same.set(same.is_unique(), None), leader=leaders)
    people = people.join(touched, on="ref", how="left")
    group = pl.struct("leader", pl.when(pl.col("leader").is_null()).then("group"))
    return people.with_columns(group=group.rank("dense"))


def _merits(rows: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    """How many of its group's values each ref has. The fullest and most typical record finds most in other files."""
    values = unpacked(rows.select("ref", "traces").join(people.select("ref", "group"), on="ref")).filter("whole")
    values = values.with_columns(merit=pl.len().over("group", "item", "hash")).unique(["ref", "item", "hash"])
    return values.group_by("ref").agg(pl.col("merit").sum())


def _search(rows: pl.DataFrame, is_new: Mask, file: Plaintext) -> Indices:
    """Release 2 kept no traces. Such a row is compared only if a later one has the same encoding, and so its values."""
    compared = ["traces", *SKETCHES]
    traced = rows.drop_nulls("traces")
    lent = rows.filter(pl.col("traces").is_null()).select("group", "filter").join(traced, on="filter")
    rows = pl.concat([part.select("group", *compared) for part in (traced, lent)])
    values = file.tracer.recalled(rows["traces"], file.values)
    return find_sure_duplicates(
        Variants(values, rows["group"], file.schema, rows.select(SKETCHES).fill_null(0)), is_new
    )


def _of_equal_filters(rows: pl.DataFrame, is_new: Mask) -> Indices:
    """Filters that were made elsewhere come with no values."""
    pairs = rows.select("group", first=pl.col("group").min().over("filter"))
    ones, others = (column.to_numpy() for column in pairs)
    is_open = is_new[ones] | is_new[others]
    return components(len(is_new), ones[is_open], others[is_open])
