"""Encrypting a home's files under a passphrase: scrypt makes the key, and AES-256-GCM encrypts each file."""

import secrets
import unicodedata
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import BaseModel, ConfigDict

from protocol.errors import InputError
from protocol.messages import Hex128

# OWASP's advice for scrypt: a guess takes 128 MiB and a few tenths of a second. Another cost is another format.
_COST = {"n": 2**17, "r": 8, "p": 1}
_NONCE_BYTES = 12
_TAG_BYTES = 16

_LEAST_CHARACTERS = 12
_LEAST_TRIPLES = 9  # of the ten that twelve characters have


class Envelope(BaseModel):
    """The content of `pivotlink.json` in a home that has a passphrase."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, ser_json_bytes="base64", val_json_bytes="base64"
    )

    version: Literal["encrypted-1"]
    salt: Hex128
    state: bytes
    checksum: str | None = None  # which tells damage from a wrong passphrase


def refuse_if_weak(passphrase: str) -> None:
    """A new passphrase must be long, and not owe its length to padding, repeats or counting.

    That is judged by its distinct triples of adjacent characters, without those like `aaa`, `abc` and `321`.
    So `passwordpassword` has 8, `123456789012` has 2, and `correct horse` has 11.
    """
    text = " ".join(unicodedata.normalize("NFC", passphrase).split())
    codes = [ord(character) for character in text.lower()]
    triples = {(a, b, c) for a, b, c in zip(codes, codes[1:], codes[2:], strict=False) if not -1 <= b - a == c - b <= 1}
    if len(text) < _LEAST_CHARACTERS or len(triples) < _LEAST_TRIPLES:
        raise InputError(
            f"That passphrase is too easy to guess. It needs at least {_LEAST_CHARACTERS} characters that do not just "
            "repeat or count up. Use four or more words that have nothing to do with each other.",
            code="weak-passphrase",
        )


class HomeKey:
    """The key that a passphrase gives with a salt. Without a salt, it is a new key, and no weak one is made."""

    def __init__(self, passphrase: str, salt: str | None = None) -> None:
        if not salt:
            refuse_if_weak(passphrase)
        self.salt = salt or secrets.token_hex(16)
        # Systems differ in how they spell an accented letter, and a home may be restored on another system.
        typed = unicodedata.normalize("NFC", passphrase).encode(errors="surrogatepass")
        self._aes = algorithms.AES256(Scrypt(bytes.fromhex(self.salt), 32, **_COST).derive(typed))

    def encrypt(self, content: bytes, name: str) -> bytes:
        """The nonce, the ciphertext and the tag. The tag covers `name`, so one file cannot stand in for another."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        encryptor = Cipher(self._aes, modes.GCM(nonce)).encryptor()  # the one-call AESGCM stops at 2 GiB
        encryptor.authenticate_additional_data(name.encode())
        return b"".join((nonce, encryptor.update(content), encryptor.finalize(), encryptor.tag))

    def decrypt(self, encrypted: bytes, name: str) -> bytes | None:
        """What `encrypt` was given, or None if this is another key or the file has changed."""
        try:
            decryptor = Cipher(self._aes, modes.GCM(encrypted[:_NONCE_BYTES], encrypted[-_TAG_BYTES:])).decryptor()
            decryptor.authenticate_additional_data(name.encode())
            return decryptor.update(memoryview(encrypted)[_NONCE_BYTES:-_TAG_BYTES]) + decryptor.finalize()
        except (InvalidTag, ValueError):
            return None
