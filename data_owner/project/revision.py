"""What a file changes in a home's records, and so what the linkage unit must be told. Untouched people cost no work."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from data_owner.encoding.files import EncodedRows, notes_on_people, refuse_all_set_aside
from data_owner.encoding.gold import tags_by_person
from data_owner.messages.errors import Caution, Note
from data_owner.people.grouping import People, group_rows
from data_owner.people.judgement import judge_sketches
from data_owner.people.screening import UNENCODABLE, Reason
from data_owner.people.sketches import SKETCHES
from data_owner.project.plan import Plan
from data_owner.project.pseudonyms import make_refs
from data_owner.project.study_tables import admit, among, as_bytes, as_records, as_screened, recording, variants_of
from protocol.errors import InputError
from protocol.terms import Terms

_SLIPS = 4  # so many IDs may well have been corrected to somebody else
_UNRELATED = 0.4  # the correlation of two filters' bits; a person who marries and moves keeps more


@dataclass(frozen=True, repr=False)
class Change:
    """A study's tables as they will be, and the submission that brings the linkage unit there.

    `variants` has the `ref` and `filter` of the new and corrected people, and `withdrawals` the refs to erase.
    Those of them that are `dropped` may come back, and then get their keys again.
    """

    records: pl.DataFrame
    absent: pl.DataFrame
    variants: pl.DataFrame
    withdrawals: pl.Series
    dropped: pl.Series


@dataclass(frozen=True, repr=False)
class Revision(Change):
    """The change that a file makes. `set_aside` has the columns row and reason, and `left_out` counts rows.

    `regrouped` has the withdrawals that take nobody out of the study, since rows of theirs go on under another ref.
    """

    regrouped: pl.Series
    set_aside: pl.DataFrame
    left_out: int
    notes: list[str]
    plan: Plan


def revise(
    records: pl.DataFrame,
    absent: pl.DataFrame,
    encoded: EncodedRows,
    ref_key: bytes,
    terms: Terms,
    *,
    replace: bool = False,
    ids_are_people: bool = False,
) -> Revision:
    """Add and correct the file's rows, and with `replace` drop all others.

    A row replaces the earlier ones with its ID. But where `ids_are_people`, an ID names no single row, so the file's
    rows join the earlier ones.
    """
    rows = as_records(encoded)
    is_record = pl.col("id").is_not_null() & (pl.col("reason").is_null() | among("reason", pl.Series(UNENCODABLE)))
    admitted, left_out, absent = admit(rows.filter(is_record), records, absent, ref_key)
    earlier = records.filter(among("id", admitted["id"]))
    # A row that has become unfit to link does not undo the one that was sent.
    sent = earlier.filter(pl.col("reason").is_null(), ~among("id", admitted.filter(pl.col("reason").is_null())["id"]))
    spoilt = admitted.join(sent.clear() if ids_are_people else sent, on=["id", "person"], how="semi", nulls_equal=True)
    refused = pl.concat([rows.filter(~is_record), spoilt])
    new = admitted.filter(~among("row", spoilt["row"]))

    merging = partial(_merge, records, left_out=left_out, replace=replace, ids_are_people=ids_are_people)
    merge = merging(new, refused)
    as_read = merge.people_of_file
    # Nor do rows that give one ID to different people.
    if not (shared := merge.new.filter(merge.new_reasons == Reason.SHARED_ID.value)).is_empty():
        refused = pl.concat([refused, shared.with_columns(reason=pl.lit(Reason.SHARED_ID.value))])
        merge = merging(new.filter(~among("id", shared["id"])), refused)
    set_aside = pl.concat([refused, merge.new.with_columns(reason=merge.new_reasons)]).select("row", "reason")
    set_aside = set_aside.drop_nulls()
    if set_aside.height == rows.height:
        refuse_all_set_aside(encoded.path, set_aside["reason"])

    refs = make_refs(merge.people.labels, ref_key).gather(merge.people.rows["person"])
    after = merge.rows.with_columns(ref=refs).drop("row")
    old, _ = variants_of(merge.before, terms.max_variants)
    variants, crowded = variants_of(after, terms.max_variants)
    both = ["ref", "filter"]
    differing = pl.concat([variants.join(old, on=both, how="anti"), old.join(variants, on=both, how="anti")])["ref"]
    dropped = merge.before.filter(~among("id", after["id"]))
    withdrawals = old.filter(~among("ref", variants["ref"]))["ref"].unique().sort()
    moved = merge.before.filter(among("ref", withdrawals), among("id", after.drop_nulls("ref")["id"]))
    notes = list(notes_on_people(as_read, crowded if terms.max_variants == 1 else 0))
    if kept := records.filter(among("id", refused["id"]), ~among("id", merge.new["id"]))["id"].n_unique():
        notes.append(Note(f"IDs whose row is set aside in this file, and stays as it was sent before: {kept:,}."))
    revised, variants = pl.concat([merge.untouched, after]), variants.filter(among("ref", differing))
    if terms.gold:
        retagged = revised.filter(among("ref", _retagged(records, revised)), ~among("ref", differing))
        variants = pl.concat([variants, variants_of(retagged, terms.max_variants)[0]]).sort("ref", maintain_order=True)
    sent, known = variants.select("ref").unique(), records["ref"].drop_nulls().unique()
    corrected = sent.filter(among("ref", known)).height
    unchanged = len(known) - corrected - len(withdrawals)
    return Revision(
        records=revised,
        absent=recording(absent, dropped, ref_key, withdrawn=False),
        variants=variants,
        withdrawals=withdrawals,
        dropped=withdrawals,
        regrouped=moved["ref"].unique(),
        set_aside=set_aside.sort("row"),
        left_out=len(left_out),
        notes=[*notes, *_on_other_people(earlier, new)],
        plan=Plan(sent.height - corrected, corrected, len(withdrawals), unchanged, len(left_out)),
    )


def _retagged(before: pl.DataFrame, after: pl.DataFrame) -> pl.Series:
    """The refs whose gold number is new, corrected or now shared. Nobody's counts as new because another has left."""
    old, new = (tags_by_person(rows, "ref") for rows in (before.filter(among("ref", after["ref"])), after))
    both = old.join(new, on="ref", how="full", coalesce=True)
    return both.filter(pl.col("gold").ne_missing(pl.col("gold_right")))["ref"]


@dataclass(frozen=True, repr=False)
class _Merge:
    """The records that a file leaves `untouched`, and the others `before` it and with it (`rows`, `new` first)."""

    untouched: pl.DataFrame
    before: pl.DataFrame
    new: pl.DataFrame
    rows: pl.DataFrame
    people: People

    @property
    def new_reasons(self) -> pl.Series:
        return self.people.rows["reason"].head(self.new.height).cast(pl.String)

    @property
    def people_of_file(self) -> People:
        separated = self.people.separated.filter(self.people.separated.is_in(self.new["row"].implode()))
        return People(self.people.rows.head(self.new.height), self.people.labels, separated)


def _merge(
    records: pl.DataFrame,
    new: pl.DataFrame,
    refused: pl.DataFrame,
    *,
    left_out: pl.Series,
    replace: bool,
    ids_are_people: bool,
) -> _Merge:
    """Group the file's rows together with the earlier rows of their people, as if all were in one file.

    A known row that the file moves to a withdrawn person is `left_out`, and goes with no successor.
    """
    is_corrected = among("id", pl.concat([new["id"], left_out]))
    is_touched = is_corrected | among("person", pl.concat([new["person"], records.filter(is_corrected)["person"]]))
    before, untouched = (
        (records, records.clear()) if replace else (records.filter(is_touched), records.filter(~is_touched))
    )
    staying = before.filter(~is_corrected, among("id", refused["id"]) if replace else True)
    if ids_are_people and not replace:
        staying = pl.concat([staying, _former_rows(before.filter(is_corrected), new)])
    last_row = new["row"][-1] if new.height else 0
    rows = pl.concat([new, staying.with_row_index("row", last_row + 1)])
    try:
        people = group_rows(as_screened(rows), is_part=not (replace or records.is_empty()))
    except InputError as error:
        if error.code != "not-a-person-column" or staying.is_empty():
            raise
        raise InputError(
            "Many of this file's person values were sent before, for people who are plainly different. "
            "They would get each other's keys. Export the file with the same person values as the earlier ones.",
            code="person-values-differ",
        ) from None
    return _Merge(untouched, before, new, rows, people)


def _former_rows(earlier: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The earlier rows that the file does not repeat, but for those of an ID that it gives to somebody else."""
    same = ["id", "filter", "nth"]
    earlier, new = (
        rows.with_columns(nth=pl.struct("id", "filter").rank("ordinal") - pl.struct("id", "filter").rank("min"))
        for rows in (earlier, new)
    )
    repeated = earlier.join(new, on=same, how="semi", nulls_equal=True)
    former = earlier.join(new, on=same, how="anti", nulls_equal=True).drop("nth")
    pairs = (
        former.filter(~among("id", repeated["id"]))
        .select("id", *SKETCHES)
        .unique()
        .join(new.select("id", theirs=pl.struct(SKETCHES)).unique(), on="id")
    )
    found, ids = judge_sketches(pairs, pairs["theirs"].struct.unnest()), pairs["id"]
    return former.filter(~among("id", ids.filter(found.plainly_different)) | among("id", ids.filter(found.alike)))


def _on_other_people(earlier: pl.DataFrame, new: pl.DataFrame) -> Iterator[Note]:
    """IDs that start again from 1 in every export would put strangers in the place of the earlier rows."""
    ours, theirs = (rows.drop_nulls("filter").unique("id").select("id", "filter") for rows in (earlier, new))
    known = ours.join(theirs, on="id")
    changed = known.filter(pl.col("filter") != pl.col("filter_right"))
    if changed.height <= _SLIPS:
        return
    one, other = as_bytes(changed["filter"]), as_bytes(changed["filter_right"])
    a, b, common = (np.bitwise_count(bits).mean(axis=1) / 8 for bits in (one, other, one & other))
    count = int((common - a * b < _UNRELATED * np.sqrt(a * (1 - a) * b * (1 - b))).sum())
    if count > _SLIPS and 2 * count > known.height:
        yield Caution(
            f"IDs that were sent before, and now have what looks like somebody else's record: {count:,} of "
            f"{known.height:,}. Each replaces the earlier record. If your exports number their rows afresh, link the "
            "earlier files again, and give every row an ID that lasts.",
            code="ids-reused",
        )
