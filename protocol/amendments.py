"""Amendments: how the members and the terms of a standing study change, while its first agreement never does.

An amendment is JSON text, and is hashed as it was written. Each names the digest of the one before, so those in effect
form a chain. The owners and the linkage unit work out the present members from that chain, with the same function.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError

from protocol.errors import InputError, describe_faults
from protocol.messages import Hex128, Hex256, Reply, Request, Token
from protocol.names import PartyName
from protocol.terms import MAX_KEEP_DAYS, MAX_PARTIES, MAX_SUBMISSIONS, Terms

MAX_AMENDMENTS = 1000  # proposals in a study's life

_Names = Annotated[tuple[PartyName, ...], Field(max_length=MAX_PARTIES)]
_Tag = Annotated[
    Hex256 | None, Field(description="Under the study's key. It is null only if the filters are external.")
]


class Amendment(Request):
    """What an amendment's text holds."""

    version: Literal[1] = 1
    number: int = Field(ge=1, le=MAX_AMENDMENTS, description="Above that of every earlier proposal.")
    previous: Hex256 = Field(description="The digest of the last amendment in effect, or else of the project's ID.")
    nonce: Hex128
    by: PartyName
    add: _Names = ()
    reinvite: _Names = ()
    remove: _Names = ()
    max_submissions: int | None = Field(None, ge=1, le=MAX_SUBMISSIONS)
    keep_days: int | None = Field(None, ge=1, le=MAX_KEEP_DAYS, description="Counted from the study's creation.")

    @classmethod
    def read(cls, text: str) -> Self:
        """Parses the text, or raises an `InputError` that does not repeat it."""
        try:
            return cls.model_validate_json(text, strict=True)
        except ValidationError as error:
            raise _invalid(describe_faults(error.errors(), unknown_key="has an unknown key")) from None

    @property
    def invited(self) -> tuple[str, ...]:
        """The seats that get an invitation."""
        return self.add + self.reinvite


class Proposal(Request):
    """An amendment, and the invitations to its new seats."""

    text: str = Field(max_length=8192, description="An `Amendment` as JSON. Its digest is the SHA-256 of this text.")
    tag: _Tag = None
    join_tokens: dict[str, Token] = Field(
        {}, repr=False, description="A new random token for each name in `add` and `reinvite`."
    )


class Acceptance(Request):
    """One member's consent to the amendment with this digest."""

    digest: Hex256
    tag: _Tag = None


class AmendmentRecord(Reply):
    """An amendment as it was proposed, and the tag of each member that has accepted it, by name."""

    text: str
    tag: _Tag = None
    acceptances: dict[str, Hex256 | None] = Field({})


class OpenAmendment(AmendmentRecord):
    """The proposal that has not yet taken effect, and who it waits for."""

    to_accept: list[str]
    to_join: list[str] = Field(description="The new seats whose invitations have not been used.")
    to_be_keyed: list[str] = Field(description="The new seats that the proposer has not yet left the study's key.")
    invitation_expires_at: datetime


@dataclass(frozen=True)
class Membership:
    """A study as its amendments have left it.

    `terms.names` has everybody who has ever been a member, so that no position changes and no name is used again.
    `digest` is what the next amendment gives as `previous`, and `number` is that of the last one in effect.
    """

    terms: Terms
    inviter: str
    removed: frozenset[str]
    digest: str
    number: int

    @classmethod
    def of(cls, project_id: str, terms: Terms, texts: Iterable[str] = ()) -> "Membership":
        """The study that began with `terms`, after the amendments with these texts."""
        membership = cls(terms, terms.names[0], frozenset(), digest_of(project_id), 0)
        for text in texts:
            membership = membership.amended(text)
        return membership

    @property
    def members(self) -> tuple[str, ...]:
        """A party that has left stays a member until an amendment removes it, since no tag proves a departure."""
        return tuple(name for name in self.terms.names if name not in self.removed)

    def must_accept(self, amendment: Amendment) -> tuple[str, ...]:
        """Every member but the proposer, and those whom the amendment locks out."""
        excused = {amendment.by, *amendment.reinvite, *amendment.remove}
        return tuple(name for name in self.members if name not in excused)

    def amended(self, text: str) -> "Membership":
        """The study after one more amendment. Raises an `InputError` if that cannot follow."""
        amendment = Amendment.read(text)
        if fault := next(self._faults(amendment), None):
            raise _invalid(fault)
        changes = amendment.model_dump(include={"max_submissions", "keep_days"}, exclude_none=True)
        if amendment.add:
            changes["parties"] = self.terms.names + amendment.add
        return Membership(
            self.terms.model_copy(update=changes),
            amendment.by if self.inviter in amendment.remove else self.inviter,
            self.removed | set(amendment.remove),
            digest_of(text),
            amendment.number,
        )

    def _faults(self, amendment: Amendment) -> Iterator[str]:
        locked_out, names = amendment.reinvite + amendment.remove, self.terms.names + amendment.add
        if not self.terms.standing:
            yield "only a standing study can be amended"
        if amendment.previous != self.digest or amendment.number <= self.number:
            yield "it does not follow the last amendment that took effect"
        for name in (amendment.by, *locked_out):
            if name not in self.members:
                yield f"{name} is not a member. The members are: {', '.join(self.members)}"
        if amendment.by != self.inviter and self.inviter not in locked_out:
            yield f"only the inviter, {self.inviter}, proposes amendments"
        if amendment.by in locked_out:
            yield "nobody reinvites or removes their own seat"
        if len(set(locked_out)) != len(locked_out):
            yield "it reinvites or removes a party twice"
        if len({name.casefold() for name in names}) != len(names):
            yield "a new party needs a name that the study has never used"
        if len(names) > MAX_PARTIES:
            yield f"a study has at most {MAX_PARTIES} parties, counting those that have gone"
        if (amendment.max_submissions or MAX_SUBMISSIONS) < self.terms.max_submissions:
            yield f"the cap on submissions can only be raised, and is {self.terms.max_submissions} now"
        if not (locked_out or amendment.add or amendment.max_submissions or amendment.keep_days):
            yield "it changes nothing"


def digest_of(text: str) -> str:
    """SHA-256 of an amendment's text, or of the project's ID, in hex."""
    return hashlib.sha256(text.encode()).hexdigest()


def _invalid(fault: str) -> InputError:
    return InputError(f"The amendment is not possible: {fault}.", code="invalid-amendment")
