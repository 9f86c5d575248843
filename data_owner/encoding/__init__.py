"""From cleaned values to what the linkage unit gets. `encoding_of` is the only place that chooses an encoding."""

from typing import overload

from data_owner.encoding.bloom import BloomFilters, ExternalFilters
from data_owner.encoding.interface import Encoding, Filters, SchemaEncoding, Upload
from data_owner.encoding.match_keys import MatchKeys
from protocol.schema import Profile, Schema
from protocol.terms import EncodingName, Terms

__all__ = ["Encoding", "ExternalFilters", "Filters", "SchemaEncoding", "Upload", "encoding_of"]

_BY_NAME: dict[EncodingName, type[SchemaEncoding]] = {"filters": BloomFilters, "match-keys": MatchKeys}
_BY_PROFILE: dict[Profile, type[SchemaEncoding]] = {
    Profile.FILTERS: BloomFilters,
    Profile.PAPER: BloomFilters,
    Profile.MATCH_KEYS: MatchKeys,
}


@overload
def encoding_of(schema: Schema, terms: Terms | None = None) -> SchemaEncoding: ...
@overload
def encoding_of(schema: Schema | None, terms: Terms) -> Encoding: ...
def encoding_of(schema: Schema | None, terms: Terms | None = None) -> Encoding:
    """The encoding that a project's terms name or, without terms, the one that a new project would get."""
    if schema is None:
        assert terms
        return ExternalFilters(terms.filter_bits)
    return (_BY_NAME[terms.encoding] if terms else _BY_PROFILE[schema.encoding.profile])(schema)
