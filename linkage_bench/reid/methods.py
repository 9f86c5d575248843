"""The generators' names. The command line imports this at start-up, so it stays light."""

from enum import StrEnum
from typing import TypeVar

from protocol.errors import InputError


class Masking(StrEnum):
    NOISE = "noise"
    CORRELATED_NOISE = "correlated-noise"
    RANK_SWAP = "rank-swap"
    MICROAGGREGATE = "microaggregate"
    FUZZY_MICROAGGREGATE = "fuzzy-microaggregate"
    RECODE = "recode"


class Synthesis(StrEnum):
    EXACT_MOMENTS = "exact-moments"
    LATIN_HYPERCUBE = "latin-hypercube"


class Disjoining(StrEnum):
    SPLIT = "split"
    AUTOENCODER = "autoencoder"


Method = TypeVar("Method", bound=StrEnum)


def method_named(name: str, methods: type[Method]) -> Method:
    try:
        return methods(name)
    except ValueError:
        raise InputError(f"There is no method {name!r}. Choose from: {', '.join(methods)}.") from None
