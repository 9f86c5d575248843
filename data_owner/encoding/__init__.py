"""From cleaned values to what the linkage unit gets. `encoding_of` is the only place that chooses an encoding."""

from typing import overload

from data_owner.encoding.bloom import BloomFilters, ExternalFilters
from data_owner.encoding.interface import Encoding, Filters, SchemaEncoding, Seat, Upload
from data_owner.encoding.match_keys import MatchKeys, MatchKeys1
from protocol.schema import Profile, Schema
from protocol.terms import Terms

__all__ = ["Encoding", "ExternalFilters", "Filters", "SchemaEncoding", "Upload", "encoding_of"]


@overload
def encoding_of(schema: Schema, terms: Terms | None = None, position: int = 0) -> SchemaEncoding: ...
@overload
def encoding_of(schema: Schema | None, terms: Terms, position: int = 0) -> Encoding: ...
def encoding_of(schema: Schema | None, terms: Terms | None = None, position: int = 0) -> Encoding:
    """The encoding that a project's terms name or, without terms, the one that a new project would get.

    `position` is the owner's among the parties. Only what is uploaded depends on it.
    """
    if schema is None:
        assert terms
        return ExternalFilters(terms.filter_bits)
    if schema.encoding.profile is not Profile.MATCH_KEYS:
        return BloomFilters(schema)
    if terms is None:
        return MatchKeys(schema)
    return (MatchKeys1 if terms.encoding == MatchKeys1.name else MatchKeys)(
        schema, Seat(position, len(terms.names) - 1, terms.standing)
    )
