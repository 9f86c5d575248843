"""Errors in people's records, made in whole columns at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from linkage_bench.people.drawing import Column
from linkage_bench.people.fields import KINDS, ErrorKind
from protocol.schema import Kind

_Text = NDArray[np.str_]
_Rows = NDArray[np.intp]

# How often each kind occurs, among those that are allowed and can happen to the value.
FREQUENCY = {ErrorKind.TYPING: 9, ErrorKind.OCR: 3, ErrorKind.PHONETIC: 4, ErrorKind.SWAP: 2, ErrorKind.MISSING: 2}


def _both_ways(pairs: str) -> list[tuple[str, str]]:
    halves = [pair.split("/") for pair in pairs.split()]
    return [(a, b) for a, b in halves] + [(b, a) for a, b in halves]


LOOK_ALIKE = _both_ways("m/rn d/cl l/i e/c u/v h/b g/q n/ri o/a w/vv 1/7 3/8 5/6 0/8 4/9")
SOUND_ALIKE = _both_ways("ph/f ck/k c/k s/z y/i ee/ea ie/y ou/ow th/t ll/l tt/t nn/n ss/s son/sen ai/ay er/ar")


def corrupt_columns(
    columns: dict[str, Column], rates: NDArray[np.float64] | float, kinds: Sequence[ErrorKind], rng: np.random.Generator
) -> None:
    """Gives each value, in place and with its row's chance, one error of a kind that can happen to it."""
    for field, column in columns.items():
        rows = np.flatnonzero((rng.random(len(column)) < rates) & (column != ""))
        # Sorting by exponential waiting times is a weighted shuffle. A row tries the kinds until one changes it.
        orders = np.argsort(rng.exponential(size=(len(rows), len(kinds))) / [FREQUENCY[kind] for kind in kinds])
        pending = np.ones(len(rows), bool)
        for tried in orders.T:
            for number, kind in enumerate(kinds):
                if len(chosen := np.flatnonzero(pending & (tried == number))):
                    before = column[rows[chosen]]
                    _change(columns, field, rows[chosen], kind, rng)
                    pending[chosen] = column[rows[chosen]] == before


def _change(columns: dict[str, Column], field: str, rows: _Rows, kind: ErrorKind, rng: np.random.Generator) -> None:
    column = columns[field]
    match kind:
        case ErrorKind.TYPING:
            column[rows] = _mistype(column[rows].astype(str), KINDS[field], rng)
        case ErrorKind.OCR:
            column[rows] = _confuse(column[rows].astype(str), LOOK_ALIKE, rng)
        case ErrorKind.PHONETIC:
            column[rows] = _confuse(column[rows].astype(str), SOUND_ALIKE, rng)
        case ErrorKind.MISSING:
            column[rows] = ""
        case ErrorKind.SWAP if KINDS[field] is Kind.DATE:
            dates = (value.split("-") for value in column[rows])
            column[rows] = [f"{y}-{d}-{m}" if int(d) <= 12 else f"{y}-{m}-{d}" for y, m, d in dates]
        case ErrorKind.SWAP if KINDS[field] is Kind.NAME and {"given_name", "surname"} <= columns.keys():
            given, surname = columns["given_name"], columns["surname"]
            given[rows], surname[rows] = surname[rows], given[rows]


def _one_of(possible: NDArray[np.bool_], rng: np.random.Generator) -> _Rows:
    """For each row, one of its true columns, all being equally likely. A row with none gets 0."""
    counts = possible.cumsum(axis=1, dtype=np.uint8)
    chosen: _Rows = (counts > rng.integers(np.maximum(counts[:, -1:], 1))).argmax(axis=1)
    return chosen


def _mistype(values: _Text, kind: Kind, rng: np.random.Generator) -> _Text:
    if kind is Kind.CATEGORY:
        return np.where(values == "M", "F", "M")
    typed = np.strings.isalnum(values.view("U1").reshape(len(values), -1))
    at, cut = _one_of(typed, rng), np.strings.slice
    head, character, tail = cut(values, at), cut(values, at, at + 1), cut(values, at + 1, None)
    other, following, free_text = _another(character, rng), cut(tail, 1), np.full(len(values), kind is not Kind.DATE)
    # A substitution, a transposition, an insertion and a deletion, each with the values that it can happen to.
    edits = [other + tail, following + character + cut(tail, 1, None), other + character + tail, tail]
    possible = [
        np.ones(len(values), bool),
        np.strings.isalnum(following) & (following != character),
        free_text,
        free_text & (typed.sum(axis=1) > 1),
    ]
    mistyped: _Text = head + np.choose(_one_of(np.column_stack(possible), rng), edits)
    return mistyped


def _another(characters: _Text, rng: np.random.Generator) -> _Text:
    """Another digit for each digit, and another small letter from a to z for each letter."""
    first, count = np.where(np.strings.isdigit(characters), [[ord("0")], [10]], [[ord("a")], [26]])
    own = np.strings.lower(characters).astype("U1").view(np.uint32) - first
    among = (own >= 0) & (own < count)
    drawn = rng.integers(count - among)
    others: _Text = (first + drawn + (among & (drawn >= own))).astype(np.uint32).view("U1")
    return others


def _confuse(values: _Text, confusions: list[tuple[str, str]], rng: np.random.Generator) -> _Text:
    olds, news = np.array(confusions).T
    chosen = _one_of(np.strings.find(values[:, None], olds) >= 0, rng)
    return np.strings.replace(values, olds[chosen], news[chosen], 1)
