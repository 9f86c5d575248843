"""A file of corrections: its lines, and what they make of a home's tables. A file with a faulty line does nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from secrets import token_bytes
from typing import Any, NamedTuple

import polars as pl

from data_owner.messages.errors import Note, StoppedError
from data_owner.project.carriers import with_carriers
from data_owner.project.corrections import IS_PARTING, Groups, Pair, by_likeness, following, ties_of
from data_owner.project.source import Source
from data_owner.project.study_tables import CORRECTIONS, StudyTables, among, hash_ids
from data_owner.project.withdrawals import listed_lines
from data_owner.reading import open_table
from data_owner.reading.table import tidy
from protocol.errors import InputError
from protocol.studies import MAX_CORRECTIONS
from protocol.text import header_key
from protocol.wire import REF_BYTES

COLUMNS = ("id", "other_id", "decision")
_FOR_TWO, _FOR_ONE = ("same", "different", "none"), ("different", "again", "none")
_MOST = MAX_CORRECTIONS // 4  # one may regroup several people, and each of those is listed for the linkage unit

_Row = dict[str, Any]  # of `CORRECTIONS`, and of a new one its `line` and `id`


class Line(NamedTuple):
    """`number` is as a spreadsheet shows it."""

    number: int
    id: str | None
    other_id: str | None
    decision: str | None


class Keys(NamedTuple):
    """The key that the owner was `shown` for each ID, and the one that the linkage unit has `served` for each ref."""

    shown: Mapping[str, bytes]
    served: Mapping[bytes, bytes]


@dataclass(frozen=True, repr=False)
class Outcome:
    """The `tables` after a file, the refs whose rows it has `changed`, and those that it has `dropped`."""

    tables: StudyTables
    changed: pl.Series
    dropped: pl.Series


def read_lines(source: Source) -> list[Line]:
    """Other columns, such as one for the reason, are passed over."""
    table = open_table(source.path, source.options, COLUMNS)
    keys = list(map(header_key, table.headers))
    if any(keys.count(header_key(name)) != 1 for name in COLUMNS):
        cause = f"{source.path} must have one column each with the headers id, other_id and decision."
        raise InputError(cause, code="not-corrections", path=source.path)
    places = [keys.index(header_key(name)) for name in COLUMNS]
    lines: list[Line] = []
    for batch in table.read(places, places[:2]):
        one, other, decision = (tidy(batch[str(place)]) for place in places)
        decision = decision.str.to_lowercase().set(batch["spare"] > 0, None)  # its cells may have shifted
        lines += (Line(*cells) for cells in zip(batch["row"], one, other, decision, strict=True) if any(cells[1:]))
        if len(lines) > _MOST:
            raise _too_many()
    if not lines:
        raise InputError(f"{source.path} has no corrections below its header.", code="no-corrections", path=source.path)
    return lines


class Correcting:
    """A file's lines, held against the tables. It raises if one is faulty, or if they contradict any correction.

    `new` has the corrections that it adds, and `ended` those that it takes back. The `idle` lines change nothing, and
    of those the `parted_before` ask for a parting of somebody who has one. A file that `is_repeated` parts nobody
    again.
    """

    def __init__(self, lines: list[Line], tables: StudyTables, ref_key: bytes, *, is_repeated: bool = False) -> None:
        self._tables, self._ref_key = tables, ref_key
        ids = pl.Series([one for line in lines for one in (line.id, line.other_id) if one], dtype=pl.String)
        ids = pl.concat([ids, ids.str.strip_prefix("'")]).unique()
        self._hashes: dict[str, bytes] = dict(zip(ids, hash_ids(ids, ref_key), strict=True))
        self._refs = dict(tables.records.filter(among("id", ids)).select("id", "ref").drop_nulls().rows())
        self._kept = tables.corrections.to_dicts()
        self._by_name = defaultdict[frozenset[bytes], list[int]](list)
        for place, row in enumerate(self._kept):
            for names in (("hash", "other_hash"), ("ref", "other_ref")):
                self._by_name[frozenset([names[0].encode(), *(row[name] or b"" for name in names)])].append(place)

        self.new: list[_Row] = []
        self.idle: list[int] = []
        self.parted_before: list[int] = []
        ended: set[int] = set()
        subjects = defaultdict[frozenset[str | None], list[Line]](list)
        for line in self._checked(lines):
            subjects[frozenset([line.id, line.other_id])].append(line)
        for own in subjects.values():
            self._take(own, ended, is_repeated)
        present = set(tables.records.filter(among("ref", tables.corrections["ref"]))["ref"])
        keys = {self._kept[place]["key"] for place in ended if not self._kept[place]["other_ref"]}
        for place, row in enumerate(self._kept):  # a parting that was handed on ends with its heir's
            if not row["other_ref"] and row["key"] in keys and row["ref"] not in present:
                ended.add(place)
        self.ended = [self._kept[place] for place in sorted(ended)]
        self._kept = [row for place, row in enumerate(self._kept) if place not in ended]
        if len(self._kept) + len(self.new) > _MOST:
            raise _too_many()
        self._moved = self._moves()
        self._refuse_contradictions()

    def _checked(self, lines: list[Line]) -> list[Line]:
        """The lines with each ID as the records have it. A result has an apostrophe before one that is a formula."""

        def as_kept(one: str | None) -> str | None:
            return one[1:] if one and one not in self._refs and one[0] == "'" and one[1:] in self._refs else one

        lines = [line._replace(id=as_kept(line.id), other_id=as_kept(line.other_id)) for line in lines]
        faults = defaultdict[str, list[int]](list)
        for line in lines:
            if not line.id or line.decision not in (_FOR_TWO if line.other_id else _FOR_ONE):
                faults[
                    "Lines that are not two IDs with same, different or none, nor one ID with different, again or none"
                ].append(line.number)
            elif line.id == line.other_id:
                faults["Lines that have one ID twice"].append(line.number)
            elif not (self._has_people(line) or (line.decision == "none" and self._recorded(line))):
                faults[
                    "Lines with an ID that you have not sent as it is written there, or whose person was dropped, "
                    "withdrawn or set aside"
                ].append(line.number)
        if faults:
            _refuse([_fault(cause, numbers) for cause, numbers in faults.items()])
        return lines

    def _has_people(self, line: Line) -> bool:
        return all(one in self._refs for one in (line.id, line.other_id) if one)

    def _recorded(self, line: Line) -> list[int]:
        """The places of the kept corrections that are about this line's IDs, or about its people under any IDs."""
        ids = [line.id or "", line.other_id or ""]
        places = self._by_name[frozenset([b"hash", *(self._hashes.get(one, b"") for one in ids)])]
        if not self._has_people(line):
            return places
        refs = {self._refs.get(one, b"") for one in ids}
        is_theirs = {at: {self._kept[at]["ref"], self._kept[at]["other_ref"] or b""} == refs for at in places}
        places = [at for at in places if is_theirs[at] or line.decision == "none"]
        return [*places, *(self._by_name[frozenset([b"ref", *refs])] if len(refs) > 1 else ())]

    def _take(self, lines: list[Line], ended: set[int], is_repeated: bool) -> None:
        """The lines about one pair, or one person. `none` takes back all before it, unless the next restores that."""
        last = max((at for at, line in enumerate(lines) if line.decision == "none"), default=-1)
        decided = list({line.decision: line for line in lines[last + 1 :]}.values())
        is_used = False
        if last >= 0:
            restored = {line.decision == "same" for line in decided}
            places = {at for at in self._recorded(lines[last]) if self._kept[at]["is_same"] not in restored}
            ended |= places
            is_used = bool(places)
        for line in decided:
            is_same = line.decision == "same"
            is_kept = any(self._kept[at]["is_same"] == is_same for at in self._recorded(line))
            if is_kept and (is_repeated or line.decision != "again"):
                continue
            row: _Row = dict.fromkeys(CORRECTIONS) | {"is_same": is_same, "line": line.number, "id": line.id}
            for prefix, one in (("", line.id), ("other_", line.other_id)):
                if one:
                    row |= {f"{prefix}hash": self._hashes[one], f"{prefix}ref": self._refs[one]}
            self.new.append(row)
            is_used = True
        if not is_used:
            self.idle += (line.number for line in lines)
            self.parted_before += (line.number for line in decided if not line.other_id)

    def _moves(self) -> pl.DataFrame:
        """The IDs that leave their `ref` for another `now`: from a person value that two people share, and back."""
        records, moves = self._tables.records, list[tuple[str, bytes, bytes]]()
        within = defaultdict[bytes, list[_Row]](list)
        for row in (*self._kept, *self.new):
            if row["ref"] == row["other_ref"]:
                within[row["ref"]].append(row)
        shared = [ref for ref, rows in within.items() if not all(row["is_same"] for row in rows)]
        rows = records.filter(among("ref", pl.Series(shared, dtype=pl.Binary)))
        for (ref,), own in rows.with_columns(hash=hash_ids(rows["id"], self._ref_key)).group_by("ref"):
            same, different = (
                [(row["hash"], row["other_hash"]) for row in within[ref] if row["is_same"] == is_same]
                for is_same in (True, False)
            )
            groups = Groups(same, different)
            groups.join(by_likeness(combinations(own["hash"].unique().sort(), 2), own, "hash"))
            encoded = set(map(groups.leader, own.drop_nulls("filter")["hash"]))
            if not encoded.issuperset(map(groups.leader, own["hash"])):
                numbers = [row["line"] for row in within[ref] if "line" in row]
                _refuse([_fault("Lines that would leave a person with no row that can be linked", numbers)])
            refs = defaultdict(lambda: token_bytes(REF_BYTES), {groups.leader(different[0][0]): ref})
            moves += ((one, ref, refs[groups.leader(hashed)]) for one, hashed in own.select("id", "hash").rows())

        in_force = {ref for row in (*self._kept, *self.new) for ref in (row["ref"], row["other_ref"])}
        for row in self.ended:
            if row["was_one"] and not row["is_same"] and row["other_ref"] not in in_force:
                ours, theirs = (records.filter(pl.col("ref") == row[name]) for name in ("ref", "other_ref"))
                if not theirs.filter(among("person", ours["person"])).is_empty():
                    moves += ((one, row["other_ref"], row["ref"]) for one in theirs["id"])
                    in_force |= {row["other_ref"]}
        moved = pl.DataFrame(moves, {"id": pl.String, "ref": pl.Binary, "now": pl.Binary}, orient="row")
        return moved.filter(pl.col("ref") != pl.col("now")).unique("id")

    def _corrections(self, new: list[_Row], records: pl.DataFrame) -> pl.DataFrame:
        """The kept ones and the `new`, under the refs that their IDs will have."""
        now = dict(self._moved.select("id", "now").rows())
        new = [row if row["other_ref"] else row | {"ref": now.get(row["id"], row["ref"])} for row in new]
        return following(pl.DataFrame([*self._kept, *new], CORRECTIONS), self._moved, records, self._ref_key)

    def _refuse_contradictions(self) -> None:
        numbers = pl.Series("line", [*[None] * len(self._kept), *(row["line"] for row in self.new)], pl.Int64)
        corrections = self._corrections(self.new, self._tables.records).with_columns(numbers)
        groups = Groups(ties_of(corrections).same)
        pairs = corrections.filter(~IS_PARTING).select("ref", "other_ref", "is_same", "line").rows()
        inside = defaultdict[bytes, list[tuple[bool, int | None]]](list)
        for one, other, is_same, line in pairs:
            if groups.leader(one) == groups.leader(other):
                inside[groups.leader(one)].append((is_same, line))
        faults = []
        for own in inside.values():
            lines = [line for _, line in own if line]
            if lines and not all(is_same for is_same, _ in own):
                earlier = ", together with earlier corrections," if len(lines) < len(own) else ""
                faults.append(_fault(f"Lines that{earlier} call two IDs both the same person and different", lines))
        if faults:
            _refuse(faults)

    def outcome(self, keys: Keys) -> Outcome:
        """The people are regrouped, and a parting is from the key that its ID has now."""
        before, moved = self._tables, self._moved
        carriers = dict(before.records.drop_nulls("carrier").select("ref", "carrier").unique().rows())

        def is_merged(one: bytes, other: bytes) -> bool:
            """Only release 2 has served one key for two refs."""
            return one != other and one in keys.served and keys.served[one] == keys.served.get(other)

        def completed(row: _Row) -> _Row:
            one: bytes = row["ref"]
            other: bytes = row["other_ref"] or b""
            if not other:
                return row | {"key": keys.shown[row["id"]]}
            ours, theirs = carriers.get(one, one), carriers.get(other, other)
            was_one = ours == theirs or is_merged(ours, theirs)
            key = keys.served[other] if is_merged(one, other) and not row["is_same"] else None
            return row | {"was_one": was_one, "key": key}

        records = before.records.update(moved.select("id", ref="now"), on="id")
        hashed = moved.select("ref", "now", hash=hash_ids(moved["id"], self._ref_key))
        absent = before.absent.join(hashed, on=["hash", "ref"], how="left", maintain_order="left")
        absent = absent.with_columns(ref=pl.coalesce("now", "ref")).drop("now")
        corrections = self._corrections(list(map(completed, self.new)), records)

        sharing = defaultdict[bytes, list[bytes]](list)
        for ref, key in keys.served.items():
            sharing[key].append(ref)
        named = [row[name] for row in self.new if row["is_same"] for name in ("ref", "other_ref")]
        merged = [(ref, other) for ref in named for other in sharing[keys.served.get(ref, b"")] if other != ref]
        ties = ties_of(corrections)._replace(
            rejoined=(*_pairs(self.ended, is_same=False, was_one=True), *merged),
            released=_pairs(self.ended, is_same=True, was_one=False),
        )
        ranks = pl.DataFrame(schema={"ref": pl.Binary, "rank": pl.UInt32})
        records = with_carriers(before.records, records, ranks["ref"], ranks, None, ties)
        changed = pl.concat([moved["ref"], moved["now"]]).unique().to_frame()
        is_present = among("ref", records["ref"])
        tables = replace(before, records=records, absent=absent, corrections=corrections)
        return Outcome(tables, changed.filter(is_present)["ref"], changed.filter(~is_present)["ref"].sort())


def _pairs(rows: list[_Row], *, is_same: bool, was_one: bool) -> tuple[Pair, ...]:
    return tuple(
        (row["ref"], row["other_ref"]) for row in rows if (row["is_same"], row["was_one"]) == (is_same, was_one)
    )


def _fault(cause: str, numbers: Iterable[int]) -> Note:
    lines = pl.Series(sorted(numbers), dtype=pl.UInt32)
    return Note(f"{cause}: {listed_lines(lines)}.", code="faulty-lines", lines=lines.to_list())


def _refuse(faults: list[Note]) -> None:
    cause = "These corrections cannot be recorded, so nothing was sent."
    raise StoppedError(cause, code="corrections-refused", parts=faults)


def _too_many() -> InputError:
    return InputError(f"A home keeps at most {_MOST:,} corrections, so nothing was sent.", code="too-many-corrections")
