"""API keys: who may create projects."""

import re
import time

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.service.access import digest, matches, new_token
from linkage_unit.store import Store
from linkage_unit.store.database import audit
from linkage_unit.store.models import ApiKey
from protocol.errors import Cause, InputError, RefusedError

# The key in PIVOTLINK_API_KEY is never stored: it may be guessable, and it must lapse when the variable changes.
_PRESET = "preset"
_NAME = re.compile(r"\w[\w.@-]{0,63}")


def identify_key(store: Store, preset: str | None, key: str) -> str:
    """The key's name."""
    if preset and matches(key, digest(preset)):
        return _PRESET
    with store.database.read() as session:
        if name := session.scalar(select(ApiKey.name).filter_by(digest=digest(key), revoked_at=None)):
            return name
    raise RefusedError(Cause.WRONG_API_KEY, "The API key is wrong or revoked. Ask the linkage unit's operator for one.")


def add_key(store: Store, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError("A key's name has 1 to 64 letters, digits or . _ @ - signs, such as cancer-registry.")
    with store.database.write(exclusive=True) as session:
        if name == _PRESET or session.get(ApiKey, name) is not None:
            raise InputError(f"The name {name} is taken, and stays so for the audit trail. Choose another.")
        return _add(session, "operator", name)


def add_first_key(store: Store) -> str | None:
    """Makes a key unless there has ever been one."""
    with store.database.write(exclusive=True) as session:
        return None if session.scalar(select(ApiKey).limit(1)) else _add(session, "server", "first")


def list_keys(store: Store) -> list[ApiKey]:
    with store.database.read() as session:
        return list(session.scalars(select(ApiKey).order_by(ApiKey.created_at)))


def revoke_key(store: Store, name: str) -> None:
    if name == _PRESET:
        raise InputError("The preset key is not stored. Change or unset PIVOTLINK_API_KEY, and restart the server.")
    with store.database.write(exclusive=True) as session:
        key = session.get(ApiKey, name) if _NAME.fullmatch(name) else None
        if key is None:
            raise InputError("No key has that name. `linkage-unit keys list` shows the names.")
        if key.revoked_at is None:
            key.revoked_at = time.time()
            audit(session, "operator", "key-revoked", name)


def _add(session: Session, actor: str, name: str) -> str:
    key = new_token()
    session.add(ApiKey(name=name, digest=digest(key)))
    audit(session, actor, "key-added", name)
    return key
