"""The arithmetic of the key agreement, as set out in docs/spec/protocol.md. No I/O and no randomness."""

import hashlib
import hmac
from collections.abc import Sequence
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

from data_owner.messages.errors import MismatchError
from protocol.messages import Confirmation, KeyShare, Role
from protocol.studies import WrappedKey

_PROTOCOL = "pivotlink/1"
START_AGAIN = "No record was sent. Delete the project, and start again with a new invitation."

# In this order: another key spoils all three tags, and another schema spoils the encoder's as well.
_MISMATCHES = {
    "key": "The other owner's secret differs from yours, or the linkage unit changed a message on the way.",
    "terms": "The other owner's terms or schema differ from yours, so the invitation was changed on the way.",
    "encoder": "The other owner's encoder differs from yours. Install the same release of Pivotlink on both sides.",
}


@dataclass(frozen=True)
class Exchange:
    """One owner's half of an X25519 exchange, authenticated by the invitation's secret."""

    project_id: str
    role: Role
    secret: bytes = field(repr=False)
    private_key: bytes = field(repr=False)

    def share(self) -> KeyShare:
        """What this owner posts: its public key, under a tag that only a holder of the invitation can make."""
        public_key = X25519PrivateKey.from_private_bytes(self.private_key).public_key().public_bytes_raw()
        return KeyShare(public_key=public_key.hex(), tag=self._share_tag(self.role, public_key))

    def master(self, partner: KeyShare) -> bytes:
        """The key that both owners arrive at, once the other's share has passed its tag."""
        theirs = bytes.fromhex(partner.public_key)
        if not hmac.compare_digest(partner.tag, self._share_tag(self.role.partner, theirs)):
            raise MismatchError(
                "The other owner's part of the secret was not made with this invitation, "
                f"or the linkage unit changed it on the way. {START_AGAIN}",
                code="key-share-forged",
            )
        private_key = X25519PrivateKey.from_private_bytes(self.private_key)
        try:
            shared = private_key.exchange(X25519PublicKey.from_public_bytes(theirs))
        except ValueError:  # a point of low order, which would force a known secret
            raise MismatchError(
                f"The other owner's part of the secret is unusable. {START_AGAIN}", code="key-share-unusable"
            ) from None
        ours = private_key.public_key().public_bytes_raw()
        public_keys = (ours, theirs) if self.role is Role.INVITER else (theirs, ours)
        return derive(shared, self.project_id, "master", *public_keys, salt=self.secret)

    def _share_tag(self, role: Role, public_key: bytes) -> str:
        return _tag(derive(self.secret, self.project_id, "auth"), role, public_key)


def confirmation(master: bytes, project_id: str, role: Role, agreement: str, encoder_digest: bytes) -> Confirmation:
    """Every tag is keyed, so the linkage unit cannot test a guess at the schema against one."""
    key = derive(master, project_id, "confirm")
    return Confirmation(
        key=_tag(key, role, "key"),
        terms=_tag(key, role, "terms", hashlib.sha256(agreement.encode()).digest()),
        encoder=_tag(key, role, "encoder", encoder_digest),
    )


def check_confirmation(received: Confirmation, expected: Confirmation) -> None:
    """Name the first thing on which the owners differ, if any."""
    for part, cause in _MISMATCHES.items():
        if not hmac.compare_digest(getattr(received, part), getattr(expected, part)):
            raise MismatchError(f"{cause} {START_AGAIN}", code="confirmation-differs", part=part)


def fingerprint(master: bytes, project_id: str) -> str:
    """128 bits, in groups that can be read out on the phone."""
    return derive(master, project_id, "fingerprint")[:16].hex(" ", 2)


def derive(key: bytes, project_id: str, purpose: str, *context: bytes, salt: bytes | None = None) -> bytes:
    """A key of 32 bytes for one purpose in one project, by HKDF-SHA256."""
    return HKDF(SHA256(), 32, salt, frame(_PROTOCOL, project_id, purpose, *context)).derive(key)


def _tag(key: bytes, *parts: str | bytes) -> str:
    return hmac.digest(key, frame(*parts), "sha256").hex()


def frame(*parts: str | bytes) -> bytes:
    """Each part after its length, so that no two lists of parts give the same bytes."""
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return b"".join(len(part).to_bytes(4, "big") + part for part in encoded)


def exchange_id(project_id: str, position: int, name: str, agreement: str, *amendment: str) -> str:
    """What stands for the project's ID in the inviter's exchange with one partner.

    Every key and tag of that exchange depends on it, and so on the partner's seat and on the whole agreement.
    A later seat's also depends on the digest of the `amendment` that invites it, and so on all before that.
    """
    seat = hashlib.sha256(frame("pivotlink/study/1", str(position), name, agreement, *amendment))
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
            f"The owners' secret was not wrapped for you, or the linkage unit changed it on the way. {START_AGAIN}",
            code="wrapped-key-forged",
        ) from None


def study_fingerprint(study_key: bytes, project_id: str, names: Sequence[str], agreement: str) -> str:
    """128 bits that cover the key, the list of parties and the agreement, to be read out on the phone."""
    covered = hashlib.sha256(frame(*names, agreement)).digest()
    return derive(study_key, project_id, "study-fingerprint", covered)[:16].hex(" ", 2)


def amendment_tag(study_key: bytes, project_id: str, act: str, digest: str, party: str) -> str:
    """The tag with which a party proposes or accepts the amendment with this digest."""
    return _tag(derive(study_key, project_id, "amendment"), act, digest, party)


def export_key(study_key: bytes, project_id: str) -> bytes:
    """The key behind the pseudonyms of exports. It tells nothing of the study's key, so it may outlive that."""
    return derive(study_key, project_id, "export")
