"""A ref follows its person: which earlier person each row of a file is, and so who gets which ref, and who stays out.

A key belongs to a ref. So a known ID with somebody else's record never keeps its ref, and a person keeps theirs under
any ID. A ref that has ever been used goes to nobody else.
"""

from typing import NamedTuple

import polars as pl

from data_owner.people.grouping import is_placeholder
from data_owner.people.sketches import SKETCHES
from data_owner.project.likeness import EVIDENCE, Likeness, compare
from data_owner.project.pseudonyms import make_refs
from data_owner.project.study_tables import ENTRIES, HELD, among, entries_of, is_pair_in, recording, with_evidence

_LIKENESS = pl.col("likeness")
_IS_NAMED = pl.col("by_id") | pl.col("by_value")
_IS_SURE = _LIKENESS >= Likeness.SURE
# Rows are compared only if they share one of these. Nearly all that are sure share one of the last four.
_BLOCKS = (["hash"], ["value"], ["digest"], ["given", "birth"], ["number", "birth"], ["number", "given"])
_MOST_IN_BLOCK = 32
_STRONGEST = 4  # of claims
SLIPS, _DISORDER = 4, 0.2  # more than so many, and than this share of the changed IDs, are no corrections
_APART = "\x1f"  # between a person value and a ref. No tidied cell has it


class Tally(NamedTuple):
    """Of the known IDs, or person values, that come with another record: all, somebody else's, and a stranger's."""

    changed: pl.Series
    others: pl.Series
    strangers: pl.Series

    @property
    def are_in_disorder(self) -> bool:
        """Whether too many are somebody else's to be slips. Each series has the first row of each."""
        return len(self.others) > max(SLIPS, _DISORDER * len(self.changed))


class Recognition:
    """A file's rows, held against everybody whom the home has known.

    `marks` has each row's `row`, `id`, `person` and entry. `pairs` has a line for each `row` and earlier entry that
    may be its person: that entry's `ref` and state, the `likeness`, and whether they match `by_id` and `by_value`.
    """

    def __init__(self, rows: pl.DataFrame, records: pl.DataFrame, absent: pl.DataFrame, ref_key: bytes) -> None:
        if records.is_empty() and absent.is_empty():
            rows = rows.clear()
        self.marks = rows.select("row", "id", "person").hstack(entries_of(rows, ref_key)["hash", "value", *EVIDENCE])
        # Only an ID or a value that the file has too needs its hash, and the file's are made already.
        held = with_evidence(records.drop_nulls("ref")).with_columns(**HELD)
        for text, hashed in (("id", "hash"), ("person", "value")):
            held = held.join(self.marks.select(text, hashed).unique(text), on=text, how="left")
        # Withdrawing an ID that only an undone file had keeps out whoever really has it, and not that file's record.
        is_void = pl.col("undone") & pl.col("withdrawn")
        absent = absent.with_columns(pl.when(~is_void).then(pl.col(EVIDENCE.names())))
        self.known = pl.concat([held.select(list(ENTRIES)), absent.with_columns(pl.col(SKETCHES).fill_null(0))])

        same = ["hash", "value", "digest"]
        repeats = self.marks.join(self.known.filter("held").drop_nulls("hash"), on=same, nulls_equal=True)
        repeats = repeats.select("row", "id", "ref", "withdrawn", "held", by_id=True, by_value=True)
        self.changed = self.marks.filter(~among("row", repeats["row"]))
        self.pairs = pl.concat(
            [repeats.with_columns(likeness=pl.lit(Likeness.EQUAL, pl.Int8)), _pairs(self.changed, self.known)]
        )
        self.ids, self.values = self._tally("id", "by_id"), self._tally("person", "by_value")
        self.learnt = ENTRIES.to_frame()
        self.left_out = self._left_out()

    @property
    def reusing(self) -> pl.Series:
        """The rows of new people that have a withdrawn person's ID or person value."""
        named = self.pairs.filter(_IS_NAMED, ~among("row", self.left_out["row"]))
        known = named.filter(~pl.col("withdrawn"), _LIKENESS >= Likeness.POSSIBLE)
        return named.filter("withdrawn", ~among("row", known["row"]))["row"].unique().sort()

    @property
    def also_withdrawn(self) -> pl.Series:
        """The refs of present or dropped people whose own rows turn out to be a withdrawn person's."""
        rows = self.left_out.filter(_IS_SURE)["row"]
        return self.pairs.filter("by_id", ~pl.col("withdrawn"), _IS_SURE, among("row", rows))["ref"]

    def _tally(self, column: str, by: str) -> Tally:
        """An ID or a value is judged by whoever has it now or, if nobody has, by those who had it."""
        pairs = self.pairs.filter(by, among("row", self.changed["row"]))
        pairs = pairs.join(self.changed.select("row", name=column), on="row")
        pairs = pairs.filter(pl.col("held") == pl.col("held").any().over("name"))
        rows = pairs.group_by("name", "row").agg(_LIKENESS.max()).sort("likeness", "row").unique("name", keep="first")
        rows = rows.sort("row")
        others = rows.filter(_LIKENESS <= Likeness.OTHER)
        return Tally(rows["row"], others["row"], others.filter(_LIKENESS == Likeness.STRANGER)["row"])

    def _left_out(self) -> pl.DataFrame:
        """The pairs of the rows that are withdrawn people's. What else those rows are known by is `learnt`."""
        out = self._unexplained(self.pairs.filter("withdrawn"))
        # A withdrawn ID under a new person value brings that value's other rows with it.
        if not (learnt := self._new_names(out)).is_empty():
            out = pl.concat([out, self._unexplained(_pairs(self.changed, learnt))])
            self.learnt = self._new_names(out)
        return out

    def _unexplained(self, withdrawn: pl.DataFrame) -> pl.DataFrame:
        """A row stays if somebody with its ID or value accounts for it better, or as well and is meant to be here."""
        withdrawn = withdrawn.filter(_IS_SURE | _IS_NAMED & (_LIKENESS >= Likeness.POSSIBLE))
        others = self.pairs.filter(~pl.col("withdrawn"), _IS_NAMED)
        ours, theirs = (pl.col(name).clip(upper_bound=Likeness.SURE) for name in ("likeness", "likeness_right"))
        explained = withdrawn.join(others, on="row").filter(
            pl.col("by_id_right") >= pl.col("by_id"),
            pl.col("by_value_right") >= pl.col("by_value"),
            (theirs > ours)
            | (theirs == ours) & (pl.col("held_right") | among("ref_right", self.known.filter("readmitted")["ref"])),
        )
        return withdrawn.join(explained, on=["row", "ref", "by_id", "by_value", "likeness"], how="anti")

    def _new_names(self, out: pl.DataFrame) -> pl.DataFrame:
        """Entries for these rows' IDs and values, with what was known of the person and nothing of the row's record."""
        withdrawn = self.known.filter("withdrawn")
        names = out.join(self.marks, on="row").select("hash", "value", "ref").unique(maintain_order=True)
        names = names.join(withdrawn, on=["hash", "value", "ref"], how="anti", nulls_equal=True)
        held = self.known.filter("held")
        names = names.with_columns(pl.when(~among(name, held[name])).then(name) for name in ("hash", "value"))
        people = withdrawn.drop("hash", "value").sort("digest", nulls_last=True).unique("ref", keep="first")
        return names.join(people, on="ref").select(list(ENTRIES))

    @property
    def claims(self) -> pl.DataFrame:
        """The pairs by which a row may take a ref, each with its `strength`.

        The owner's word and the record together come first. A record that is certainly another present person's
        outweighs an ID that is only possible, or twins whose IDs were swapped would swap keys.
        """
        is_in_doubt = self.ids.are_in_disorder or self.values.are_in_disorder
        is_certain = _LIKENESS >= Likeness.CERTAIN
        is_believed = _IS_NAMED & ((Likeness.LIKELY if is_in_doubt else Likeness.POSSIBLE) <= _LIKENESS)
        pairs = self.pairs.filter(~pl.col("withdrawn"), ~among("row", self.left_out["row"]), is_certain | is_believed)
        strength = pl.when(_IS_SURE & _IS_NAMED).then(_STRONGEST).otherwise(2 * pl.col("held") + _IS_SURE)
        return pairs.with_columns(strength=strength.cast(pl.Int8))


def _pairs(marks: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Each row with the entries that share a block with it. Of a crowded block, the withdrawn and the held count."""
    ours, theirs = (frame.with_columns(pl.col("given", "birth", "number").replace(0, None)) for frame in (marks, known))
    theirs, found = theirs.with_row_index("at"), []
    for block in _BLOCKS:
        some = theirs.join(ours, on=block, how="semi").sort("withdrawn", "held", "at", descending=True)
        some = some.unique(list({*block, "ref", "digest"}), keep="first", maintain_order=True)
        some = some.filter(pl.int_range(pl.len()).over(block) < _MOST_IN_BLOCK)
        found.append(ours.with_row_index("place").join(some.select(*block, "at"), on=block).select("place", "at"))
    places = pl.concat(found).unique()
    rows, entries = marks[places["place"]], known[places["at"]]
    pairs = pl.DataFrame(
        [
            *rows.select("row", "id"),
            *entries.select("ref", "withdrawn", "held"),
            (rows["hash"] == entries["hash"]).fill_null(False).alias("by_id"),
            (rows["value"] == entries["value"]).fill_null(False).alias("by_value"),
            compare(rows, entries),
        ]
    )
    # An undone file is not the owner's word for whose an ID is.
    return pairs.filter(~entries["undone"] | pl.col("withdrawn") | (_LIKENESS >= Likeness.LIKELY))


def own_claims(rows: pl.DataFrame) -> pl.DataFrame:
    """The claims of earlier rows, which a file does not mention, to the refs that they have."""
    state = {"withdrawn": False, "held": True, "by_id": True, "by_value": True}
    ranks = {"likeness": pl.lit(Likeness.EQUAL, pl.Int8), "strength": pl.lit(_STRONGEST, pl.Int8)}
    return rows.drop_nulls("ref").select("row", "id", "ref", **state, **ranks)


def kept_apart(rows: pl.DataFrame, claims: pl.DataFrame, different: pl.DataFrame) -> pl.Series:
    """The person value to group each row by. Different people who were given one value go on as they were before.

    `claims` has those of all the rows, the earlier ones included. The owner has called the `ref` and the `other_ref` of
    each of the `different` two people.
    """
    if not rows["person"].count() or claims.is_empty():
        return rows["person"]
    best = claims.sort("strength", "by_id", "held", "by_value", "ref", descending=True).unique("id", keep="first")
    rows = rows.drop("ref").join(best.select("id", "ref"), on="id", how="left", maintain_order="left")
    mixed = rows.filter(~is_placeholder(rows["person"]), pl.col("ref").n_unique().over("person") > 1)
    forms = with_evidence(mixed.drop_nulls("filter")).with_columns(rows=pl.col("ref").count().over("person", "ref"))
    forms = forms.sort("rows", "ref", descending=True).unique(["person", "ref", "digest"], maintain_order=True)
    is_main = pl.col("ref").eq_missing(pl.col("ref").first().over("person"))
    main = forms.filter(is_main).group_by("person").head(_MOST_IN_BLOCK).select("person", main=pl.struct(*EVIDENCE))
    pairs = forms.filter(~is_main).join(main, on="person")
    pairs = pairs.select("person", "ref", compare(pairs, pairs["main"].struct.unnest()))
    shared = pairs.filter(_LIKENESS.max().over("person", "ref") <= Likeness.OTHER)["person"]
    values = mixed.select("person", "ref").unique()
    told = different.join(values, on="ref").join(values, left_on=["other_ref", "person"], right_on=["ref", "person"])
    shared = pl.concat([shared, told["person"]])
    own = pl.concat_str("person", pl.col("ref").bin.encode("hex").fill_null(""), separator=_APART)
    return rows.select(pl.when(among("person", shared)).then(own).otherwise("person").alias("person")).to_series()


def assign(labels: pl.Series, claims: pl.DataFrame, used: pl.Series, ref_key: bytes) -> pl.Series:
    """The ref of each person: the free one that their rows claim most strongly, or else one that was never `used`.

    `claims` have the `person`, who is a place in `labels`. A first ref is the hash of the person's label.
    """
    people = pl.DataFrame({"label": labels.cast(pl.Binary), "ref": make_refs(labels, ref_key)}).with_row_index("person")
    if used.is_empty():
        return people["ref"]
    merits = ["strength", "is_first", "by_value", "by_id", "held", "likeness", "len"]
    claims = claims.with_columns(is_first=pl.col("ref") == people["ref"].gather(claims["person"]), len=1)
    claims = claims.group_by("person", "ref").agg(pl.col(merits[:-1]).max(), pl.col("len").sum())
    claims = claims.sort(*merits, "ref", "person", descending=True).select("person", "ref")
    given = [claims.clear()]
    while not claims.is_empty():
        given.append(won := claims.filter(pl.col("person").is_first_distinct(), pl.col("ref").is_first_distinct()))
        claims = claims.filter(~among("person", won["person"]), ~among("ref", won["ref"]))

    people = people.filter(~among("person", pl.concat(given)["person"]))
    while not people.is_empty():
        given.append(people.filter(~among("ref", used)).select("person", "ref"))
        people = people.filter(among("ref", used)).with_columns(pl.col("label") + b"\xfe")  # no text has this byte
        people = people.with_columns(ref=make_refs(people["label"], ref_key))
    return pl.concat(given).sort("person")["ref"]


def absent_after(
    absent: pl.DataFrame,
    seen: Recognition,
    claims: pl.DataFrame,
    before: pl.DataFrame,
    after: pl.DataFrame,
    ref_key: bytes,
) -> pl.DataFrame:
    """The entries once the records `before` have become those `after`, whose rows made these `claims`.

    An entry keeps no ID or person value that has proved to be a mistake, or a withdrawal by it would mean two people.
    """
    leaving = before.join(after, on=["id", "person", "ref", "filter"], how="anti", nulls_equal=True)
    unsent = leaving.filter(pl.col("ref").is_null(), ~among("id", after["id"]))
    now = after.select("id", now="ref").unique("id")
    leaving = leaving.drop_nulls("ref").join(now, on="id", how="left", maintain_order="left")
    strongest = claims.filter("by_id", pl.col("strength") == pl.col("strength").max().over("row"))
    goes_on = is_pair_in(strongest, "id", "ref")
    is_moved = goes_on & (pl.col("now") != pl.col("ref"))
    was_misfiled = goes_on & among("person", after["person"]) & ~is_pair_in(after, "person", "ref")
    leaving = leaving.filter(~(is_moved & among("ref", after["ref"])).fill_null(False))
    mistakes = leaving.select(hash=is_moved, value=is_moved | was_misfiled).fill_null(False)
    entries = entries_of(leaving, ref_key).with_columns(
        pl.when(~mistakes[name]).then(name).alias(name) for name in mistakes.columns
    )
    is_undone = pl.col("undone") & ~pl.col("withdrawn")
    absent = absent.filter(~(is_undone & among("ref", after["ref"]))).with_columns(
        pl.when(~(is_undone & among(name, seen.marks[name]))).then(name) for name in mistakes.columns
    )
    entries = pl.concat([absent, seen.learnt, entries.with_columns(held=False)])

    # An ID or value that is back with an earlier holder was wrongly anybody else's, and they wrongly had another.
    back = seen.pairs.filter(
        ~pl.col("held"), _IS_SURE, is_pair_in(after, "id", "ref") | is_pair_in(seen.left_out, "id", "ref")
    )
    back = back.filter(~is_pair_in(before, "id", "ref")).join(seen.marks, on="row")
    for name, by in (("hash", "by_id"), ("value", "by_value")):
        own = back.filter(by)
        is_wrong = among(name, own[name]) | is_pair_in(own, "ref", "digest") & ~pl.col("withdrawn")
        entries = entries.with_columns(pl.when(~is_wrong | is_pair_in(own, name, "ref")).then(name))
    present = seen.marks.join(now, on="id").select("hash", "value", "digest", ref="now")
    entries = entries.join(present, on=present.columns, how="anti", nulls_equal=True, maintain_order="left")
    entries = entries.with_columns(pl.col("held") & ~among("hash", seen.marks["hash"]))
    return recording(entries, unsent, ref_key, withdrawn=False)
