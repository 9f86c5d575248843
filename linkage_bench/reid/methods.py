"""The generators' names. The command line imports this at start-up, so it stays light."""

from enum import StrEnum
from typing import TypeVar

from protocol.errors import InputError


class Masking(StrEnum):
    """The ways to disturb a table that keep a row for each record."""

    NOISE = "noise"
    CORRELATED_NOISE = "correlated-noise"
    RANK_SWAP = "rank-swap"
    MICROAGGREGATE = "microaggregate"
    FUZZY_MICROAGGREGATE = "fuzzy-microaggregate"
    RECODE = "recode"


class Synthesis(StrEnum):
    """The ways to make new records with a table's statistics."""

    EXACT_MOMENTS = "exact-moments"
    LATIN_HYPERCUBE = "latin-hypercube"


class Disjoining(StrEnum):
    """The ways to make two tables of the same records with no variable in common."""

    SPLIT = "split"
    AUTOENCODER = "autoencoder"


Method = TypeVar("Method", bound=StrEnum)


def method_named(name: str, methods: type[Method]) -> Method:
    """The method of that name, or an error that lists the choices."""
    try:
        return methods(name)
    except ValueError:
        raise InputError(f"There is no method {name!r}. Choose from: {', '.join(methods)}.") from None
