"""The linkage unit's pairs of refs, checked and turned back into this owner's IDs."""

import polars as pl

from data_owner.errors import MismatchError
from data_owner.home.tables import read_table, write_table
from data_owner.project.session import Session
from protocol.terms import Pairing


def fetch_matches(session: Session) -> None:
    """Download the pairs, and keep them in the home with this owner's IDs."""
    columns = {"ref": pl.String, "partner_ref": pl.String}
    pairs = pl.concat(
        pl.DataFrame([(pair.ref, pair.partner_ref) for pair in page], columns, orient="row")
        for page in session.client.pairs()
    )
    if session.terms.pairs is Pairing.ONE_TO_ONE and any(column.is_duplicated().any() for column in pairs):
        raise MismatchError(
            "The linkage unit linked a record twice, though the terms say one-to-one. Tell its operator.",
            code="linked-twice",
        )
    own = read_table(session.home.refs)
    matches = pairs.join(own, left_on=pl.col("ref").str.decode("hex"), right_on="ref")
    if len(matches) != len(pairs):
        raise MismatchError(
            "The linkage unit returned refs that you never sent. Tell its operator.", code="unknown-refs"
        )
    write_table(matches.select("id", *columns).sort(*columns), session.home.matches)
