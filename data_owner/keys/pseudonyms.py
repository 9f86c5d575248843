"""The pseudonyms that a recipient knows people by, as docs/spec/exports.md sets them out."""

import hmac
import unicodedata

import polars as pl

from data_owner.keys.refs import make_refs
from protocol.errors import InputError

_PURPOSE = b"pivotlink/export/1\0"
# It is no 16-byte person key, so the check code is no part of anybody's pseudonym.
_CHECK = b"check"
_CHECK_BYTES = 4  # enough to show a slip, and short enough to read out


class Recipient:
    """One recipient of a study's exports. The case and spacing of its name do not matter."""

    def __init__(self, name: str, export_key: bytes) -> None:
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
        # Z is white space. C has tabs and line breaks, and the invisible marks that come with pasted text.
        levelled = "".join(character for character in folded if unicodedata.category(character)[0] not in "ZC")
        if not any(map(str.isalnum, levelled)):
            raise InputError("The recipient needs a name, which every owner must give alike.", code="no-recipient")
        self._key = hmac.digest(export_key, _PURPOSE + levelled.encode(), "sha256")

    @property
    def check_code(self) -> str:
        """Owners who see the same code have the same study and the same recipient."""
        return hmac.digest(self._key, _CHECK, "sha256")[:_CHECK_BYTES].hex("-", 2)

    def pseudonyms(self, person_keys: pl.Series) -> pl.Series:
        """A pseudonym for each person key. Both are 32 hexadecimal digits."""
        return make_refs(person_keys.str.decode("hex"), self._key).bin.encode("hex")
