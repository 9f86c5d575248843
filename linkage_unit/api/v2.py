"""`/v2`, the view of a study: a project whose named parties make numbered submissions, and get a key for each person.

A route's docstring is its description in the OpenAPI file.
"""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from linkage_unit.api.auth import KeyName, StudyInvitee, StudyOwner, TheUnit
from linkage_unit.api.bodies import (
    JSON_MEDIA_TYPE,
    MAX_PROPOSAL_BYTES,
    MAX_SEAL_BYTES,
    PACKED_CHUNK,
    documented,
    read_message,
    rows_as_json,
    take_chunk,
    take_claims,
    take_corrections,
    take_note,
    take_withdrawals,
    take_withdrawn,
    wants_packed,
)
from linkage_unit.service import amendments, handshake, projects, results, seals, submissions, withdrawn
from linkage_unit.service.status import status
from protocol.amendments import MAX_AMENDMENTS, Acceptance, Amendment, Proposal
from protocol.messages import MAX_CHUNKS, Confirmation, Join, KeyShare, Records
from protocol.pairs import row_type
from protocol.studies import (
    MAX_KEYS_PER_PAGE,
    NOTE_MEDIA_TYPE,
    Claims,
    Corrections,
    Founded,
    KeyPage,
    Mailbox,
    OpenSubmission,
    Seated,
    StudyOutcome,
    StudyState,
    StudyStatus,
    SubmissionSeal,
    Withdrawals,
    WrappedKey,
)
from protocol.terms import MAX_PARTIES, Delivery, Terms
from protocol.wire import PACKED_MEDIA_TYPE

REQUEST_MODELS = (WrappedKey, Withdrawals, Claims, Corrections, SubmissionSeal, Amendment, Proposal, Acceptance)

_NOTHING_OPEN = OpenSubmission(chunks=[], records=0, lists=[], withdrawals=0)
_NOTE = {"content": {NOTE_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
_PACKED_KEYS = {
    "type": "string",
    "format": "binary",
    "description": "Each person's 16-byte ref and 16-byte key and, with `probabilities`, 16 big-endian bits of the "
    "certainty in ten-thousandths, or 0xFFFF for none. A page of fewer than `limit` people is the last.",
}

_Position = Annotated[int, Path(ge=0, lt=MAX_PARTIES, description="The other party's position. The inviter's is 0.")]
_Serial = Annotated[int, Path(ge=1, description="The submission's number: `sealed` in the status, plus 1.")]
_Amendment = Annotated[int, Path(ge=1, le=MAX_AMENDMENTS, description="The amendment's number.")]
_Part = Annotated[int, Path(ge=0, lt=MAX_CHUNKS, description="Each kind of part is numbered from 0, without gaps.")]

router = APIRouter(prefix="/v2/projects")


@router.post("", status_code=201, openapi_extra=documented(Terms))
async def create_study(request: Request, unit: TheUnit, key_name: KeyName) -> Founded:
    """Fixes the terms, whose `result` must be `keys`. Keep `token`, and pass each partner its own join token."""
    return await run_in_threadpool(projects.create, unit, key_name, await read_message(request, Terms), Delivery.KEYS)


@router.post("/{project_id}/join", openapi_extra=documented(Join, required=False))
async def join_study(request: Request, unit: TheUnit, invitee: StudyInvitee) -> Seated:
    """Trades a join token for the token of that party's seat, once. Check the name and the terms in the reply."""
    joined = await run_in_threadpool(projects.join, unit, invitee, await read_message(request, Join))
    return Seated(party=invitee.name, token=joined.token, terms=joined.terms)


@router.get("/{project_id}")
def get_study_status(unit: TheUnit, caller: StudyOwner) -> StudyStatus:
    """The study's state, who is waited for, and what has arrived of the caller's next submission."""
    now = status(unit, caller)
    latest = now.latest_submission
    return StudyStatus(
        project_id=caller.project_id,
        party=caller.name,
        state=StudyState(now.state),
        terms=now.founded,
        amendments=now.amendments,
        proposal=now.proposal,
        proposed=now.proposed,
        locked=now.locked,
        waiting_for=now.waiting_for,
        departed=now.departed,
        sealed=now.sealed,
        covered=now.covered,
        submissions_left=now.submissions_left,
        stamps=now.stamps,
        notes=now.notes,
        undoable=now.undoable,
        inherited=now.inherited,
        succeeds=now.succeeds,
        people=now.people,
        withdrawn=now.withdrawn,
        submission=_NOTHING_OPEN if latest.sealed else OpenSubmission.model_validate(latest, from_attributes=True),
        run=now.run,
        run_id=now.run_id,
        run_ids=now.run_ids,
        progress=now.progress,
        outcome=StudyOutcome.model_validate_json(now.outcome) if now.outcome else None,
        result=now.sums.shown(row_type(caller.terms).itemsize) if now.sums else None,
        failure=now.failure,
        expires_at=now.expires_at,
    )


@router.put("/{project_id}/handshake/{position}/key-share", status_code=204, openapi_extra=documented(KeyShare))
async def leave_key_share(request: Request, unit: TheUnit, caller: StudyOwner, position: _Position) -> None:
    """Mail goes only between the inviter and a partner. It can be repeated, but not replaced."""
    await run_in_threadpool(handshake.leave_mail, unit, caller, position, await read_message(request, KeyShare))


@router.put("/{project_id}/handshake/{position}/confirmation", status_code=204, openapi_extra=documented(Confirmation))
async def leave_confirmation(request: Request, unit: TheUnit, caller: StudyOwner, position: _Position) -> None:
    """Needs the key shares of both the caller and that party."""
    await run_in_threadpool(handshake.leave_mail, unit, caller, position, await read_message(request, Confirmation))


@router.put("/{project_id}/handshake/{position}/wrapped-key", status_code=204, openapi_extra=documented(WrappedKey))
async def leave_wrapped_key(request: Request, unit: TheUnit, caller: StudyOwner, position: _Position) -> None:
    """For the inviter, after both confirmations. The last partner's wrapped key opens the uploads."""
    await run_in_threadpool(handshake.leave_mail, unit, caller, position, await read_message(request, WrappedKey))


@router.get("/{project_id}/handshake/{position}")
def get_mailbox(unit: TheUnit, caller: StudyOwner, position: _Position) -> Mailbox:
    """What that party has left for the caller so far."""
    return handshake.mailbox(unit, caller, position)


@router.put("/{project_id}/amendments/{number}", status_code=204, openapi_extra=documented(Proposal))
async def propose_amendment(request: Request, unit: TheUnit, caller: StudyOwner, number: _Amendment) -> None:
    """Takes the place of any open proposal, and at once locks out the homes that it reinvites or removes."""
    proposal = await read_message(request, Proposal, MAX_PROPOSAL_BYTES)
    await run_in_threadpool(amendments.propose, unit, caller, number, proposal)


@router.put("/{project_id}/amendments/{number}/acceptance", status_code=204, openapi_extra=documented(Acceptance))
async def accept_amendment(request: Request, unit: TheUnit, caller: StudyOwner, number: _Amendment) -> None:
    """Accepts the open proposal. It takes effect once all have done so, and its new seats have the study's key."""
    await run_in_threadpool(amendments.accept, unit, caller, number, await read_message(request, Acceptance))


@router.put("/{project_id}/withdrawn", status_code=204, openapi_extra={"requestBody": {"required": True, **_NOTE}})
async def put_withdrawn(request: Request, unit: TheUnit, caller: StudyOwner) -> None:
    """Replaces the seat's keyed hashes of withdrawn people, of up to 8 MiB. They pass to a home that is reinvited."""
    await take_withdrawn(request, unit, caller)


@router.get("/{project_id}/withdrawn", response_class=Response, responses={200: _NOTE})
def get_withdrawn(unit: TheUnit, caller: StudyOwner) -> Response:
    """What was stored last for the caller's seat. It is empty if nothing was."""
    return Response(withdrawn.get_withdrawn(unit, caller), media_type=NOTE_MEDIA_TYPE)


@router.put(
    "/{project_id}/submissions/{serial}/chunks/{number}",
    status_code=204,
    openapi_extra=documented(Records, packed=PACKED_CHUNK),
)
async def put_study_chunk(request: Request, unit: TheUnit, caller: StudyOwner, serial: _Serial, number: _Part) -> None:
    """Stores up to 8 MiB of records. A ref that the caller has already is corrected, with all its variants."""
    await take_chunk(request, unit, caller, serial, number)


@router.put(
    "/{project_id}/submissions/{serial}/withdrawals/{number}", status_code=204, openapi_extra=documented(Withdrawals)
)
async def put_withdrawals(request: Request, unit: TheUnit, caller: StudyOwner, serial: _Serial, number: _Part) -> None:
    """Stores a list of refs to erase from a standing study. They are gone once a run has covered the submission."""
    await take_withdrawals(request, unit, caller, serial, number)


@router.put("/{project_id}/submissions/{serial}/claims/{number}", status_code=204, openapi_extra=documented(Claims))
async def put_claims(request: Request, unit: TheUnit, caller: StudyOwner, serial: _Serial, number: _Part) -> None:
    """Stores keys that the caller was served by a run that a restore has lost. The next run gives them back."""
    await take_claims(request, unit, caller, serial, number)


@router.put("/{project_id}/submissions/{serial}/corrections", status_code=204, openapi_extra=documented(Corrections))
async def put_corrections(request: Request, unit: TheUnit, caller: StudyOwner, serial: _Serial) -> None:
    """Stores whom to part from the other parties' people. It spends a submission, as records do."""
    await take_corrections(request, unit, caller, serial)


@router.put(
    "/{project_id}/submissions/{serial}/notes/{number}",
    status_code=204,
    openapi_extra={"requestBody": {"required": True, **_NOTE}},
)
async def put_note(request: Request, unit: TheUnit, caller: StudyOwner, serial: _Serial, number: _Part) -> None:
    """Stores up to 8 MiB that the caller has encrypted for itself. They are kept for as long as it is in the study."""
    await take_note(request, unit, caller, serial, number)


@router.get("/{project_id}/submissions/{serial}/notes/{number}", response_class=Response, responses={200: _NOTE})
def get_note(unit: TheUnit, caller: StudyOwner, serial: Annotated[int, Path(ge=1)], number: _Part) -> Response:
    """A note of any submission that the caller has sealed."""
    return Response(submissions.get_note(unit, caller, number, serial), media_type=NOTE_MEDIA_TYPE)


@router.delete("/{project_id}/submissions/{serial}", status_code=204)
def discard_submission(unit: TheUnit, caller: StudyOwner, serial: _Serial) -> None:
    """Deletes the submission's parts, so that the caller can start it again. A sealed one is refused."""
    submissions.discard(unit, caller, serial)


@router.post("/{project_id}/submissions/{serial}/seal", openapi_extra=documented(SubmissionSeal))
async def seal_submission(request: Request, unit: TheUnit, caller: StudyOwner, serial: _Serial) -> StudyStatus:
    """Closes the submission for good, and is safe to repeat. Once every party has sealed, each seal leads to a run."""
    await run_in_threadpool(
        seals.seal, unit, caller, await read_message(request, SubmissionSeal, MAX_SEAL_BYTES), serial
    )
    return await run_in_threadpool(get_study_status, unit, caller)


@router.get(
    "/{project_id}/keys",
    response_model=KeyPage,
    responses={200: {"content": {PACKED_MEDIA_TYPE: {"schema": _PACKED_KEYS}}}},
)
def get_keys(
    request: Request,
    unit: TheUnit,
    caller: StudyOwner,
    offset: Annotated[int, Query(ge=0, description="The `next_offset` of the page before.")] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_KEYS_PER_PAGE, description="People in a page.")] = MAX_KEYS_PER_PAGE,
    run: Annotated[
        int | None, Query(ge=1, description="Refuse the call unless this is the run that is served.")
    ] = None,
) -> Response:
    """A key for each of the caller's people, from the last run that is done. `Accept` chooses JSON or packed."""
    packed, served, more = results.page(unit, caller, offset, limit, run)
    if wants_packed(request):
        return Response(packed, media_type=PACKED_MEDIA_TYPE)
    page = {"run": served, "keys": rows_as_json(packed, caller.terms), "next_offset": offset + limit if more else None}
    return Response(to_json(page), media_type=JSON_MEDIA_TYPE)


@router.delete("/{project_id}", status_code=204)
def leave_study(unit: TheUnit, caller: StudyOwner) -> None:
    """Erases the caller's encodings, links and keys, and ends its token. The last party to leave deletes the study."""
    projects.leave(unit, caller)
