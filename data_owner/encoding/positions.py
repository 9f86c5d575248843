"""Which bits a token sets: keyed hashes, and each field's share of the filter."""

import hmac
import struct
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import floor

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from protocol.schema import Kind, Profile, Schema

# The positions of a token, given the token and how many tokens its value has.
Hasher = Callable[[bytes, int], list[int]]

BITS = {Profile.DEFAULT: 1024, Profile.PAPER: 1000}

# A complete record draws this many positions, whatever its fields and their lengths: a fill of 27%.
_DRAWS = 320
# Roughly the bits of evidence in the agreement of two values. A field's share of the draws follows it.
_EVIDENCE = {Kind.NAME: 10, Kind.DATE: 11, Kind.TEXT: 8, Kind.CODE: 8, Kind.CATEGORY: 4, Kind.NUMBER: 5}
_ONE = 1 << 16  # budgets are fixed-point numbers, so that every language rounds them alike
_PAPER_HASHES = 20
_WORDS = struct.Struct(">16H")


def hasher(schema: Schema, name: str, master: bytes) -> Hasher:
    if schema.encoding.profile is Profile.PAPER:
        return partial(_double_hashes, _key(master, f"sha1/{name}"), _key(master, f"md5/{name}"))
    # Names share a key, so that a given name and a surname in each other's columns set the same bits.
    key = _key(master, "names" if schema.fields[name].kind is Kind.NAME else f"field/{name}")
    return partial(_independent_draws, key, _budget(schema, name))


def _key(master: bytes, label: str) -> bytes:
    return HKDFExpand(SHA256(), 32, f"pivotlink/1/encoding/{label}".encode()).derive(master)


def _budget(schema: Schema, name: str) -> int:
    evidence = {other: _EVIDENCE[field.kind] * Fraction(str(field.weight)) for other, field in schema.fields.items()}
    return floor(_ONE * _DRAWS * evidence[name] / sum(evidence.values()))


def _independent_draws(key: bytes, budget: int, token: bytes, tokens_in_value: int) -> list[int]:
    """The start of the token's own stream of positions, as long as its even share of the budget.

    The stream's first word rounds the share up or down. Shares are thus right on average even where a long value
    has more tokens than draws, and a token sets the same bits, or a few more or fewer, in every value that has it.
    """
    words = _block(key, 0, token)
    count = (budget // tokens_in_value + words[0]) // _ONE
    while len(words) <= count:
        words += _block(key, len(words) // 16, token)
    return [word % BITS[Profile.DEFAULT] for word in words[1 : count + 1]]


def _block(key: bytes, number: int, token: bytes) -> tuple[int, ...]:
    return _WORDS.unpack(hmac.digest(key, bytes([number]) + token, "sha256"))


def _double_hashes(sha1_key: bytes, md5_key: bytes, token: bytes, _tokens_in_value: int) -> list[int]:
    """Equation 1 of Sehili and Rahm."""
    first = int.from_bytes(hmac.digest(sha1_key, token, "sha1"))
    step = int.from_bytes(hmac.digest(md5_key, token, "md5"))
    return [(first + i * step) % BITS[Profile.PAPER] for i in range(_PAPER_HASHES)]
