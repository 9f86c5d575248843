"""The linkage unit's pairs of refs, checked and turned back into this owner's IDs."""

from typing import NamedTuple

import polars as pl

from data_owner.errors import MismatchError
from data_owner.home.state import Sent
from data_owner.project.session import Session
from protocol.messages import Grade
from protocol.terms import Pairing


class Matches(NamedTuple):
    """The lines of the result, with counts of the pairs, of the doubtful ones, and of the linked people and rows."""

    lines: pl.DataFrame
    pairs: int
    doubtful: int | None
    people: int
    rows: int


def fetch_matches(session: Session) -> int:
    """Download the pairs, and keep them in the home with a line for each ID of a person. Returns how many there are."""
    columns = {"ref": pl.String, "partner_ref": pl.String, "grade": pl.String}
    pairs = pl.concat(
        pl.DataFrame([(pair.ref, pair.partner_ref, pair.grade) for pair in page], columns, orient="row")
        for page in session.client.pairs()
    )
    is_one_to_one = session.terms.pairs is Pairing.ONE_TO_ONE
    if is_one_to_one and any(column.is_duplicated().any() for column in pairs.drop("grade")):
        raise MismatchError(
            "The linkage unit linked a record twice, though the terms say one-to-one. Tell its operator.",
            code="linked-twice",
        )
    if not session.terms.grades:
        pairs = pairs.drop("grade")
    elif pairs["grade"].has_nulls():
        raise MismatchError(
            "The linkage unit left links without a grade, though the terms ask for grades. Tell its operator.",
            code="no-grades",
        )
    else:  # a word that this release does not know is no reason to be sure, and must not reach a spreadsheet
        grade = pl.col("grade").replace_strict({Grade.SURE.value: Grade.SURE.value}, default=Grade.DOUBTFUL.value)
        pairs = pairs.with_columns(grade)
    own = session.home.read_table("refs")
    matches = pairs.join(own, left_on=pl.col("ref").str.decode("hex"), right_on="ref", how="left").drop("ref_right")
    if matches["id"].has_nulls():
        raise MismatchError(
            "The linkage unit returned refs that you never sent. Tell its operator.", code="unknown-refs"
        )
    session.home.write_table("matches", matches.select("id", pl.exclude("id")).sort("ref", "partner_ref", "id"))
    return len(pairs)


def read_matches(session: Session) -> Matches:
    """What `fetch_matches` has kept."""
    table = session.home.read_table("matches")
    if "rows" not in table.columns:  # under release 1, an ID had one row
        table = table.with_columns(rows=1)
    pairs = table.unique(["ref", "partner_ref"])
    return Matches(
        lines=table.drop("rows"),
        pairs=len(pairs),
        doubtful=int((pairs["grade"] == Grade.DOUBTFUL.value).sum()) if session.terms.grades else None,
        people=pairs["ref"].n_unique(),
        rows=int(table.unique("id")["rows"].sum()),
    )


def read_set_aside(session: Session, sent: Sent) -> pl.DataFrame | None:
    """The numbers and reasons of the rows that were set aside. None if release 1 sent the file, for it kept none."""
    if not sent.set_aside:
        return pl.DataFrame(schema={"row": pl.UInt32, "reason": pl.String})
    return None if sent.rows is None else session.home.read_table("set-aside")
