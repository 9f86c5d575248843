"""Holding each row of an export against what was linked under its ID, so that nobody gets another person's data."""

import math
from typing import NamedTuple

import polars as pl

from data_owner.columns.headers import Attribute
from data_owner.encoding.files import RowTally
from data_owner.export.columns import Selection
from data_owner.export.linked import Linked
from data_owner.messages.errors import Caution, Note, StoppedError
from data_owner.people.sketches import SKETCHES, compare, differ_in_any, sketch
from data_owner.project.traces import joined, unpacked
from protocol.schema import Kind

_MANY_FIELDS = 3  # a row that agrees in none of so many is nobody's correction
# A row with fewer can only raise a doubt. These shares of the people may differ in an item for innocent reasons.
_MAY_DIFFER = {Attribute.SURNAME: 0.25, Attribute.ADDRESS: 0.5, Attribute.POSTCODE: 0.5, Attribute.PHONE: 0.5}
_MAY_DIFFER_OTHERWISE = 0.1
_SLIPS = 4  # so many doubts never stop a file, however short it is
_STRETCH, _CHANCE_OF_A_STRETCH = 32, 1e-6  # people in a row, who are more than a household or two that have moved
_FEW = 0.05  # of the rows. Where more are somebody else's, so are some of those that look right


class Verdict(NamedTuple):
    """Whether each row of the file may be exported, and what the owner should be told."""

    is_own: pl.Series
    notes: list[str]


def hold_against(linked: Linked, selection: Selection, who: pl.Series, *, leave_out: bool) -> Verdict:
    """Stop if rows are somebody else's. `who` is the person of each row's ID, or null for a row that is not exported.

    If such rows are few and `leave_out` is set, they are left out, and so are all that nothing shows to be right.
    """
    rows = _compared(linked, selection, who)
    checked = rows.filter(pl.col("compared") > 0)
    notes = _on_unchecked(rows.height - checked.height, rows.height, selection)
    is_other = pl.col("non_match") | (pl.col("compared") >= _MANY_FIELDS) & (pl.col("agreeing") == 0) & ~pl.col("alike")
    others, unconfirmed = checked.filter(is_other), checked.filter(is_other | (pl.col("agreeing") == 0))
    doubts = checked.select(
        "row", "who", "may_differ", doubtful=(pl.col("agreeing") == 0) & ~pl.col("alike") | is_other
    )
    if others.height > max(_FEW * checked.height, _SLIPS) or _are_many(doubts.unique("who", maintain_order=True)):
        raise StoppedError(
            f"Of the {checked.height:,} rows that could be checked, {doubts['doubtful'].sum():,} do not agree with "
            f"what was linked under their IDs ({_listed(doubts.filter('doubtful'))}). Their data would be put on other "
            "people, so nothing was exported. The IDs may have been shifted, sorted apart from their rows, or "
            "numbered afresh.",
            code="ids-misplaced",
        )
    if others.is_empty():
        return Verdict(who.is_not_null(), notes)
    if not leave_out:
        raise StoppedError(
            f"Rows that are somebody other than the person who was linked under their ID: {others.height:,} "
            f"({_listed(others)}). Their data would be put on that person, so nothing was exported.",
            code="rows-of-others",
        )
    cause = f"Rows left out, because they may be somebody else's: {unconfirmed.height:,} ({_listed(unconfirmed)})."
    is_own = who.is_not_null() & ~selection.rows["row"].is_in(unconfirmed["row"].implode())
    return Verdict(is_own, [*notes, Caution(cause, code="others-left-out")])


def _compared(linked: Linked, selection: Selection, who: pl.Series) -> pl.DataFrame:
    """For each row that has a person: how many items were `compared` with that person's, and how many are `agreeing`.

    `may_differ` is that of the steadiest of them. `alike` and `non_match` allow for typing errors.
    """
    tracer, values = linked.tracer, selection.values
    own = [tracer.of_cells(tracer.person, Kind.CODE, selection.rows["person"])]
    if values.width:
        own.append(tracer.of_values(values))
        for field in values.columns if len(linked.encoded_people) else ():
            linked.learn(field, linked.confirm(field, pl.DataFrame([who, values[field].alias("value")])))
    rows = pl.DataFrame([selection.rows["row"], who, joined(*own)])
    blanks = {name: pl.lit(None, pl.String) for name in linked.schema.fields if name not in values.columns}
    padded = values.with_columns(**blanks) if values.width else rows.select(**blanks).clear(rows.height)
    rows = rows.hstack(sketch(padded, linked.schema)).drop_nulls("who")
    return (
        rows.select("row", "who")
        .join(
            _exact(linked, unpacked(rows.select("row", "who", "traces"))), on="row", how="left", maintain_order="left"
        )
        .join(_by_sketches(linked, rows), on="row", how="left", maintain_order="left")
        .with_columns(pl.col("compared", "agreeing").fill_null(0), pl.col(pl.Boolean).fill_null(False))
    )


def _exact(linked: Linked, traces: pl.DataFrame) -> pl.DataFrame:
    items, known = linked.tracer.items, linked.traces
    categories = [at for at, item in enumerate(items) if item.kind is Kind.CATEGORY]
    may_differ = {at: _MAY_DIFFER.get(item.attribute, _MAY_DIFFER_OTHERWISE) for at, item in enumerate(items)}
    # Half of a street's name proves nothing, but one word of a name does, in whichever name field it was.
    names = [at for at, item in enumerate(items[: linked.tracer.whole_name]) if item.kind is Kind.NAME]
    traces = traces.filter(pl.col("whole") | pl.col("item").is_in(names))
    is_category = pl.col("item").is_in(categories)
    agrees = pl.concat(
        [
            traces.filter(is_category).join(known, on=["who", "item", "hash"], how="semi"),
            traces.filter(~is_category).join(known, on=["who", "hash"], how="semi"),
        ]
    )
    is_encoded = pl.col("who").is_in(linked.encoded_people.implode()) & (pl.col("item") < linked.tracer.whole_name)
    cells = pl.concat([traces.join(known, on=["who", "item"], how="semi"), traces.filter(is_encoded)])
    # A category counts only in a file that has nothing better, and only in a coding that the linked files had.
    if cells.filter(~is_category).is_empty():
        cells = cells.join(known, on=["item", "hash"], how="semi")
    else:
        cells = cells.filter(~is_category)
    cells = cells.select("row", "item").unique()
    cells = cells.join(agrees.select("row", "item", agrees=True).unique(), on=["row", "item"], how="left")
    return cells.group_by("row").agg(
        compared=pl.len(), agreeing=pl.col("agrees").sum(), may_differ=pl.col("item").replace_strict(may_differ).min()
    )


def _by_sketches(linked: Linked, rows: pl.DataFrame) -> pl.DataFrame:
    """Twins are alike, so a row is also a non-match if it differs somewhere and is exactly another person's."""
    theirs = linked.rows.select("who", theirs=pl.struct(SKETCHES)).unique()
    pairs = rows.select("who", *SKETCHES).unique().join(theirs, on="who")
    sketches = pairs["theirs"].struct.unnest()
    alike, non_match = compare(pairs, sketches)
    pairs = pairs.with_columns(alike=alike, non_match=non_match, differs=differ_in_any(pairs, sketches))
    forms = pairs.group_by("who", *SKETCHES).agg(pl.col("alike").any(), pl.col("non_match", "differs").all())
    telling = ["given", "surname", "birth"]
    whole = linked.rows.select(*telling, taken=True).filter(pl.all_horizontal(pl.col(telling) > 0)).unique()
    as_linked = linked.rows.select("who", *telling, own=True).unique()
    forms = forms.join(whole, on=telling, how="left").join(as_linked, on=["who", *telling], how="left")
    is_anothers = pl.col("differs") & pl.col("taken").is_not_null() & pl.col("own").is_null()
    return rows.join(forms, on=["who", *SKETCHES]).select("row", "alike", non_match=pl.col("non_match") | is_anothers)


def _are_many(people: pl.DataFrame) -> bool:
    """Whether more people are `doubtful` than corrections explain, in the whole file or in one stretch of it."""
    if (count := int(people["doubtful"].sum())) <= _SLIPS:
        return False
    if count > people["may_differ"].sum():
        return True
    share, most = count / people.height, max(people["doubtful"].cast(pl.Int32).rolling_sum(_STRETCH, min_samples=1))
    # A bound on the chance that any stretch has so many, if the doubts were spread at random.
    return bool(2 * most > _STRETCH and people.height * math.comb(_STRETCH, most) * share**most < _CHANCE_OF_A_STRETCH)


def _on_unchecked(unchecked: int, rows: int, selection: Selection) -> list[str]:
    if not unchecked:
        return []
    if unchecked < rows:
        cause = f"Rows with nothing that could be checked against what was linked under their ID: {unchecked:,}."
        return [Note(cause, code="some-unchecked")]
    lack = "Your home does not have what was linked" if selection.values.width else "The file has no linkage columns"
    return [
        Caution(
            f"{lack}, so it could not be checked that each row belongs to the person who was linked under its ID.",
            code="rows-unchecked",
        )
    ]


def _listed(rows: pl.DataFrame) -> RowTally:
    tally = RowTally()
    tally.add(rows["row"])
    return tally
