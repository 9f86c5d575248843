"""The linkage unit's pairs of refs, checked and turned back into this owner's IDs."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.messages.errors import MismatchError, UnreachableError
from data_owner.project.session import Session
from data_owner.project.state import Sent
from protocol.messages import Grade, ResultSum
from protocol.pairs import PAIR_BYTES, SURE, PackedPairs
from protocol.terms import Pairing
from protocol.wire import REF_BYTES

_REFS = ("ref", "partner_ref")


class Matches(NamedTuple):
    """The lines of the result, with counts of the pairs, of the doubtful ones, and of the linked people and rows."""

    lines: pl.DataFrame
    pairs: int
    doubtful: int | None
    people: int
    rows: int


class Download:
    """Adds up a result as it arrives, to hold it against what the linkage unit worked out when it made the result."""

    def __init__(self) -> None:
        self._count = self._crc32 = 0

    def add(self, content: bytes, width: int) -> None:
        """Take in the next pairs or keys, of `width` bytes each."""
        self._count += len(content) // width
        self._crc32 = zlib.crc32(content, self._crc32)

    def require_whole(self, expected: ResultSum | None) -> None:
        """Release 1 gives nothing to check against."""
        if expected and (self._count, self._crc32) != (expected.count, expected.crc32):
            raise UnreachableError(
                "The result was cut short or damaged on its way from the linkage unit, and was not written. Run the "
                "same command again. If that fails too, tell the operator, and whoever runs any proxy on the way.",
                code="damaged-download",
            )


def fetch_matches(session: Session, expected: ResultSum | None) -> int:
    """Download the pairs, and keep them in the home with a line for each ID of a person. Returns how many there are."""
    pairs = pl.concat(_as_table(page, session.terms.grades) for page in _whole(session.client.packed_pairs(), expected))
    is_one_to_one = session.terms.pairs is Pairing.ONE_TO_ONE
    if is_one_to_one and any(pairs[column].n_unique() < len(pairs) for column in _REFS):
        raise MismatchError(
            "The linkage unit linked a record twice, though the terms say one-to-one. Tell its operator.",
            code="linked-twice",
        )
    matches = pairs.join(session.home.read_table("refs"), on="ref", how="left", maintain_order="left")
    if matches["id"].has_nulls():
        raise MismatchError(
            "The linkage unit returned refs that you never sent. Tell its operator.", code="unknown-refs"
        )
    matches = matches.select("id", pl.exclude("id")).sort(*_REFS, "id")
    session.home.write_table("matches", matches.with_columns(pl.col(_REFS).bin.encode("hex")))
    return len(pairs)


def _whole(pages: Iterable[PackedPairs], expected: ResultSum | None) -> Iterator[PackedPairs]:
    download = Download()
    for page in pages:
        download.add(page.content, page.width)
        yield page
    download.require_whole(expected)


def _as_table(page: PackedPairs, with_grades: bool) -> pl.DataFrame:
    rows = np.frombuffer(page.content, np.uint8).reshape(-1, page.width)
    table = pl.DataFrame({"ref": _binary(rows[:, :REF_BYTES]), "partner_ref": _binary(rows[:, REF_BYTES:PAIR_BYTES])})
    if not with_grades:
        return table
    if not page.graded:
        raise MismatchError(
            "The linkage unit left links without a grade, though the terms ask for grades. Tell its operator.",
            code="no-grades",
        )
    is_sure = pl.Series(rows[:, PAIR_BYTES] == SURE)  # a grade that this release does not know is no reason to be sure
    return table.with_columns(grade=is_sure.replace_strict({True: Grade.SURE.value, False: Grade.DOUBTFUL.value}))


def _binary(rows: NDArray[np.uint8]) -> pl.Series:
    return pl.Series(np.ascontiguousarray(rows)).cast(pl.List(pl.UInt8)).cast(pl.Binary)


def read_matches(session: Session) -> Matches:
    """What `fetch_matches` has kept."""
    table = session.home.read_table("matches")
    if "rows" not in table.columns:  # under release 1, an ID had one row
        table = table.with_columns(rows=1)
    # The lines are sorted by their refs, so what repeats stands together.
    is_new_person, is_new_partner = (pl.col(column).ne_missing(pl.col(column).shift()) for column in _REFS)
    pairs = table.filter(is_new_person | is_new_partner)
    return Matches(
        lines=table.drop("rows"),
        pairs=len(pairs),
        doubtful=int((pairs["grade"] == Grade.DOUBTFUL.value).sum()) if session.terms.grades else None,
        people=pairs.select(is_new_person.sum()).item(),
        rows=int(table["rows"].filter(table["id"].is_first_distinct()).sum()),
    )


def read_set_aside(session: Session, sent: Sent) -> pl.DataFrame | None:
    """The numbers and reasons of the rows that were set aside. None if release 1 sent the file, for it kept none."""
    if not sent.set_aside:
        return pl.DataFrame(schema={"row": pl.UInt32, "reason": pl.String})
    return None if sent.rows is None else session.home.read_table("set-aside")
