"""Holding each row of an export against what was linked under its ID, so that nobody gets another person's data."""

import math
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from data_owner.columns.headers import Attribute
from data_owner.encoding.files import RowTally
from data_owner.exports.columns import Selection
from data_owner.exports.linked import Linked
from data_owner.messages.errors import Caution, Note, StoppedError
from data_owner.people.judgement import judge_sketches
from data_owner.people.sketches import SKETCHES, sketch
from data_owner.project.traces import Item, joined, unpacked
from protocol.schema import Kind

_MANY_FIELDS = 3  # a row that agrees in none of so many is nobody's correction
# A row with fewer can only raise a doubt. These shares of the people may differ in an item for innocent reasons.
_MAY_DIFFER = {Attribute.SURNAME: 0.25, Attribute.ADDRESS: 0.5, Attribute.POSTCODE: 0.5, Attribute.PHONE: 0.5}
_MAY_DIFFER_OTHERWISE = 0.1
_SLIPS = 4  # so many doubts never stop a file, however short it is
# So many people in a row may all be doubtful by chance. It takes more where a household that has moved stands together.
_STRETCH, _STRETCH_OF_HOUSEHOLDS, _CHANCE_OF_A_STRETCH = 8, 32, 1e-6
_MOST_HOLDERS = 200  # of a value that can point to another person
_FEW = 0.05  # of the rows. Where more are somebody else's, so are some of those that look right

_AGREES_IN_NOTHING = (pl.col("agreeing") == 0) & ~pl.col("alike")


class Verdict(NamedTuple):
    """Whether each row of the file may be exported, and what the owner should be told."""

    is_own: pl.Series
    notes: list[str]


def hold_against(linked: Linked, selection: Selection, who: pl.Series, *, leave_out: bool) -> Verdict:
    """Stop if rows are somebody else's. `who` is the person of each row's ID, or null for a row that is not exported.

    If such rows are few and `leave_out` is set, they are left out, and so are all that nothing shows to be right.
    """
    cells, rows = _compared(linked, selection, who)
    checked = rows.filter(pl.col("compared") > 0)
    notes = _on_unchecked(rows.height - checked.height, rows.height)
    # A number may have been shifted together with the ID, so the other items are also judged without the numbers.
    for some in (cells, cells.filter(~pl.col("is_number"))):
        doubts = _by_row(some).join(rows.select("row", "who", "alike", "non_match"), on="row").sort("row")
        doubts = doubts.with_columns(doubtful=_AGREES_IN_NOTHING | pl.col("non_match"))
        if _are_many(doubts.unique("who", keep="first", maintain_order=True)):
            raise _misplaced(linked, some, doubts.filter("doubtful"), checked.height)
    is_anothers = pl.col("row").is_in(_of_others(linked, cells, checked).implode())
    is_other = pl.col("non_match") | is_anothers | (pl.col("compared") >= _MANY_FIELDS) & _AGREES_IN_NOTHING
    others, unconfirmed = checked.filter(is_other), checked.filter(is_other | (pl.col("agreeing") == 0))
    if others.height > max(_FEW * checked.height, _SLIPS):
        raise _misplaced(linked, cells, others, checked.height)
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


def _compared(linked: Linked, selection: Selection, who: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cells of `_exactly`, and each row that has a person, as `_by_row` and `_by_sketches` describe it."""
    tracer, values = linked.tracer, selection.values
    # The ID is what the person was looked up by, so it shows nothing if it is the person value too.
    person = selection.rows.select(pl.when(pl.col("person") != pl.col("id")).then("person")).to_series()
    values = values.drop(selection.fields_of_ids)
    own = [tracer.of_cells(tracer.person, Kind.CODE, person)]
    if values.width:
        own.append(tracer.of_values(values))
        for field in values.columns if len(linked.encoded_people) else ():
            linked.learn(field, linked.confirm(field, pl.DataFrame([who, values[field].alias("value")])))
    rows = pl.DataFrame([selection.rows["row"], who, joined(*own)])
    blank = pl.Series(dtype=pl.String).clear(rows.height)
    padded = pl.DataFrame(values.get_column(name, default=blank).alias(name) for name in linked.schema.fields)
    rows = rows.hstack(sketch(padded, linked.schema)).with_columns(number=pl.lit(0, pl.UInt64)).drop_nulls("who")
    cells = _exactly(linked, unpacked(rows.select("row", "who", "traces")))
    return cells, (
        rows.select("row", "who")
        .join(_by_row(cells), on="row", how="left", maintain_order="left")
        .join(_by_sketches(linked, rows), on="row", how="left", maintain_order="left")
        .with_columns(pl.col("compared", "agreeing").fill_null(0), pl.col(pl.Boolean).fill_null(False))
    )


def _exactly(linked: Linked, traces: pl.DataFrame) -> pl.DataFrame:
    """Each `row` and `item` that both the file and the home have, with its whole `hash` and whether it `agrees`."""
    items, known = linked.tracer.items, linked.traces

    def is_item(test: Callable[[Item], bool]) -> pl.Expr:
        return pl.col("item").is_in([at for at, item in enumerate(items) if test(item)])

    is_category = is_item(lambda item: item.kind is Kind.CATEGORY)
    # Half of a street's name proves nothing, but one word of a name does, in whichever name field it was.
    is_name = is_item(lambda item: item.kind is Kind.NAME) & (pl.col("item") < linked.tracer.whole_name)
    agrees = pl.concat(
        [
            traces.filter(is_category).join(known, on=["who", "item", "hash"], how="semi"),
            traces.filter(~is_category, pl.col("whole") | is_name).join(known, on=["who", "hash"], how="semi"),
        ]
    )
    traces = traces.filter("whole")
    is_encoded = pl.col("who").is_in(linked.encoded_people.implode()) & (pl.col("item") < linked.tracer.whole_name)
    cells = pl.concat([traces.join(known, on=["who", "item"], how="semi"), traces.filter(is_encoded)])
    # Postcodes or sexes of which hardly any is anybody's have been cut short or recoded, and not shifted.
    may_be_recoded = (is_category | is_item(lambda item: item.attribute is Attribute.POSTCODE)) & ~is_encoded
    is_known = pl.col("hash").is_in(known["hash"].implode())
    cells = cells.filter(~may_be_recoded | (is_known.mean().over("item") > _FEW))
    is_number = is_item(lambda item: item.kind is Kind.CODE and item.attribute is Attribute.OTHER)
    if not cells.filter(~is_category, ~is_number).is_empty():  # a category counts only where there is nothing better
        cells = cells.filter(~is_category)
    may_differ = {at: _MAY_DIFFER.get(item.attribute, _MAY_DIFFER_OTHERWISE) for at, item in enumerate(items)}
    return (
        cells.unique(["row", "item"])
        .join(agrees.select("row", "item", agrees=True).unique(), on=["row", "item"], how="left")
        .with_columns(
            pl.col("agrees").fill_null(False),
            is_number=is_number,
            is_category=is_category,
            may_differ=pl.col("item").replace_strict(may_differ, return_dtype=pl.Float64),
        )
    )


def _by_row(cells: pl.DataFrame) -> pl.DataFrame:
    """How many items were `compared` and are `agreeing`. `may_differ` is that of the steadiest of them."""
    cells = cells.filter(~pl.col("is_category") | pl.col("is_category").all())
    return cells.group_by("row").agg(pl.col("may_differ").min(), compared=pl.len(), agreeing=pl.col("agrees").sum())


def _of_others(linked: Linked, cells: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """The rows that agree with their own person in nothing, and with another in a number or in two items.

    One of the two must be more than a household's, or whoever marries and moves would be taken for their spouse.
    """
    cells = cells.filter(~pl.col("is_category")).join(rows.filter(_AGREES_IN_NOTHING), on="row", how="semi")
    holders = linked.traces.filter("whole").join(cells, on=["item", "hash"], how="semi")
    holders = holders.filter(pl.len().over("item", "hash") <= _MOST_HOLDERS).select("item", "hash", other="who")
    is_personal = pl.col("may_differ").min() == _MAY_DIFFER_OTHERWISE
    shared = cells.join(holders, on=["item", "hash"]).group_by("row", "other")
    return shared.agg(points=pl.col("is_number").any() | (pl.len() > 1) & is_personal).filter("points")["row"]


def _by_sketches(linked: Linked, rows: pl.DataFrame) -> pl.DataFrame:
    """Twins are alike, so a row is also a non-match if it differs somewhere and is exactly another person's."""
    theirs = linked.rows.select("who", theirs=pl.struct(SKETCHES)).unique()
    pairs = rows.select("who", *SKETCHES).unique().join(theirs, on="who")
    sketches = pairs["theirs"].struct.unnest()
    found = judge_sketches(pairs, sketches)
    pairs = pairs.with_columns(alike=found.alike, non_match=found.plainly_different, differs=found.one_differs)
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
    share = count / people.height
    is_household = people["may_differ"].sum() > 2 * _MAY_DIFFER_OTHERWISE * people.height
    for length in {_STRETCH_OF_HOUSEHOLDS, _STRETCH_OF_HOUSEHOLDS if is_household else _STRETCH}:
        most = max(people["doubtful"].cast(pl.Int32).rolling_sum(length, min_samples=1))
        # A bound on the chance that any stretch has so many, if the doubts were spread at random.
        if 2 * most > length and people.height * math.comb(length, most) * share**most < _CHANCE_OF_A_STRETCH:
            return True
    return False


def _misplaced(linked: Linked, cells: pl.DataFrame, wrong: pl.DataFrame, checked: int) -> StoppedError:
    differing = cells.filter(~pl.col("agrees")).join(wrong, on="row", how="semi")["item"].value_counts(sort=True)
    labels = [linked.tracer.items[at].label for at in differing["item"]]
    return StoppedError(
        f"Of the {checked:,} rows that could be checked, {wrong.height:,} do not agree with what was linked under "
        f"their IDs, in {', '.join(labels)} ({_listed(wrong)}). Their data would be put on other people, so nothing "
        "was exported. The IDs may have been shifted, sorted apart from their rows, or numbered afresh.",
        code="ids-misplaced",
        field=next((label for label in labels if label in linked.schema.fields), "FIELD"),
    )


def _on_unchecked(unchecked: int, rows: int) -> list[str]:
    if not unchecked:
        return []
    if unchecked < rows:
        cause = f"Rows with nothing that could be checked against what was linked under their ID: {unchecked:,}."
        return [Note(cause, code="some-unchecked")]
    cause = (
        "The file has no linkage columns that can be held against your home, so it could not be checked that each row "
        "belongs to the person who was linked under its ID."
    )
    return [Caution(cause, code="rows-unchecked")]


def _listed(rows: pl.DataFrame) -> RowTally:
    tally = RowTally()
    tally.add(rows["row"])
    return tally
