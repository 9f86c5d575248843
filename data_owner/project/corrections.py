"""The corrections that a home keeps, and what they ask of its files and of the linkage unit.

They are the table `CORRECTIONS` of study_tables.py. They name people by ref, so they follow a person to a new ID and
through a drop, and do not pass to somebody else who is given the ID.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from data_owner.project.study_tables import CORRECTIONS, among, hash_ids
from protocol.studies import Claim, Corrections

Pair = tuple[bytes, bytes]
IS_PARTING = pl.col("other_ref").is_null()


class Ties(NamedTuple):
    """Pairs of refs: those that the owner has called the `same` or `different`, and those whose correction has ended.

    The last go back to being `rejoined` or `released`, as far as the first two allow.
    """

    same: tuple[Pair, ...] = ()
    different: tuple[Pair, ...] = ()
    rejoined: tuple[Pair, ...] = ()
    released: tuple[Pair, ...] = ()


def ties_of(corrections: pl.DataFrame) -> Ties:
    """Those of the corrections that name two people."""
    pairs = corrections.filter(~IS_PARTING)
    return Ties(*(tuple(pairs.filter(is_same=is_same).select("ref", "other_ref").rows()) for is_same in (True, False)))


class Groups:
    """Disjoint sets that never come to hold two members that are kept apart."""

    def __init__(self, same: Iterable[Pair] = (), different: Iterable[Pair] = ()) -> None:
        self._parents: dict[bytes, bytes] = {}
        self._apart = defaultdict[bytes, list[bytes]](list)
        self.keep_apart(different)
        self.join(same)

    def leader(self, member: bytes) -> bytes:
        """The member that stands for its set."""
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def keep_apart(self, pairs: Iterable[Pair]) -> None:
        """This splits no set."""
        for one, other in pairs:
            self._apart[self.leader(one)].append(other)
            self._apart[self.leader(other)].append(one)

    def join(self, pairs: Iterable[Pair]) -> None:
        """Join each pair in turn, if it may be."""
        for pair in pairs:
            one, other = map(self.leader, pair)
            if one != other and one not in map(self.leader, self._apart[other]):
                self._parents[other] = one
                self._apart[one] += self._apart.pop(other)


def by_likeness(pairs: Iterable[Pair], rows: pl.DataFrame, name: str) -> list[Pair]:
    """The pairs, first those whose `rows` share most of their values. A pair has two values of the column `name`."""
    values = defaultdict[bytes, set[object]](set)
    for member, encoded, traces in rows.select(name, "filter", "traces").rows():
        values[member].update([encoded], traces or ())

    def share(pair: Pair) -> float:
        ours, theirs = values[pair[0]], values[pair[1]]
        return len(ours & theirs) / max(len(ours | theirs), 1)

    return sorted(sorted(pairs), key=share, reverse=True)


def with_the_same(refs: pl.Series, corrections: pl.DataFrame) -> pl.Series:
    """These refs, and all that the owner has called the same person as one of them."""
    same = ties_of(corrections).same
    groups = Groups(same)
    leaders = set(map(groups.leader, refs))
    others = [ref for pair in same for ref in pair if groups.leader(ref) in leaders]
    return pl.concat([refs, pl.Series(others, dtype=pl.Binary)]).unique(maintain_order=True)


def following(corrections: pl.DataFrame, moved: pl.DataFrame, after: pl.DataFrame, ref_key: bytes) -> pl.DataFrame:
    """The corrections once each `id` that has `moved` has left its `ref` for the one that it has `now`.

    A parting is from a key, which belongs to the ref. So it moves only if the ref has no records `after` that.
    """
    if corrections.is_empty() or moved.is_empty():
        return corrections
    moved = moved.with_columns(hash=hash_ids(moved["id"], ref_key))
    by_id = {(hashed, ref): now for hashed, ref, now in moved.select("hash", "ref", "now").rows()}
    ended = dict(moved.filter(~among("ref", after["ref"])).sort("id").select("ref", "now").rows())
    rows = corrections.to_dicts()
    for row in rows:
        is_pair = row["other_ref"] is not None
        for hashed, name in (("hash", "ref"), ("other_hash", "other_ref")):
            row[name] = (is_pair and by_id.get((row[hashed], row[name]))) or ended.get(row[name], row[name])
    return pl.DataFrame(rows, CORRECTIONS)


def handed_on(corrections: pl.DataFrame, before: pl.DataFrame, after: pl.DataFrame, ref_key: bytes) -> pl.DataFrame:
    """The corrections with a parting for each duplicate of a parted person whose own records have just left."""
    leaving = corrections.filter(IS_PARTING, ~among("ref", after["ref"]))
    if leaving.is_empty():
        return corrections
    people = before.select("id", "ref", group=pl.coalesce("carrier", "ref")).drop_nulls().sort("id")
    keys = leaving.join(people.unique("ref"), on="ref", maintain_order="left").select("group", "key")
    heirs = people.filter(among("ref", after["ref"])).unique("ref", keep="first")
    heirs = keys.join(heirs, on="group", maintain_order="left")
    heirs = heirs.select("ref", "key", hash=hash_ids(heirs["id"], ref_key), is_same=False)
    return pl.concat([corrections, heirs], how="diagonal").unique(maintain_order=True)


def for_the_unit(corrections: pl.DataFrame, records: pl.DataFrame) -> Corrections:
    """All that the linkage unit must know of them. A duplicate is parted through its carrier, whose key it has."""
    carriers = records.filter(among("carrier", records["ref"])).select("ref", "carrier").unique("ref")
    partings = corrections.filter(IS_PARTING).join(carriers, on="ref", how="left", maintain_order="left")
    partings = partings.select(ref=pl.coalesce("carrier", "ref"), person="key").unique(maintain_order=True)
    return Corrections(
        parted=[Claim(ref=ref.hex(), person=key.hex()) for ref, key in partings.rows()],
        unmerged=[ref.hex() for ref in corrections.filter(~IS_PARTING).drop_nulls("key")["other_ref"].sort()],
    )


def dormant(corrections: pl.DataFrame, records: pl.DataFrame) -> int:
    """How many name somebody who is not among the records."""
    refs = records["ref"]
    return corrections.filter(~among("ref", refs) | ~IS_PARTING & ~among("other_ref", refs)).height


def listed(corrections: pl.DataFrame, records: pl.DataFrame, ref_key: bytes) -> pl.DataFrame:
    """The `id`, `other_id` and `decision` of each correction whose people are all among the records."""
    people = records.filter(among("ref", pl.concat([corrections["ref"], corrections["other_ref"]]))).sort("id")
    named = dict(zip(zip(hash_ids(people["id"], ref_key), people["ref"], strict=True), people["id"], strict=True))
    firsts = dict(people.reverse().select("ref", "id").rows())
    lines = [
        (
            named.get((row["hash"], row["ref"]), firsts[row["ref"]]),
            named.get((row["other_hash"], row["other_ref"]), firsts.get(row["other_ref"])),
            "same" if row["is_same"] else "different",
        )
        for row in corrections.to_dicts()
        if all(ref in firsts for ref in (row["ref"], row["other_ref"] or row["ref"]))
    ]
    schema = dict.fromkeys(("id", "other_id", "decision"), pl.String)
    return pl.DataFrame(lines, schema, orient="row").unique(maintain_order=True)
