"""Version 1 of the REST interface. A route's docstring is its description in the OpenAPI file."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from linkage_unit.api.auth import Invitee, KeyName, Owner, TheUnit
from linkage_unit.api.bodies import (
    JSON_MEDIA_TYPE,
    PACKED_CHUNK,
    chunk_reader,
    documented,
    read_message,
    take_large_body,
)
from linkage_unit.service import handshake, projects, submissions
from protocol.messages import (
    MAX_CHUNKS,
    MAX_PAIRS_PER_PAGE,
    Confirmation,
    Created,
    Handshake,
    Join,
    Joined,
    KeyShare,
    PairPage,
    Records,
    Seal,
    Status,
)
from protocol.pairs import pack_page
from protocol.terms import Terms
from protocol.wire import PACKED_MEDIA_TYPE

REQUEST_MODELS = (Terms, Join, KeyShare, Confirmation, Records, Seal)
_PACKED_PAIRS = {
    "type": "string",
    "format": "binary",
    "description": "`PVLP`, the version (1) as a big-endian 16-bit number, a byte that is 1 if there are grades, and "
    "one that is 1 if more pairs follow. Then each pair's two 16-byte refs and, with grades, a byte: 1 for sure.",
}

router = APIRouter(prefix="/v1/projects")


@router.post("", status_code=201, openapi_extra=documented(Terms))
async def create_project(request: Request, unit: TheUnit, key_name: KeyName) -> Created:
    """Fixes the terms. Keep `token`, and pass `project_id` and `join_token` to the other owner."""
    return await run_in_threadpool(projects.create, unit, key_name, await read_message(request, Terms))


@router.post("/{project_id}/join", openapi_extra=documented(Join, required=False))
async def join_project(request: Request, unit: TheUnit, invitee: Invitee) -> Joined:
    """Trades the join token for an owner's token, once. Check the terms in the reply before uploading."""
    return await run_in_threadpool(projects.join, unit, invitee, await read_message(request, Join))


@router.get("/{project_id}")
def get_status(unit: TheUnit, caller: Owner) -> Status:
    """The project's state, and what has arrived of the caller's upload."""
    return projects.status(unit, caller)


@router.put("/{project_id}/handshake/key-share", status_code=204, openapi_extra=documented(KeyShare))
async def put_key_share(request: Request, unit: TheUnit, caller: Owner) -> None:
    """Leaves the caller's public key for the other owner. It can be repeated, but not replaced."""
    await run_in_threadpool(handshake.post_key_share, unit, caller, await read_message(request, KeyShare))


@router.put("/{project_id}/handshake/confirmation", status_code=204, openapi_extra=documented(Confirmation))
async def put_confirmation(request: Request, unit: TheUnit, caller: Owner) -> None:
    """Needs both key shares. It can be repeated, but not replaced. The second confirmation opens the uploads."""
    await run_in_threadpool(handshake.post_confirmation, unit, caller, await read_message(request, Confirmation))


@router.get("/{project_id}/handshake")
def get_handshake(unit: TheUnit, caller: Owner) -> Handshake:
    """The other owner's key share and confirmation, as far as they have been posted."""
    return handshake.partner_messages(unit, caller)


@router.put("/{project_id}/chunks/{number}", status_code=204, openapi_extra=documented(Records, packed=PACKED_CHUNK))
async def put_chunk(
    request: Request,
    unit: TheUnit,
    caller: Owner,
    number: Annotated[int, Path(ge=0, lt=MAX_CHUNKS, description="Chunks are numbered from 0, without gaps.")],
) -> None:
    """Stores up to 8 MiB of records. Chunks may come in any order, and the same chunk may come again."""
    read = chunk_reader(request)
    await take_large_body(
        request, unit.store.folder, lambda body: submissions.put_chunk(unit, caller, number, read(body, caller.terms))
    )


@router.delete("/{project_id}/chunks", status_code=204)
def discard_upload(unit: TheUnit, caller: Owner) -> None:
    """Deletes the caller's chunks, so that it can start again. A sealed upload cannot be discarded."""
    submissions.discard(unit, caller)


@router.post("/{project_id}/seal", openapi_extra=documented(Seal))
async def seal_upload(request: Request, unit: TheUnit, caller: Owner) -> Status:
    """Closes the caller's upload for good, and is safe to repeat. The second owner's seal starts the matching."""
    await run_in_threadpool(submissions.seal, unit, caller, await read_message(request, Seal))
    return await run_in_threadpool(projects.status, unit, caller)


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
    if PACKED_MEDIA_TYPE in request.headers.get("accept", "").lower():
        return Response(pack_page(*projects.packed_pairs(unit, caller, offset, limit)), media_type=PACKED_MEDIA_TYPE)
    pairs, more = projects.pairs(unit, caller, offset, limit)
    # Validating a model for each pair would hold the interpreter, and every other request, several times as long.
    page = {"pairs": pairs, "next_offset": offset + limit if more else None}
    return Response(to_json(page), media_type=JSON_MEDIA_TYPE)


@router.delete("/{project_id}", status_code=204)
def delete_project(unit: TheUnit, caller: Owner) -> None:
    """Deletes the project for both owners, with its filters and results, and cancels its matching."""
    projects.delete(unit, caller)
