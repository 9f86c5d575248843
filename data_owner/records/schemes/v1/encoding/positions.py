"""Which bits a token sets: keyed hashes, and each field's share of the filter."""

import hmac
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial
from math import floor
from typing import Protocol

import numpy as np
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from numpy.typing import NDArray

from data_owner.records.schemes.v1.encoding.tokens import TOKEN_BYTES, Tokens
from protocol.schema import BITS, Kind, Profile, Schema

Numbers = NDArray[np.int64]

# A complete record draws this many positions, whatever its fields and their lengths: a fill of 27%.
_DRAWS = 320
# Roughly the bits of evidence in the agreement of two values. A field's share of the draws follows it.
_EVIDENCE = {Kind.NAME: 10, Kind.DATE: 11, Kind.TEXT: 8, Kind.CODE: 8, Kind.CATEGORY: 4, Kind.NUMBER: 5}
_ONE = 1 << 16  # budgets are fixed-point numbers, so that every language rounds them alike
_WORDS_PER_BLOCK = 16
_PAPER_HASHES = 20
REMEMBERED_HASHES = 300_000  # shared among the fields; about 250 bytes each


class Hasher(Protocol):
    """Turns tokens into bit positions under a key."""

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        """The positions of all the tokens one after another, and how many are each token's."""


def hasher(schema: Schema, name: str, master: bytes) -> Hasher:
    """The hashing of one field, under keys that expand from the owners' master key."""
    remembered = REMEMBERED_HASHES // len(schema.fields)
    if schema.encoding.profile is Profile.PAPER:
        return _DoubleHashing(_key(master, f"sha1/{name}"), _key(master, f"md5/{name}"), remembered)
    return IndependentDraws(field_key(master, schema, name), budget(_share(schema, name)), remembered)


def field_key(master: bytes, schema: Schema, name: str) -> bytes:
    """Names share a key, so that a given name and a surname in each other's columns set the same bits."""
    return _key(master, "names" if schema.fields[name].kind is Kind.NAME else f"field/{name}")


def budget(share: Fraction) -> int:
    """That share of a complete record's draws, as a fixed-point number."""
    return floor(_ONE * _DRAWS * share)


def _key(master: bytes, label: str) -> bytes:
    return HKDFExpand(SHA256(), 32, f"pivotlink/1/encoding/{label}".encode()).derive(master)


def _share(schema: Schema, name: str) -> Fraction:
    evidence = {other: _EVIDENCE[field.kind] * Fraction(str(field.weight)) for other, field in schema.fields.items()}
    return evidence[name] / sum(evidence.values())


class IndependentDraws:
    """A token takes the start of its own stream of positions, as long as its even share of the budget.

    The stream's first word rounds the share up or down. Shares are thus right on average even where a long value
    has more tokens than draws, and a token sets the same bits, or a few more or fewer, in every value that has it.
    """

    def __init__(self, key: bytes, budget: int, remembered: int) -> None:
        self._budget = budget
        self._block: Callable[[int, int], bytes] = lru_cache(remembered)(partial(_block, key))

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        shares = self._budget // tokens_in_value
        blocks = range(1 + (int(shares.max()) // _ONE + 1) // _WORDS_PER_BLOCK)
        streams = b"".join([self._block(number, token) for token in tokens.tolist() for number in blocks])
        words = np.frombuffer(streams, ">u2").reshape(len(tokens), -1).astype(np.int64)
        rounding, draws = words[:, 0], words[:, 1:]
        counts = (shares + rounding) // _ONE
        return draws[np.arange(draws.shape[1]) < counts[:, None]] % BITS[Profile.DEFAULT], counts


def _block(key: bytes, number: int, token: int) -> bytes:
    return hmac.digest(key, bytes([number]) + token.to_bytes(TOKEN_BYTES), "sha256")


class _DoubleHashing:
    """Equation 1 of Sehili and Rahm."""

    def __init__(self, sha1_key: bytes, md5_key: bytes, remembered: int) -> None:
        self._first = lru_cache(remembered // 2)(partial(_base_hash, sha1_key, "sha1"))
        self._step = lru_cache(remembered // 2)(partial(_base_hash, md5_key, "md5"))

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        first, step = (np.array([*map(base, tokens.tolist())])[:, None] for base in (self._first, self._step))
        positions = (first + np.arange(_PAPER_HASHES) * step) % BITS[Profile.PAPER]
        return positions.ravel(), np.full(len(tokens), _PAPER_HASHES)


def _base_hash(key: bytes, algorithm: str, token: int) -> int:
    return int.from_bytes(hmac.digest(key, token.to_bytes(TOKEN_BYTES), algorithm)) % BITS[Profile.PAPER]
