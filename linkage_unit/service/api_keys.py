"""API keys: who may create projects."""

import re
import time

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.service.access import digest, is_token_of, new_token
from linkage_unit.store import Store
from linkage_unit.store.database import audit
from linkage_unit.store.models import ApiKey
from protocol.errors import Cause, InputError, RefusedError

# The name of the key in the settings, which is never stored: it may be guessable, and must lapse when they change.
_PRESET = "preset"
_NAME = re.compile(r"\w[\w.@-]{0,63}")


def identify_key(store: Store, preset: str | None, key: str) -> str:
    """The name of the API key that a caller has shown: the preset one, or a stored one that is not revoked."""
    if preset and is_token_of(key, digest(preset)):
        return _PRESET
    with store.database.read() as session:
        if found := session.scalar(select(ApiKey).filter_by(digest=digest(key), revoked_at=None)):
            return found.name
    raise RefusedError(Cause.WRONG_API_KEY, "The API key is wrong or revoked. Ask the linkage unit's operator for one.")


def add_key(store: Store, name: str) -> str:
    """Makes an API key under a name that has never been used, and returns it. Only its digest is kept."""
    if not _NAME.fullmatch(name):
        raise InputError(
            "A key's name has 1 to 64 letters, digits or . _ @ - signs, such as cancer-registry.",
            code="bad-api-key-name",
        )
    with store.database.write(exclusive=True) as session:
        if name == _PRESET or session.get(ApiKey, name) is not None:
            raise InputError(
                f"The name {name} is taken, and stays so for the audit trail.", code="api-key-name-taken", name=name
            )
        return _add(session, "operator", name)


def add_first_key(store: Store) -> str | None:
    """Makes and returns an API key, unless one has ever been stored."""
    with store.database.write(exclusive=True) as session:
        return None if session.scalar(select(ApiKey).limit(1)) else _add(session, "server", "first")


def list_keys(store: Store) -> list[ApiKey]:
    """The stored API keys, revoked ones too, oldest first."""
    with store.database.read() as session:
        return list(session.scalars(select(ApiKey).order_by(ApiKey.created_at)))


def revoke_key(store: Store, name: str) -> None:
    """Stops an API key from working. The projects that it created carry on."""
    if name == _PRESET:
        raise InputError("The preset key is not stored.", code="api-key-is-preset")
    with store.database.write(exclusive=True) as session:
        key = session.get(ApiKey, name) if _NAME.fullmatch(name) else None
        if key is None:
            raise InputError("No key has that name.", code="no-such-api-key")
        if key.revoked_at is None:
            key.revoked_at = time.time()
            audit(session, "operator", "key-revoked", name)


def _add(session: Session, actor: str, name: str) -> str:
    key = new_token()
    session.add(ApiKey(name=name, digest=digest(key)))
    audit(session, actor, "key-added", name)
    return key
