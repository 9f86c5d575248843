"""The encoding schemes, one folder for each version. A schema's `version` chooses among them."""

from data_owner.records.schemes import v1, v2
from data_owner.records.schemes.scheme import Cleaned, Fault, Filters, Scheme, Survey
from protocol.schema import Schema

__all__ = ["Cleaned", "Fault", "Filters", "Scheme", "Survey", "scheme_of"]

_SCHEMES = {scheme.version: scheme for scheme in (v1.SCHEME, v2.SCHEME)}


def scheme_of(schema: Schema) -> Scheme:
    """The scheme that this schema's records are cleaned and encoded by."""
    return _SCHEMES[schema.version]
