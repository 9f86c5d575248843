"""The pseudonyms of an owner's people: refs for the linkage unit, and those of an export for its recipient.

Only this owner has the key of its refs. docs/spec/exports.md sets out the others.
"""

import hmac
import unicodedata

import polars as pl
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from protocol.errors import InputError
from protocol.wire import REF_BYTES

_BATCH_ROWS = 1 << 16  # so many labels are Python objects at a time
_PURPOSE = b"pivotlink/export/1\0"
# With or without a run's ID it is no 16-byte person key, so the check code is no part of anybody's pseudonym.
_CHECK = b"check"
_CHECK_BYTES = 4  # enough to show a slip, and short enough to read out


def make_refs(labels: pl.Series, ref_key: bytes) -> pl.Series:
    """The first 128 bits of HMAC-SHA256 of each label, as a Binary series. An ID's label is its UTF-8."""
    keyed = HMAC(ref_key, SHA256())

    def ref(label: bytes) -> bytes:
        mac = keyed.copy()  # twice as fast as keying again
        mac.update(label)
        return mac.finalize()[:REF_BYTES]

    refs = pl.Series("ref", dtype=pl.Binary)
    for start in range(0, len(labels), _BATCH_ROWS):
        batch = labels.slice(start, _BATCH_ROWS).cast(pl.Binary).to_list()
        refs.append(pl.Series([ref(label) for label in batch], dtype=pl.Binary))
    return refs


class Recipient:
    """One recipient of a study's exports. The case and spacing of its name do not matter."""

    def __init__(self, name: str, export_key: bytes) -> None:
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
        # Z is white space. C has tabs and line breaks, and the invisible marks that come with pasted text.
        levelled = "".join(character for character in folded if unicodedata.category(character)[0] not in "ZC")
        if not any(map(str.isalnum, levelled)):
            raise InputError("The recipient needs a name, which every owner must give alike.", code="no-recipient")
        self._key = hmac.digest(export_key, _PURPOSE + levelled.encode(), "sha256")

    def check_code(self, run_id: str | None = None) -> str:
        """Owners who see the same code have the same study, recipient and run. A run of release 2 has no ID."""
        return hmac.digest(self._key, _CHECK + bytes.fromhex(run_id or ""), "sha256")[:_CHECK_BYTES].hex("-", 2)

    def pseudonyms(self, person_keys: pl.Series) -> pl.Series:
        """A pseudonym for each person key. Both are 32 hexadecimal digits."""
        return make_refs(person_keys.str.decode("hex"), self._key).bin.encode("hex")
