"""What a home believes of the amendments that the linkage unit shows it: only what the owners' own tags prove.

The proposer and each member who accepts make a tag under the study's key, which the linkage unit never has. External
filters have no such key, and so no tags.
"""

import hmac
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from data_owner.messages.errors import MismatchError
from data_owner.messages.terms import changes_of
from data_owner.project import keys
from data_owner.project.client import Status
from data_owner.project.state import KeptAmendment, Saved
from protocol import amendments as wire
from protocol.amendments import AmendmentRecord, Membership, digest_of
from protocol.errors import InputError
from protocol.terms import Terms


@dataclass(frozen=True, kw_only=True)
class Amendment:
    """A change of a standing study's members or terms, which the party `by` has proposed.

    Until it is `in_effect`, it waits for the members `to_accept` and the new seats `to_join`, and then for the proposer
    to hand on the key. Only `amend` gives the `invitations`, by name.
    """

    number: int
    digest: str
    by: str
    add: tuple[str, ...]
    reinvite: tuple[str, ...]
    remove: tuple[str, ...]
    max_submissions: int | None
    keep_days: int | None
    changes: tuple[str, ...]
    in_effect: bool
    to_accept: tuple[str, ...] = ()
    to_join: tuple[str, ...] = ()
    invitations: dict[str, str] = field(default_factory=dict, repr=False, compare=False)


def as_shown(
    text: str,
    *,
    in_effect: bool,
    before: Terms | None = None,
    to_accept: tuple[str, ...] = (),
    to_join: tuple[str, ...] = (),
) -> Amendment:
    """The amendment with this text, which would change the terms `before` it."""
    read = wire.Amendment.read(text)
    return Amendment(
        **read.model_dump(exclude={"version", "previous", "nonce"}),
        digest=digest_of(text),
        changes=changes_of(read, before),
        in_effect=in_effect,
        to_accept=to_accept,
        to_join=to_join,
    )


def tag(saved: Saved, act: Literal["propose", "accept"], text: str, party: str) -> str | None:
    """What shows that an owner, and not the linkage unit, has done this in the party's name."""
    if not saved.master:
        return None
    return keys.amendment_tag(bytes.fromhex(saved.master), saved.project_id, act, digest_of(text), party)


def following(saved: Saved, status: Status) -> Saved:
    """The state with the amendments that are in effect at the linkage unit, each of them verified.

    Those that it no longer has are lost, until it has them again or a later one has taken effect.
    """
    texts = [record.text for record in status.amendments]
    if not _can_verify(saved):  # then only what the invitation has brought counts
        vouched = [*(kept.text for kept in saved.amendments), saved.admission]
        if saved.is_seated or texts[: len(vouched)] != vouched:
            return saved
        texts = texts[: len(vouched)]
    if texts == [kept.text for kept in saved.amendments]:
        return saved
    known = {kept.text: kept for kept in (*saved.amendments, *saved.lost_amendments)}
    membership = Membership.of(saved.project_id, saved.first_agreed.terms)
    for record in status.amendments[: len(texts)]:
        is_vouched = record.text in known or record.text == saved.admission
        if not is_vouched and _still_to_accept(saved, membership, record):
            raise _forged("is said to be in effect, though not every owner has accepted it")
        membership = _amended(membership, record.text)
    chain = tuple(known.get(text) or KeptAmendment(text=text, noted_at=datetime.now(UTC)) for text in texts)
    lost = tuple(kept for kept in known.values() if kept.read.number > membership.number)
    followed = saved.model_copy(update={"amendments": chain, "lost_amendments": lost})
    if not followed.is_seated and saved.admission:
        _amended(membership, saved.admission)
    return followed


def open_proposal(saved: Saved, status: Status) -> Amendment | None:
    """The verified proposal that has not taken effect yet. Whom it waits for to accept follows from the tags alone."""
    if not (proposal := status.proposal):
        return None
    before = saved.membership_after(len(saved.amendments))
    if _can_verify(saved):
        to_accept = _still_to_accept(saved, before, proposal)
    elif proposal.text == saved.admission:
        to_accept = tuple(name for name in saved.membership.members if name in proposal.to_accept)
    else:
        return None
    read = wire.Amendment.read(proposal.text)
    if read.number < saved.last_proposal:
        raise _forged("is older than one that you have proposed or accepted since")
    to_join = tuple(name for name in read.invited if name in proposal.to_join)
    return as_shown(proposal.text, in_effect=False, before=before.terms, to_accept=to_accept, to_join=to_join)


def _can_verify(saved: Saved) -> bool:
    return bool(saved.master or not saved.first_agreed.record_schema)


def _still_to_accept(saved: Saved, before: Membership, record: AmendmentRecord) -> tuple[str, ...]:
    """It raises unless the amendment follows on from `before`, and every tag that it has is right."""
    _amended(before, record.text)
    read = wire.Amendment.read(record.text)
    accepted = [name for name in before.must_accept(read) if name in record.acceptances]
    if not _is_right(record.tag, tag(saved, "propose", record.text, read.by)):
        raise _forged(f"was not proposed by {read.by}")
    for name in accepted:
        if not _is_right(record.acceptances[name], tag(saved, "accept", record.text, name)):
            raise _forged(f"has an acceptance that {name} did not make")
    return tuple(name for name in before.must_accept(read) if name not in accepted)


def _is_right(received: str | None, expected: str | None) -> bool:
    return hmac.compare_digest(received or "", expected or "")


def _amended(before: Membership, text: str) -> Membership:
    try:
        return before.amended(text)
    except InputError:
        raise _forged("does not follow from the study's members and terms") from None


def _forged(fault: str) -> MismatchError:
    return MismatchError(
        f"The linkage unit shows an amendment that {fault}. You have handed the owners' secret to nobody on account of "
        "it. Tell the other owners and the operator.",
        code="amendment-forged",
    )
