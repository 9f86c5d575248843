"""The encoding schemes, a folder for each version of the filters and one for match keys. The schema chooses."""

from data_owner.records.schemes import match_keys, v1, v2
from data_owner.records.schemes.scheme import Cleaned, Fault, Filters, Scheme, Survey
from protocol.schema import Profile, Schema

__all__ = ["Cleaned", "Fault", "Filters", "Scheme", "Survey", "scheme_of"]

_SCHEMES = {scheme.version: scheme for scheme in (v1.SCHEME, v2.SCHEME)}


def scheme_of(schema: Schema) -> Scheme:
    """The scheme that this schema's records are cleaned and encoded by."""
    return match_keys.SCHEME if schema.encoding.profile is Profile.MATCH_KEYS else _SCHEMES[schema.version]
