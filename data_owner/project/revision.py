"""What a file changes in a home's records, and so what the linkage unit must be told."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl

from data_owner.encoding.files import EncodedRows, notes_on_people, refuse_all_set_aside
from data_owner.encoding.gold import tags_by_person
from data_owner.messages.errors import Caution, Note
from data_owner.people.grouping import People, group_rows
from data_owner.people.screening import UNENCODABLE, Reason
from data_owner.project.corrections import following, handed_on, with_the_same
from data_owner.project.plan import Plan
from data_owner.project.refs import Recognition, absent_after, assign, kept_apart, own_claims
from data_owner.project.stops import listed, stops_of
from data_owner.project.study_tables import (
    CORRECTIONS,
    among,
    as_records,
    as_screened,
    is_pair_in,
    marking,
    recording,
    variants_of,
)
from protocol.errors import InputError
from protocol.terms import Terms


@dataclass(frozen=True, repr=False)
class Revision:
    """A study's tables as they will be, and the submission that brings the linkage unit there.

    `variants` has the `ref` and `filter` of the new and corrected people, and `withdrawals` the refs to erase.
    Those of them that are `dropped` may come back, and then get their keys again. `regrouped` has those that take
    nobody out of the study, since rows of theirs go on under another ref. The `corrections` have followed such rows.
    `set_aside` has the columns row and reason, and `left_out` counts rows.
    """

    records: pl.DataFrame
    absent: pl.DataFrame
    variants: pl.DataFrame
    withdrawals: pl.Series
    dropped: pl.Series
    regrouped: pl.Series
    corrections: pl.DataFrame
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
    sent_before: bool = False,
    corrections: pl.DataFrame | None = None,
) -> Revision:
    """Add and correct the file's rows, and with `replace` drop all others.

    A row replaces the earlier ones with its ID. But where `ids_are_people`, an ID names no single row, so the file's
    rows join the earlier ones.
    """
    rows = as_records(encoded)
    is_record = pl.col("id").is_not_null() & (pl.col("reason").is_null() | among("reason", pl.Series(UNENCODABLE)))
    seen = Recognition(rows.filter(is_record), records, absent, ref_key)
    is_out = among("row", seen.left_out["row"])
    admitted, left_out = rows.filter(is_record, ~is_out), rows.filter(is_record, is_out)
    earlier = records.filter(among("id", admitted["id"]))
    # A row that has become unfit to link does not undo the one that was sent.
    sent = earlier.filter(pl.col("reason").is_null(), ~among("id", admitted.filter(pl.col("reason").is_null())["id"]))
    spoilt = admitted.join(sent.clear() if ids_are_people else sent, on=["id", "person"], how="semi", nulls_equal=True)
    refused = pl.concat([rows.filter(~is_record), spoilt])
    new = admitted.filter(~among("row", spoilt["row"]))

    corrections = CORRECTIONS.to_frame() if corrections is None else corrections
    merging = partial(
        _merge,
        records,
        seen.claims,
        left_out=left_out["id"],
        different=corrections.filter(~pl.col("is_same")),
        replace=replace,
        ids_are_people=ids_are_people,
    )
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

    people = merge.people.rows.select("row", "person").drop_nulls()
    claims = merge.claims.filter(~among("ref", merge.untouched["ref"])).join(people, on="row")
    refs = assign(merge.people.labels, claims, seen.known["ref"], ref_key)
    after = merge.rows.with_columns(ref=refs.gather(merge.people.rows["person"])).drop("row")
    old, _ = variants_of(merge.before, terms.max_variants)
    variants, crowded = variants_of(after, terms.max_variants)
    both = ["ref", "filter"]
    differing = pl.concat([variants.join(old, on=both, how="anti"), old.join(variants, on=both, how="anti")])["ref"]
    notes = list(notes_on_people(as_read, crowded if terms.max_variants == 1 else 0))
    if kept := records.filter(among("id", refused["id"]), ~among("id", merge.new["id"]))["id"].n_unique():
        notes.append(Note(f"IDs whose row is set aside in this file, and stays as it was sent before: {kept:,}."))
    revised, variants = pl.concat([merge.untouched, after]), variants.filter(among("ref", differing))
    if terms.gold:
        retagged = revised.filter(among("ref", _retagged(records, revised)), ~among("ref", differing))
        variants = pl.concat([variants, variants_of(retagged, terms.max_variants)[0]]).sort("ref", maintain_order=True)

    elsewhere, absent_before = absent.filter("held")["ref"], absent
    absent = absent_after(absent, seen, merge.claims, merge.before, after, ref_key)
    absent = absent.with_columns(held=False) if replace else absent
    known = seen.known.filter("held").select("ref").unique().sort("ref")
    is_gone = ~among("ref", pl.concat([revised["ref"], absent.filter("held")["ref"]]))
    leaving, is_regrouped = known.filter(is_gone), among("ref", claims.filter("by_id")["ref"])
    regrouped = leaving.filter(is_regrouped)["ref"]
    found = seen.also_withdrawn.unique().to_frame().filter(is_gone, ~is_regrouped)["ref"]
    is_withdrawn = among("ref", found)
    dropped = leaving.filter(~is_withdrawn)["ref"]

    # Whoever the owner has called the same as a withdrawn person is withdrawn first, and the file is then judged again.
    if len(going := with_the_same(found, corrections)) > len(found):
        is_going = among("ref", going)
        kept_out = recording(absent_before, records.filter(is_going), ref_key, withdrawn=True)
        tables = records.filter(~is_going), marking(kept_out, going, withdrawn=True)
        as_asked = partial(revise, replace=replace, ids_are_people=ids_are_people, sent_before=sent_before)
        again = as_asked(*tables, encoded, ref_key, terms, corrections=corrections)
        cause = "People who go too, since you have called them the same as one who turns out to have withdrawn"
        return dataclasses.replace(
            again,
            withdrawals=pl.concat([again.withdrawals, known.filter(is_going)["ref"]]).sort(),
            notes=[*again.notes, Caution(f"{cause}: {len(going) - len(found):,}.", code="same-go-too")],
        )

    # Those whom only another copy of the home has sent are sent again, but need not have changed.
    altered = after.filter(merge.rows["row"].is_in(seen.changed["row"].implode()))["ref"]
    sent = variants.select("ref").unique().filter(~among("ref", elsewhere) | among("ref", altered))
    renamed = after.filter(among("id", merge.before["id"]), ~is_pair_in(merge.before, "id", "ref"))["ref"]
    corrected = known.filter(among("ref", sent["ref"]) | among("ref", renamed)).height
    unchanged = known.height - leaving.height - corrected
    newcomers = sent.filter(~among("ref", known["ref"])).height
    plan = Plan(newcomers, corrected, len(dropped) - len(regrouped), unchanged, left_out.height)
    moved = claims.filter("by_id").select("id", "ref").join(after.select("id", now="ref").drop_nulls(), on="id")
    moved = moved.filter(pl.col("ref") != pl.col("now"), is_pair_in(records, "id", "ref"))
    stops = tuple(stops_of(plan, seen, encoded, records, revised, sent_before=sent_before))
    return Revision(
        records=revised,
        absent=marking(absent, leaving.filter(is_withdrawn)["ref"], withdrawn=True),
        variants=variants,
        withdrawals=leaving["ref"],
        dropped=dropped,
        regrouped=regrouped,
        corrections=handed_on(following(corrections, moved, revised, ref_key), records, revised, ref_key),
        set_aside=set_aside.sort("row"),
        left_out=left_out.height,
        notes=[*notes, *_on_losses(seen, regrouped, stops)],
        plan=dataclasses.replace(plan, stops=stops),
    )


def _on_losses(seen: Recognition, regrouped: pl.Series, stops: tuple[Note, ...]) -> Iterator[Note]:
    if len(others := seen.ids.others) and not stops:
        cause = f"Rows with a known ID that are taken as other people, and get other person keys: {listed(others)}."
        yield Caution(cause, code="taken-as-others", rows=others.to_list())
    if len(left_out := seen.left_out["row"].unique().sort()):
        cause = f"Rows left out, because their people were withdrawn: {listed(left_out)}."
        yield Note(cause, code="left-out", rows=left_out.to_list())
    if len(reusing := seen.reusing):
        cause = f"Rows that are kept, as somebody else's under a withdrawn ID or person value: {listed(reusing)}."
        yield Caution(cause, code="withdrawn-ids-reused", rows=reusing.to_list())
    if len(regrouped):
        cause = f"People whose rows this file groups anew, so that their person keys may change: {len(regrouped):,}."
        yield Note(cause, code="regrouped")


def _retagged(before: pl.DataFrame, after: pl.DataFrame) -> pl.Series:
    """The refs whose gold number is new, corrected or now shared. Nobody's counts as new because another has left."""
    old, new = (tags_by_person(rows, "ref") for rows in (before.filter(among("ref", after["ref"])), after))
    both = old.join(new, on="ref", how="full", coalesce=True)
    return both.filter(pl.col("gold").ne_missing(pl.col("gold_right")))["ref"]


@dataclass(frozen=True, repr=False)
class _Merge:
    """The records that a file leaves `untouched`, and the others `before` it and with it (`rows`, `new` first).

    `claims` are those of all the `rows`, and `apart` has the rows whose person value has become two people's.
    """

    untouched: pl.DataFrame
    before: pl.DataFrame
    new: pl.DataFrame
    rows: pl.DataFrame
    people: People
    claims: pl.DataFrame
    apart: pl.Series

    @property
    def new_reasons(self) -> pl.Series:
        return self.people.rows["reason"].head(self.new.height).cast(pl.String)

    @property
    def people_of_file(self) -> People:
        separated = self.new.filter(among("row", pl.concat([self.people.separated, self.apart])))["row"]
        return People(self.people.rows.head(self.new.height), self.people.labels, separated)


def _merge(
    records: pl.DataFrame,
    claims: pl.DataFrame,
    new: pl.DataFrame,
    refused: pl.DataFrame,
    *,
    left_out: pl.Series,
    different: pl.DataFrame,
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
    claims = claims.filter(among("row", new["row"]))
    if ids_are_people and not replace:
        staying = pl.concat([staying, _former_rows(before.filter(is_corrected), new, claims)])
    last_row = new["row"][-1] if new.height else 0
    rows = pl.concat([new, staying.with_row_index("row", last_row + 1)])
    claims = pl.concat([claims, own_claims(rows.slice(new.height))])
    values = kept_apart(rows, claims, different)
    try:
        people = group_rows(as_screened(rows.with_columns(values)), is_part=not (replace or records.is_empty()))
    except InputError as error:
        if error.code != "not-a-person-column" or staying.is_empty():
            raise
        raise InputError(
            "Many of this file's person values were sent before, for people who are plainly different. "
            "They would get each other's person keys. Export the file with the same person values as the earlier ones.",
            code="person-values-differ",
        ) from None
    return _Merge(untouched, before, new, rows, people, claims, rows.filter(values != rows["person"])["row"])


def _former_rows(earlier: pl.DataFrame, new: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    """The earlier rows that the file does not repeat, but for those of an ID that it gives to somebody else."""
    same = ["id", "filter", "nth"]
    earlier, new = (
        rows.with_columns(nth=pl.struct("id", "filter").rank("ordinal") - pl.struct("id", "filter").rank("min"))
        for rows in (earlier, new)
    )
    former = earlier.join(new, on=same, how="anti", nulls_equal=True).drop("nth")
    strongest = claims.filter(pl.col("strength") == pl.col("strength").max().over("id"))
    is_believed = is_pair_in(strongest, "id", "ref") | pl.col("ref").is_null()
    return former.filter(is_believed, among("id", new["id"]))
