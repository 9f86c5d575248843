"""Whom a study's submission sends. With filters, that is the people whom its file has added or corrected.

With match keys a person's slots depend on the owner's other people, and `encoding/slots/carriers.py` has the rules.
Here they meet the columns `carrier` and `own` of the study's records.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding import Encoding, Filters
from data_owner.encoding.gold import tags_by_person
from data_owner.encoding.interface import Earlier, Roles
from data_owner.project.study_tables import among, as_bytes, variants_of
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
    if encoding.resends_everybody and not changed.is_empty():
        return Selection(after, variants_of(after, most)[0])
    if not encoding.has_carriers or (everybody := variants_of(after, most)[0]).is_empty():
        return Selection(after, changed)
    refs = everybody["ref"].unique(maintain_order=True)
    people = _with_roles(refs.to_frame(), before)
    is_known = among("ref", before["ref"])
    earlier = people.select(
        is_known=is_known,
        is_unchanged=~among("ref", changed["ref"]),
        has_tags=is_known & pl.col("carrier").is_null(),
        own=pl.col("own").fill_null(0),
    )
    choice = encoding.choose(*as_arrays(everybody), master, Earlier(*(column.to_numpy() for column in earlier)))
    carrier = pl.lit(refs.gather(choice.carriers))
    people = people.with_columns(carrier=pl.when(carrier != pl.col("ref")).then(carrier), own=choice.own)
    return Selection(_with_roles(after, people), everybody.filter(among("ref", refs.filter(choice.is_sent))))


def select_nobody(before: pl.DataFrame, after: pl.DataFrame) -> Selection:
    """For a file that only drops people, when the terms allow no more records."""
    return Selection(_with_roles(after, before), after.select("ref", "filter").clear())


def _with_roles(rows: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    roles = people.select("ref", "carrier", "own").unique("ref")
    return rows.drop("carrier", "own", strict=False).join(roles, on="ref", how="left", maintain_order="left")


def with_the_rest(records: pl.DataFrame, sent: pl.DataFrame, most: int) -> tuple[pl.DataFrame, Roles]:
    """The variants that are `sent`, followed by those of all other people, and each person's part."""
    everybody = pl.concat([sent, variants_of(records.filter(~among("ref", sent["ref"])), most)[0]])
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
