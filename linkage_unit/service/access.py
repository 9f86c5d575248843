"""Tokens, and what they open. A project that is unknown, expired or someone else's gets one and the same refusal."""

import hashlib
import hmac
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlalchemy.orm import Session, object_session

from linkage_unit.store import Store
from linkage_unit.store.database import lock_project
from linkage_unit.store.folder import PROJECT_ID
from linkage_unit.store.models import LockedToken, Party, Project
from protocol.errors import Cause, RefusedError
from protocol.terms import Delivery, Terms


@dataclass(frozen=True)
class Caller:
    """Someone who has shown a token for the seat at `position` in a project, whose present terms are `terms`."""

    project_id: str
    position: int
    name: str
    terms: Terms
    shown: bytes = field(repr=False)  # the token's digest

    def seat(self, project: Project, *, incoming: bool = False) -> Party:
        """The caller's party, which must not have left or been locked out since its token was checked.

        A home that the open proposal has invited is refused, unless the call is one for `incoming` homes too.
        """
        party = next(
            (party for party in project.parties if self.shown in (party.token_digest, party.join_digest)), None
        )
        if party is None:
            raise _refusal(object_session(project), project, self.shown)
        if not incoming and party in project.incoming:
            raise RefusedError(Cause.OUT_OF_ORDER, "The amendment that gives you this seat has not taken effect yet.")
        return party


def require_result(terms: Terms, served: Delivery) -> None:
    """Refuses a project that belongs to the other version of the routes than the one that gives `served`."""
    if terms.result is not served:
        version = "/v2" if terms.result is Delivery.KEYS else "/v1"
        raise RefusedError(
            Cause.WRONG_VERSION, f"The project's result is {terms.result}, so only the routes under {version} serve it."
        )


def new_token() -> str:
    """A new token or API key. The prefix keeps it from starting with a dash, which commands take for an option."""
    return "pl_" + secrets.token_urlsafe(32)


def digest(token: str) -> bytes:
    """What is stored in place of a token. A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).digest()


def is_token_of(token: str, expected: bytes | None) -> bool:
    """Whether the token has the `expected` digest, compared in constant time. No token has a digest of None."""
    return expected is not None and hmac.compare_digest(digest(token), expected)


def is_unused(session: Session, project: Project, token: str) -> bool:
    """Whether the token is none that opens a seat of the project, or has been locked out of one."""
    live = {known for party in project.parties for known in (party.join_digest, party.token_digest)}
    return digest(token) not in live and not session.get(LockedToken, (project.id, digest(token)))


def no_access() -> RefusedError:
    """The one refusal that does not tell whether the project exists."""
    return RefusedError(
        Cause.WRONG_PROJECT_OR_TOKEN,
        "The token is wrong, or there is no such project: it may have expired, or an owner may have deleted it.",
    )


def identify_owner(store: Store, project_id: str, token: str) -> Caller:
    """The party of the project whose own token this is."""
    return _identify(store, project_id, token, lambda party: party.token_digest)


def identify_invitee(store: Store, project_id: str, join_token: str) -> Caller:
    """The seat in the project that this join token invites to, whether or not the invitation can still be used."""
    return _identify(store, project_id, join_token, lambda party: party.join_digest)


@contextmanager
def reading(store: Store, project_id: str) -> Iterator[tuple[Session, Project]]:
    """A transaction that reads a project, which must exist and not have expired."""
    if not PROJECT_ID.fullmatch(project_id):
        raise no_access()
    with store.database.read() as session:
        yield session, _live(session.get(Project, project_id))


@contextmanager
def changing(store: Store, project_id: str) -> Iterator[tuple[Session, Project]]:
    """A transaction that holds the lock of a project, which must exist and not have expired."""
    with store.database.write() as session:
        yield session, _live(lock_project(session, project_id))


def _identify(store: Store, project_id: str, token: str, digest_of: Callable[[Party], bytes | None]) -> Caller:
    with reading(store, project_id) as (session, project):
        for party in project.parties:
            if is_token_of(token, digest_of(party)):
                return Caller(project_id, party.position, party.name, project.agreed, digest(token))
        raise _refusal(session, project, digest(token))


def _refusal(session: Session | None, project: Project, shown: bytes) -> RefusedError:
    if not (session and session.get(LockedToken, (project.id, shown))):
        return no_access()
    return RefusedError(
        Cause.LOCKED_OUT,
        "This home or invitation is locked out. Its seat was revoked, removed or invited anew, or the amendment that "
        "invited it has ended. Ask the inviter.",
    )


def _live(project: Project | None) -> Project:
    if project is None or project.expired:
        raise no_access()
    return project
