"""A study's key agreement straight from docs/spec/protocol.md. It shares no code with `data_owner`."""

import hashlib
import hmac
import json

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def frame(*parts):
    parts = [part.encode() if isinstance(part, str) else part for part in parts]
    return b"".join(len(part).to_bytes(4, "big") + part for part in parts)


def sha256(content):
    return hashlib.sha256(content).digest()


def derive(key, project_id, purpose, *context, salt=bytes(32)):
    """RFC 5869, for one block."""
    info = frame("pivotlink/1", project_id, purpose, *context)
    return hmac.digest(hmac.digest(salt, key, "sha256"), info + b"\x01", "sha256")


def tag(key, *parts):
    return hmac.digest(key, frame(*parts), "sha256").hex()


def key_wrap(key, content):
    """RFC 3394, section 2.2.1."""
    aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    check, blocks = b"\xa6" * 8, [content[at : at + 8] for at in range(0, len(content), 8)]
    for step in range(6 * len(blocks)):
        both = aes.update(check + blocks[step % len(blocks)])
        check, blocks[step % len(blocks)] = (int.from_bytes(both[:8]) ^ (step + 1)).to_bytes(8), both[8:]
    return check + b"".join(blocks)


def exchange(study, position, given):
    """All that passes between the inviter and one partner, from their secret, private keys and encoder digest."""
    agreement, secret = study["agreement"], bytes.fromhex(given["secret"])
    seat = sha256(frame("pivotlink/study/1", str(position), given["name"], agreement))
    bound = f"{study['project_id']}/{seat.hex()}"
    private = {role: X25519PrivateKey.from_private_bytes(bytes.fromhex(key)) for role, key in given["private"].items()}
    public = {role: key.public_key().public_bytes_raw() for role, key in private.items()}
    shared = private["inviter"].exchange(private["joiner"].public_key())
    pairwise = derive(shared, bound, "master", public["inviter"], public["joiner"], salt=secret)
    auth, confirm = derive(secret, bound, "auth"), derive(pairwise, bound, "confirm")
    return {
        "exchange_id": bound,
        "key_share": {role: {"public_key": key.hex(), "tag": tag(auth, role, key)} for role, key in public.items()},
        "pairwise_key": pairwise.hex(),
        "confirmation": {
            role: {
                "key": tag(confirm, role, "key"),
                "terms": tag(confirm, role, "terms", sha256(agreement.encode())),
                "encoder": tag(confirm, role, "encoder", bytes.fromhex(given["encoder_digest"])),
            }
            for role in public
        },
        "wrapped": key_wrap(derive(pairwise, bound, "wrap"), bytes.fromhex(study["study_key"])).hex(),
    }


def from_the_key(study):
    """What every party derives."""
    key, names = bytes.fromhex(study["study_key"]), json.loads(study["agreement"])["terms"]["parties"]
    covered = sha256(frame(*names, study["agreement"]))
    return {
        "fingerprint": derive(key, study["project_id"], "study-fingerprint", covered)[:16].hex(" ", 2),
        "export_key": derive(key, study["project_id"], "export").hex(),
    }
