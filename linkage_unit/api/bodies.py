"""Bodies, handled by hand: FastAPI would read a declared one before authenticating, and without a limit."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext
from typing import Any, TypeVar

import numpy as np
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect

from linkage_unit.api.problems import invalid
from linkage_unit.matching.encodings import encoding_of
from linkage_unit.service import Unit, submissions, withdrawn
from linkage_unit.service.access import Caller
from linkage_unit.store.folder import DataFolder
from protocol.errors import Cause, RefusedError
from protocol.match_keys.layout import MOST_DECOY_BYTES
from protocol.messages import Grade, Record, Records
from protocol.pairs import SURE, row_type, unpack_chances
from protocol.studies import Claims, Corrections, Withdrawals
from protocol.terms import Terms
from protocol.wire import MAX_CHUNK_BYTES, PACKED_MEDIA_TYPE, REF_BYTES, Chunk, from_records, unpack

JSON_MEDIA_TYPE = "application/json"
MAX_MESSAGE_BYTES = 16 * 2**10  # the largest message is the terms, with twenty names of 60 characters
MAX_PROPOSAL_BYTES = 4 * MAX_MESSAGE_BYTES  # its names come twice, and its text is escaped
MAX_SEAL_BYTES = 2 * MOST_DECOY_BYTES  # with room for white space
_SILENCE_SECONDS = 60  # what common proxies allow between two pieces of a body
_MOST_FAULTS = 20  # more than any message has fields, so only unknown keys can pass it
_MOST_JSON_VALUES = MAX_CHUNK_BYTES // 16  # a record is three values in more than 48 bytes

Model = TypeVar("Model", bound=BaseModel)

PACKED_CHUNK = (
    "`PVLK`, then the version (1) and the filter length in bits as big-endian 16-bit numbers, "
    "then each record's 16-byte ref, packed filter and, with `gold`, 8-byte tag."
)

# Few bodies are in memory at once however many owners upload. Four may arrive there, and any others wait on disk. Four
# are handled at a time, since each waits for the disk.
_arriving_in_memory, _large_bodies_in_memory = asyncio.Semaphore(4), asyncio.Semaphore(4)


class _Records(Records):
    records: list[Record] = Field(fail_fast=True)


def documented(model: type[BaseModel], *, required: bool = True, packed: str | None = None) -> dict[str, Any]:
    """The OpenAPI description of a body that FastAPI does not know of."""
    content: dict[str, Any] = {JSON_MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}
    if packed:
        content[PACKED_MEDIA_TYPE] = {"schema": {"type": "string", "format": "binary", "description": packed}}
    return {"requestBody": {"required": required, "content": content}}


async def _stream_body(request: Request, take: Callable[[bytes], object], limit: int) -> None:
    """Passes on the request's body, piece by piece. A body of more than `limit` bytes is refused."""
    too_large = RefusedError(Cause.TOO_LARGE, f"The body is larger than this route's limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    try:
        async with asyncio.timeout(_SILENCE_SECONDS) as silence:
            async for piece in request.stream():
                if (limit := limit - len(piece)) < 0:
                    raise too_large
                take(piece)
                silence.reschedule(asyncio.get_running_loop().time() + _SILENCE_SECONDS)
    except (ClientDisconnect, TimeoutError):
        raise RefusedError(Cause.BAD_REQUEST, "The body broke off. Send the request again.") from None


async def read_message(request: Request, model: type[Model], limit: int = MAX_MESSAGE_BYTES) -> Model:
    """The request's small JSON body as a `model`. An empty body counts as `{}`."""
    body = bytearray()
    await _stream_body(request, body.extend, limit)
    return _parse(bytes(body) or b"{}", model)


async def take_chunk(request: Request, unit: Unit, caller: Caller, serial: int, number: int) -> None:
    """Receives a chunk in either media type, checks it, and adds it to the caller's submission."""
    read = _chunk_reader(request)
    await _take_large_body(
        request,
        unit.store.folder,
        lambda body: submissions.put_chunk(unit, caller, number, read(body, caller.terms), serial),
    )


async def take_withdrawals(request: Request, unit: Unit, caller: Caller, serial: int, number: int) -> None:
    """The same for a withdrawal list, which is too large for `read_message`."""
    await _take_large_body(
        request,
        unit.store.folder,
        lambda body: submissions.put_withdrawals(unit, caller, number, _read_list(body, Withdrawals), serial),
    )


async def take_claims(request: Request, unit: Unit, caller: Caller, serial: int, number: int) -> None:
    """The same for a list of claims."""
    await _take_large_body(
        request,
        unit.store.folder,
        lambda body: submissions.put_claims(unit, caller, number, _read_list(body, Claims), serial),
    )


async def take_corrections(request: Request, unit: Unit, caller: Caller, serial: int) -> None:
    """The same for corrections."""
    await _take_large_body(
        request,
        unit.store.folder,
        lambda body: submissions.put_corrections(unit, caller, _read_list(body, Corrections), serial),
    )


async def take_note(request: Request, unit: Unit, caller: Caller, serial: int, number: int) -> None:
    """The same for a note, whose bytes are taken as they are."""
    await _take_large_body(
        request, unit.store.folder, lambda body: submissions.put_note(unit, caller, number, body, serial)
    )


async def take_withdrawn(request: Request, unit: Unit, caller: Caller) -> None:
    """The same for a seat's list of the withdrawn."""
    await _take_large_body(request, unit.store.folder, lambda body: withdrawn.put_withdrawn(unit, caller, body))


def wants_packed(request: Request) -> bool:
    """Whether the caller accepts a result in the packed form. Otherwise it gets JSON."""
    return PACKED_MEDIA_TYPE in request.headers.get("accept", "").lower()


async def _take_large_body(request: Request, folder: DataFolder, handle: Callable[[bytes], None]) -> None:
    """Receives a part of a submission, and passes it to `handle` in a thread."""
    async with AsyncExitStack() as stack:
        pieces: list[bytes] = []
        file = stack.enter_context(folder.scratch()) if _arriving_in_memory.locked() else None
        await stack.enter_async_context(nullcontext() if file else _arriving_in_memory)
        await _stream_body(request, file.write if file else pieces.append, MAX_CHUNK_BYTES)

        def whole() -> bytes:
            if file:
                file.seek(0)
                return file.read()
            body = b"".join(pieces)
            pieces.clear()
            return body

        async with _large_bodies_in_memory:
            await run_in_threadpool(lambda: handle(whole()))


def _read_list(body: bytes, model: type[Model]) -> Model:
    _require_few_values(body, "a list of refs")
    return _parse(body or b"{}", model)


def rows_as_json(content: bytes, terms: Terms) -> list[dict[str, Any]]:
    """Each packed row of a result with the keys of a `Pair` or a `PersonKey`.

    Validating a model for each would hold the interpreter, and every other request, several times as long.
    """
    rows = np.frombuffer(content, row_type(terms))
    own, other, *details = rows.dtype.names or ()
    ours, theirs = (rows[name].tobytes().hex(" ", REF_BYTES).split() for name in (own, other))
    page = [{own: ref, other: partner} for ref, partner in zip(ours, theirs, strict=True)]
    for name in details:
        values = rows[name].tolist()
        shown = {value: _shown(name, value, terms) for value in set(values)}
        for row, value in zip(page, values, strict=True):
            row[name] = shown[value]
    return page


def _shown(name: str, value: int, terms: Terms) -> Any:
    if name == "grade":
        return Grade.SURE.value if value == SURE else Grade.DOUBTFUL.value
    if name == "differs":
        return [at for at in range(value.bit_length()) if value >> at & 1] if encoding_of(terms).explains else None
    chance = float(unpack_chances(np.array(value)))
    return None if np.isnan(chance) else chance


def _chunk_reader(request: Request) -> Callable[[bytes, Terms], Chunk]:
    """The function that parses and checks a chunk in the request's media type."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in (PACKED_MEDIA_TYPE, JSON_MEDIA_TYPE):
        raise RefusedError(
            Cause.UNSUPPORTED_MEDIA_TYPE, f"Send a chunk with Content-Type {PACKED_MEDIA_TYPE} or {JSON_MEDIA_TYPE}."
        )
    return unpack if media_type == PACKED_MEDIA_TYPE else _from_json


def _from_json(body: bytes, terms: Terms) -> Chunk:
    _require_few_values(body, "a list of records, each with a ref and a filter")
    return from_records(_parse(body, _Records) if body else Records(records=[]), terms)


def _require_few_values(body: bytes, expected: str) -> None:
    # Parsed, a body of millions of tiny values would take many times its size in memory.
    if sum(map(body.count, (b",", b"[", b"{"))) > _MOST_JSON_VALUES:
        raise RefusedError(Cause.INVALID, f"The body is not {expected}.")


def _parse(body: bytes, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(body, strict=True)
    except ValidationError as error:
        if error.error_count() > _MOST_FAULTS:
            raise RefusedError(Cause.INVALID, "The body has many unknown keys; /docs lists the known ones.") from None
        raise invalid(error.errors(include_input=False)) from None
