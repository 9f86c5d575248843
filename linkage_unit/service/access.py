"""Tokens, and what they open. A project that is unknown, expired or someone else's gets one and the same refusal."""

import hashlib
import hmac
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy.orm import Session

from linkage_unit.store import Store
from linkage_unit.store.database import lock_project
from linkage_unit.store.folder import PROJECT_ID
from linkage_unit.store.models import Project
from protocol.errors import Cause, RefusedError
from protocol.messages import Role
from protocol.terms import Terms


@dataclass(frozen=True)
class Caller:
    """An owner who has shown its token."""

    project_id: str
    role: Role
    terms: Terms


def new_token() -> str:
    """The prefix keeps it from starting with a dash, which commands take for an option."""
    return "pl_" + secrets.token_urlsafe(32)


def digest(token: str) -> bytes:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).digest()


def matches(token: str, expected: bytes) -> bool:
    return hmac.compare_digest(digest(token), expected)


def no_access() -> RefusedError:
    return RefusedError(
        Cause.WRONG_PROJECT_OR_TOKEN,
        "The token is wrong, or there is no such project: it may have expired, or an owner may have deleted it.",
    )


def identify_owner(store: Store, project_id: str, token: str) -> Caller:
    with reading(store, project_id) as (_, project):
        for role, party in project.parties.items():
            if matches(token, party.token_digest):
                return Caller(project_id, role, Terms.model_validate_json(project.terms))
    raise no_access()


def check_join_token(store: Store, project_id: str, token: str) -> None:
    with reading(store, project_id) as (_, project):
        if not matches(token, project.join_digest):
            raise no_access()


@contextmanager
def reading(store: Store, project_id: str) -> Iterator[tuple[Session, Project]]:
    if not PROJECT_ID.fullmatch(project_id):
        raise no_access()
    with store.database.read() as session:
        yield session, _live(session.get(Project, project_id))


@contextmanager
def changing(store: Store, project_id: str) -> Iterator[tuple[Session, Project]]:
    with store.database.write() as session:
        yield session, _live(lock_project(session, project_id))


def _live(project: Project | None) -> Project:
    if project is None or project.expired or not project.parties:  # a delete can fall between the two statements
        raise no_access()
    return project
