"""`/v1`, the view of a project of two owners who get pairs: each has a role, one partner and one upload.

A route's docstring is its description in the OpenAPI file.
"""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from linkage_unit.api.auth import Invitee, KeyName, Owner, TheUnit
from linkage_unit.api.bodies import (
    JSON_MEDIA_TYPE,
    MAX_SEAL_BYTES,
    PACKED_CHUNK,
    documented,
    read_message,
    rows_as_json,
    take_chunk,
    wants_packed,
)
from linkage_unit.service import handshake, projects, results, seals, submissions
from linkage_unit.service.status import status
from protocol.messages import (
    MAX_CHUNKS,
    MAX_PAIRS_PER_PAGE,
    Confirmation,
    Created,
    Handshake,
    Join,
    Joined,
    KeyShare,
    Outcome,
    PairPage,
    Records,
    Role,
    Seal,
    Status,
    Upload,
)
from protocol.pairs import PackedPairs, pack_page, row_type
from protocol.terms import Delivery, Terms
from protocol.wire import PACKED_MEDIA_TYPE

REQUEST_MODELS = (Terms, Join, KeyShare, Confirmation, Records, Seal)

_ROLES = (Role.INVITER, Role.JOINER)  # by position
_PACKED_PAIRS = {
    "type": "string",
    "format": "binary",
    "description": "`PVLP`, the version (1) as a big-endian 16-bit number, a byte that is 1 if there are grades, and "
    "one that is 1 if more pairs follow. Then each pair's two 16-byte refs and, with grades, a byte: 1 for sure. "
    "With `probabilities`, the version is 2, and after the grade come 16 bits of the probability in ten-thousandths, "
    "or 0xFFFF for none, and 64 bits of `differs`, in which 2^i stands for place i. Both are big-endian.",
}

router = APIRouter(prefix="/v1/projects")


@router.post("", status_code=201, openapi_extra=documented(Terms))
async def create_project(request: Request, unit: TheUnit, key_name: KeyName) -> Created:
    """Fixes the terms. Keep `token`, and pass `project_id` and `join_token` to the other owner."""
    terms = await read_message(request, Terms)
    founded = await run_in_threadpool(projects.create, unit, key_name, terms, Delivery.PAIRS)
    (join_token,) = founded.join_tokens.values()
    return Created(**founded.model_dump(exclude={"join_tokens"}), join_token=join_token)


@router.post("/{project_id}/join", openapi_extra=documented(Join, required=False))
async def join_project(request: Request, unit: TheUnit, invitee: Invitee) -> Joined:
    """Trades the join token for an owner's token, once. Check the terms in the reply before uploading."""
    return await run_in_threadpool(projects.join, unit, invitee, await read_message(request, Join))


@router.get("/{project_id}")
def get_status(unit: TheUnit, caller: Owner) -> Status:
    """The project's state, and what has arrived of the caller's upload."""
    now = status(unit, caller)
    upload = now.latest_submission
    return Status(
        project_id=caller.project_id,
        role=_ROLES[caller.position],
        state=now.state,
        terms=caller.terms,
        upload=Upload(chunks=upload.chunks, records=upload.records, sealed=upload.sealed),
        partner_sealed=now.others_sealed,
        progress=now.progress,
        outcome=Outcome.model_validate_json(now.outcome) if now.outcome else None,
        result=now.sums.shown(row_type(caller.terms).itemsize) if now.sums else None,
        failure=now.failure,
        expires_at=now.expires_at,
    )


@router.put("/{project_id}/handshake/key-share", status_code=204, openapi_extra=documented(KeyShare))
async def put_key_share(request: Request, unit: TheUnit, caller: Owner) -> None:
    """Leaves the caller's public key for the other owner. It can be repeated, but not replaced."""
    share = await read_message(request, KeyShare)
    await run_in_threadpool(handshake.leave_mail, unit, caller, _partner(caller), share)


@router.put("/{project_id}/handshake/confirmation", status_code=204, openapi_extra=documented(Confirmation))
async def put_confirmation(request: Request, unit: TheUnit, caller: Owner) -> None:
    """Needs both key shares. It can be repeated, but not replaced. The second confirmation opens the uploads."""
    confirmation = await read_message(request, Confirmation)
    await run_in_threadpool(handshake.leave_mail, unit, caller, _partner(caller), confirmation)


@router.get("/{project_id}/handshake")
def get_handshake(unit: TheUnit, caller: Owner) -> Handshake:
    """The other owner's key share and confirmation, as far as they have been posted."""
    mail = handshake.mailbox(unit, caller, _partner(caller))
    return Handshake(key_share=mail.key_share, confirmation=mail.confirmation)


@router.put("/{project_id}/chunks/{number}", status_code=204, openapi_extra=documented(Records, packed=PACKED_CHUNK))
async def put_chunk(
    request: Request,
    unit: TheUnit,
    caller: Owner,
    number: Annotated[int, Path(ge=0, lt=MAX_CHUNKS, description="Chunks are numbered from 0, without gaps.")],
) -> None:
    """Stores up to 8 MiB of records. Chunks may come in any order, and the same chunk may come again."""
    await take_chunk(request, unit, caller, serial=1, number=number)


@router.delete("/{project_id}/chunks", status_code=204)
def discard_upload(unit: TheUnit, caller: Owner) -> None:
    """Deletes the caller's chunks, so that it can start again. A sealed upload cannot be discarded."""
    submissions.discard(unit, caller)


@router.post("/{project_id}/seal", openapi_extra=documented(Seal))
async def seal_upload(request: Request, unit: TheUnit, caller: Owner) -> Status:
    """Closes the caller's upload for good, and is safe to repeat. The second owner's seal starts the matching."""
    await run_in_threadpool(seals.seal, unit, caller, await read_message(request, Seal, MAX_SEAL_BYTES))
    return await run_in_threadpool(get_status, unit, caller)


@router.get(
    "/{project_id}/pairs",
    response_model=PairPage,
    responses={200: {"content": {PACKED_MEDIA_TYPE: {"schema": _PACKED_PAIRS}}}},
)
def get_pairs(
    request: Request,
    unit: TheUnit,
    caller: Owner,
    offset: Annotated[int, Query(ge=0, description="The `next_offset` of the page before.")] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAIRS_PER_PAGE, description="Pairs in a page.")] = MAX_PAIRS_PER_PAGE,
) -> Response:
    """The caller's matched pairs, once the project is done. `next_offset` is null on the last page.

    `Accept` chooses JSON or packed.
    """
    content, _, more = results.page(unit, caller, offset, limit)
    if wants_packed(request):
        pairs = PackedPairs(content, caller.terms.grades, caller.terms.probabilities)
        return Response(pack_page(pairs, more), media_type=PACKED_MEDIA_TYPE)
    page = {"pairs": rows_as_json(content, caller.terms), "next_offset": offset + limit if more else None}
    return Response(to_json(page), media_type=JSON_MEDIA_TYPE)


@router.delete("/{project_id}", status_code=204)
def delete_project(unit: TheUnit, caller: Owner) -> None:
    """Deletes the project for both owners, with its filters and results, and cancels its matching."""
    projects.delete(unit, caller)


def _partner(caller: Owner) -> int:
    return 1 - caller.position
