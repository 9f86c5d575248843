"""How a cleaned value is cut into tokens. Two values are as similar as the share of tokens that they have in common."""

from collections.abc import Callable

from protocol.schema import FieldSpec, Kind

Tokeniser = Callable[[str], set[str]]


def bigrams(value: str) -> set[str]:
    padded = f" {value} "
    return {padded[at : at + 2] for at in range(len(padded) - 1)}


def placed_characters(value: str) -> set[str]:
    return {f"{at}:{character}" for at, character in enumerate(value)}


def whole(value: str) -> set[str]:
    return {value}


def tokeniser(field: FieldSpec) -> Tokeniser:
    return {Kind.DATE: placed_characters, Kind.CATEGORY: whole}.get(field.kind, bigrams)
