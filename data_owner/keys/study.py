"""The arithmetic of a study's key, as set out in docs/protocol.md. No I/O and no randomness.

The inviter draws the key. It runs the two owners' exchange with each partner, and wraps the key under the result.
"""

import hashlib
from collections.abc import Sequence

from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

from data_owner.errors import MismatchError
from data_owner.keys.exchange import START_AGAIN, derive, frame
from protocol.studies import WrappedKey


def exchange_id(project_id: str, position: int, name: str, agreement: str) -> str:
    """What stands for the project's ID in the inviter's exchange with one partner.

    Every key and tag of that exchange depends on it, and so on the partner's seat and on the whole agreement.
    """
    seat = hashlib.sha256(frame("pivotlink/study/1", str(position), name, agreement))
    return f"{project_id}/{seat.hexdigest()}"


def wrap(study_key: bytes, pairwise_key: bytes, exchange: str) -> WrappedKey:
    """The study's key, for the one partner of the exchange with this ID."""
    return WrappedKey(wrapped=aes_key_wrap(derive(pairwise_key, exchange, "wrap"), study_key).hex())


def unwrap(wrapped: WrappedKey, pairwise_key: bytes, exchange: str) -> bytes:
    """The study's key, if the inviter wrapped it for this partner."""
    try:
        return aes_key_unwrap(derive(pairwise_key, exchange, "wrap"), bytes.fromhex(wrapped.wrapped))
    except InvalidUnwrap:
        raise MismatchError(
            f"The study's key was not wrapped for you, or the linkage unit changed it on the way. {START_AGAIN}",
            code="wrapped-key-forged",
        ) from None


def study_fingerprint(study_key: bytes, project_id: str, names: Sequence[str], agreement: str) -> str:
    """128 bits that cover the key, the list of parties and the agreement, to be read out on the phone."""
    covered = hashlib.sha256(frame(*names, agreement)).digest()
    return derive(study_key, project_id, "study-fingerprint", covered)[:16].hex(" ", 2)


def export_key(study_key: bytes, project_id: str) -> bytes:
    """The key behind the pseudonyms of exports. It tells nothing of the study's key, so it may outlive that."""
    return derive(study_key, project_id, "export")
