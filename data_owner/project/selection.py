"""Whom a study's submission sends: the people whom its file has added or corrected, and whoever changes roles.

carriers.py gives the roles. With match keys a person's slots also depend on the owner's other people, and
`encoding/slots/resending.py` has the rules for that.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding import Encoding, Filters
from data_owner.encoding.gold import tags_by_person
from data_owner.encoding.interface import Roles
from data_owner.project.study_tables import among, as_binary, as_bytes, variants_of
from protocol.wire import REF_BYTES

_DECOYS_AFTER = 4  # they go again once a person has been sent for every so many others


class Selection(NamedTuple):
    """The study's `records` once the submission is sealed, and the `ref` and `filter` of the `variants` to send."""

    records: pl.DataFrame
    variants: pl.DataFrame


def select(
    before: pl.DataFrame, after: pl.DataFrame, changed: pl.DataFrame, encoding: Encoding, most: int, master: bytes
) -> Selection:
    """`changed` has the variants that differ between the records `before` and `after`, at `most` for each person."""
    people = _with_roles(after.drop_nulls("ref").select("ref", now="carrier").unique("ref").sort("ref"), before)
    has_tags = pl.col("now").is_null()
    is_sent = among("ref", pl.concat([changed["ref"], _borrowing(before, after)]))
    is_sent |= has_tags != pl.col("carrier").is_null()
    people = people.select("ref", pl.col("own").fill_null(0), is_sent=is_sent, has_tags=has_tags)
    if people.is_empty():
        return Selection(after, changed)
    if encoding.needs_roles:
        everybody = variants_of(_with_lent(after), most)[0]
        roles = Roles(people["is_sent"].to_numpy(), people["has_tags"].to_numpy())
        choice = encoding.choose(*as_arrays(everybody), master, roles, people["own"].to_numpy())
        own = people.select("ref", own=choice.own)
        after = after.drop("own").join(own, on="ref", how="left", maintain_order="left").select(after.columns)
        return Selection(after, everybody.filter(among("ref", people["ref"].filter(choice.is_sent))))
    sent = people if encoding.resends_everybody and people["is_sent"].any() else people.filter("is_sent")
    carriers = variants_of(_with_lent(after).filter(among("ref", sent.filter("has_tags")["ref"])), most)[0]
    duplicates = variants_of(after.filter(among("ref", sent.filter(~pl.col("has_tags"))["ref"])), 1)[0]
    if not duplicates.is_empty():
        encoded, _, refs = as_arrays(duplicates)
        duplicates = duplicates.with_columns(filter=as_binary(encoding.dummies(encoded, refs)))
    return Selection(after, pl.concat([carriers, duplicates]).sort("ref", maintain_order=True))


def _lent(records: pl.DataFrame) -> pl.DataFrame:
    """The rows that duplicates lend, each under its carrier's ref."""
    lent = records.filter("lends")
    return lent if lent.is_empty() else lent.filter(among("carrier", records["ref"])).with_columns(ref="carrier")


def _with_lent(records: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([records, _lent(records)])


def _borrowing(before: pl.DataFrame, after: pl.DataFrame) -> pl.Series:
    """The carriers that are lent other rows than they were."""
    both = pl.concat(_lent(records).select("ref", "filter").unique() for records in (before, after))
    return both.filter(both.is_unique())["ref"]


def regrouped(before: pl.DataFrame, after: pl.DataFrame) -> pl.Series:
    """The refs that have another carrier, or are lent other rows."""
    both = pl.concat(records.select("ref", "carrier").drop_nulls().unique() for records in (before, after))
    return pl.concat([both.filter(both.is_unique())["ref"], _borrowing(before, after)])


def select_nobody(before: pl.DataFrame, after: pl.DataFrame) -> Selection:
    """For a file that only drops people, when the terms allow no more records."""
    return Selection(_with_roles(after, before), after.select("ref", "filter").clear())


def _with_roles(rows: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    roles = people.select("ref", "carrier", "rank", "own").unique("ref")
    return rows.drop("carrier", "rank", "own", strict=False).join(roles, on="ref", how="left", maintain_order="left")


def with_the_rest(records: pl.DataFrame, sent: pl.DataFrame, most: int) -> tuple[pl.DataFrame, Roles]:
    """The variants that are `sent`, followed by those of all other people, and each person's part."""
    everybody = pl.concat([sent, variants_of(_with_lent(records).filter(~among("ref", sent["ref"])), most)[0]])
    people = everybody.select(pl.col("ref").unique(maintain_order=True))
    duplicates = records.drop_nulls("carrier")["ref"]
    roles = people.select(is_sent=among("ref", sent["ref"]), has_tags=~among("ref", duplicates))
    return everybody, Roles(*(column.to_numpy() for column in roles))


def with_gold(variants: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Each variant with its person's `gold` tag. A duplicate has none, or it would count as a link that was missed."""
    tags = tags_by_person(records, "ref").filter(~among("ref", records.drop_nulls("carrier")["ref"]))
    return variants.join(tags, on="ref", how="left", maintain_order="left")


def as_arrays(variants: pl.DataFrame) -> tuple[Filters, NDArray[np.uint32], NDArray[np.uint8]]:
    """The encodings, each one's person and each person's ref, as an `Encoding` takes them."""
    if variants.is_empty():
        return np.empty((0, 0), np.uint8), np.empty(0, np.uint32), np.empty((0, REF_BYTES), np.uint8)
    refs = variants["ref"].unique(maintain_order=True)
    return as_bytes(variants["filter"]), variants["ref"].rle_id().to_numpy(), as_bytes(refs)


def without_carrier(records: pl.DataFrame) -> int:
    """How many duplicates have lost the person whose tags stood for them."""
    return records.filter(pl.col("carrier").is_not_null(), ~among("carrier", records["ref"]))["ref"].n_unique()


def are_decoys_due(sent: int, since_decoys: int, records: pl.DataFrame) -> bool:
    """Whether a submission of so many people brings decoys, when so many others were sent since the last ones.

    New ones with every small top-up would differ from the last by just that top-up's households.
    """
    since = since_decoys + sent
    return sent > 0 and _DECOYS_AFTER * since >= records["ref"].drop_nulls().n_unique() - since
