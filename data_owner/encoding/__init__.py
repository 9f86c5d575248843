"""The encoding schemes, a folder for each version of the filters and one for match keys. The schema chooses."""

from data_owner.encoding import match_keys, version_1, version_2
from data_owner.encoding.scheme import Filters, Scheme
from protocol.schema import Profile, Schema

__all__ = ["Filters", "Scheme", "scheme_of"]

_SCHEMES = {scheme.version: scheme for scheme in (version_1.SCHEME, version_2.SCHEME)}


def scheme_of(schema: Schema) -> Scheme:
    """The scheme that this schema's records are cleaned and encoded by."""
    return match_keys.SCHEME if schema.encoding.profile is Profile.MATCH_KEYS else _SCHEMES[schema.version]
