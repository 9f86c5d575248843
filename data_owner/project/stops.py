"""The signs that a top-up is the wrong file. None shows in ordinary changes, however few or many."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from data_owner.encoding.files import EncodedRows, RowTally
from data_owner.messages.errors import Caution
from data_owner.project.likeness import HAS_SKETCHES, Likeness
from data_owner.project.plan import Plan
from data_owner.project.refs import SLIPS, Recognition
from data_owner.project.study_tables import among
from data_owner.reading.signatures import binary_format

_DEPARTURES, _FEW_DEPARTURES = 0.04, 3  # the share of the people, and the number, that may always leave
# Of the corrections in `region`, one in 2,000 looks like another person's record, and one in 10,000 like a stranger's.
# So one of either kind stops a file of up to so many corrections. A larger file needs one more than this share.
_AMONG_FEW, _STRANGER_AMONG, _UNRECOGNISED = 20, 100, 0.003
_CHANGED_AT_ONCE = 0.25  # of the people: far more than change their names in a decade
# Another source's file is large: so many people and this share of the study's or, with IDs of another form, this many.
_LARGE, _LARGE_SHARE, _LARGE_IF_FOREIGN = 30, 0.15, 200
# And this share of its people is in the study already, beyond a multiple of the share of duplicates there.
_OVERLAP, _OVERLAP_IF_FOREIGN, _TIMES_DUPLICATES = 0.15, 0.05, 3
_FOUND_WITHOUT_SKETCHES = 0.2  # of those people, since only equal records show them then

_IS_SURE = pl.col("likeness") >= Likeness.SURE


def stops_of(
    plan: Plan, seen: Recognition, encoded: EncodedRows, before: pl.DataFrame, after: pl.DataFrame, *, sent_before: bool
) -> Iterator[Caution]:
    """`before` and `after` are the study's records. A first file has no stop."""
    if seen.known.is_empty():
        return
    if _is_cut_short(encoded, before, after):
        yield Caution("The file ends in the middle of a row, so it seems to be cut short.", code="cut-short")
    people = plan.corrected + plan.dropped + plan.unchanged
    if are_many_drops(dropped := plan.dropped, people):
        yield Caution(f"The file would drop {dropped:,} of your {people:,} people.", code="drops-many", count=dropped)
    yield from list(_on_reused(seen)) or _on_many_changed(seen, people)
    yield from _on_lost_values(seen, before)
    if sent_before and plan.new + plan.corrected + plan.dropped:
        yield Caution("This file was sent before, and would undo changes that you have made since.", code="sent-before")
    else:
        yield from _on_reverted(seen, plan)
    yield from _on_other_source(seen, before, people)


def are_many_drops(dropped: int, people: int) -> bool:
    """Whether a file lacks more of the people whom the linkage unit holds than leave in the ordinary way."""
    return dropped > max(min(_FEW_DEPARTURES, people / 2), _DEPARTURES * people)


def listed(rows: pl.Series) -> str:
    """A count of rows, with the first few of their numbers."""
    tally = RowTally()
    tally.add(rows.unique().sort())
    return f"{tally.count:,}. See {tally}"


def _is_cut_short(encoded: EncodedRows, before: pl.DataFrame, after: pl.DataFrame) -> bool:
    """A text has no last line break, and either its last row lacks cells, or the row that used to follow is gone."""
    last = encoded.rows["id"].tail(1)
    following = before.filter(among("id", last).shift(), ~among("id", after["id"]))
    if (
        not (isinstance(encoded.path, Path) and (encoded.ends_short or following.height)) or not encoded.conventions
    ):  # JSON has none
        return False
    with encoded.path.open("rb") as file:
        file.seek(-2, 2)  # UTF-16 has two bytes for a line break
        return not (binary_format(encoded.path) or set(file.read()) & set(b"\r\n"))


def _on_reused(seen: Recognition) -> Iterator[Caution]:
    """One stranger under a known ID is enough, but a sound file has a few under the wrong person value."""
    ids, values = seen.ids, seen.values
    changed = len(ids.changed)
    is_wrong = len(ids.others) > _UNRECOGNISED * changed + (changed > _AMONG_FEW)
    is_wrong |= len(ids.strangers) > 0 and changed <= _STRANGER_AMONG
    rows = pl.concat([seen.reusing, _exchanged(seen), *[ids.others] * is_wrong])
    what = "ID"
    if values.are_in_disorder or (len(seen.reusing) and seen.marks["value"].count()):
        rows, what = pl.concat([rows, values.others]), "ID or person value"
    if len(rows):
        cause = f"Rows that give a known {what} to somebody else: {listed(rows)}."
        yield Caution(cause, code="ids-reused", count=rows.n_unique())


def _exchanged(seen: Recognition) -> pl.Series:
    """The rows that are exactly another's, while both IDs come with unlike records. Twins' pass for corrections."""
    held = seen.pairs.filter("held")
    unlike = held.filter("by_id", ~_IS_SURE.any().over("row", "by_id"))
    anothers = held.filter(pl.col("likeness") == Likeness.EQUAL, ~pl.col("by_id"), ~pl.col("by_value"))
    return anothers.filter(among("row", unlike["row"]), among("ref", unlike["ref"]))["row"]


def _on_many_changed(seen: Recognition, people: int) -> Iterator[Caution]:
    """Names that have slid against the other columns leave each row a little like what it was."""
    named = seen.pairs.filter("held", "by_id")
    unlike = named.filter(pl.col("likeness").max().over("row") <= Likeness.POSSIBLE)
    if unlike["ref"].n_unique() > max(_LARGE, _CHANGED_AT_ONCE * people):
        cause = f"Rows that have little in common with what you sent under their IDs: {listed(unlike['row'])}."
        yield Caution(cause, code="many-changed")


def _on_lost_values(seen: Recognition, before: pl.DataFrame) -> Iterator[Caution]:
    """Without their person values, a person's rows would become as many people."""
    known = seen.marks.filter(among("id", before.drop_nulls("person")["id"]))
    if len(lost := known.filter(pl.col("person").is_null())["row"]) > max(SLIPS, known.height / 2):
        yield Caution(f"Rows that no longer have a person value: {listed(lost)}.", code="person-values-lost")


def _on_reverted(seen: Recognition, plan: Plan) -> Iterator[Caution]:
    """An old file that was exported again has other bytes, but most of its corrections are steps back."""
    by_id = seen.pairs.filter("by_id", ~pl.col("withdrawn"))
    is_equal = pl.col("likeness") == Likeness.EQUAL
    by_id = by_id.filter(~(is_equal & pl.col("held")).any().over("row"))
    reverted = by_id.filter(is_equal).join(by_id.filter("held"), on=["row", "ref"], how="semi")
    if reverted["ref"].n_unique() > max(SLIPS, plan.corrected / 2):
        cause = f"Rows that are as you sent them before, and would undo later corrections: {listed(reverted['row'])}."
        yield Caution(cause, code="sent-before")


def _on_other_source(seen: Recognition, before: pl.DataFrame, people: int) -> Iterator[Caution]:
    """Sources that are worth linking share people, and each has its own IDs for them."""
    named = seen.pairs.filter("held", pl.col("by_id") | pl.col("by_value"))["row"]
    rows = seen.changed.filter(~among("row", named)).with_columns(who=pl.coalesce("value", "hash"))
    if 2 * rows.height <= seen.marks.height or (count := rows["who"].n_unique()) < _LARGE:
        return
    form = pl.col("id").str.replace_all("[0-9]+", "0").str.head(4)  # hA000123 and hA7 have the form hA0
    foreign = rows.filter(~form.is_in(before.select(form.unique())["id"].implode()))
    is_foreign = not before.is_empty() and 2 * foreign.height > rows.height
    familiar = rows.filter(among("row", seen.pairs.filter("held", _IS_SURE)["row"]))["who"].n_unique()
    whom = pl.when(HAS_SKETCHES).then(pl.struct("given", "surname", "birth").hash()).otherwise("digest")
    held = seen.known.filter("held").select("ref", whom=whom).drop_nulls().unique()
    duplicates = held.filter(pl.col("whom").is_duplicated())["ref"].n_unique() / max(people, 1)
    is_large = count >= _LARGE_SHARE * people or (is_foreign and count >= _LARGE_IF_FOREIGN)
    found = 1 if seen.known.select(HAS_SKETCHES.mean() > 0.5).item() else _FOUND_WITHOUT_SKETCHES
    overlap = found * _OVERLAP_IF_FOREIGN if is_foreign else found * _OVERLAP + _TIMES_DUPLICATES * duplicates
    if is_large and familiar > max(SLIPS, overlap * count):
        yield Caution(
            f"The file looks like another source's. It has {count:,} people under new IDs, and "
            f"{familiar:,} of them are in your records under other IDs.",
            code="other-source",
        )
