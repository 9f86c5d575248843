"""A bounded load on a linkage unit that the benchmark starts itself, on loopback."""

import mmap
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data_owner.messages.errors import Reporter
from data_owner.project.client import Client, PairsClient
from data_owner.project.network import Address
from data_owner.project.transport import Transport
from linkage_bench.processes import LocalUnit, logged_events, wait_until
from protocol.errors import PivotlinkError
from protocol.messages import State
from protocol.studies import SubmissionSeal
from protocol.terms import Measure, Origin, Pairing, Terms
from protocol.wire import MAX_CHUNK_BYTES, REF_BYTES, Chunk, pack

Filters = NDArray[np.uint8]

# The server has default settings, but for the rate limit: here every owner has the same address.
SERVER_FLAGS = ("--requests-per-second", "10000")

_FILTER_BYTES = 128  # the default encoding's
_SMALL_RECORDS = 2_000  # a side, few enough to check each project by brute force
_POLLERS, _POLL_SECONDS = 4, 0.05  # up to 80 status calls a second, so that a short job has a 99th percentile
_ALL_PAIRS = {"measure": Measure.JACCARD, "threshold": 0.8, "pairs": Pairing.ALL}
_TRIALS = 5
_SECONDS_BEFORE_DELETING = 1  # by then a large job is choosing its threshold


def upload_peak(server: LocalUnit, records: int) -> float:
    """The server's peak memory in MB over one upload and its seal. The refs are unordered, which costs it most."""
    random, size = np.random.default_rng(records), _chunk_records(_FILTER_BYTES)
    filters = random.integers(256, size=(size, _FILTER_BYTES), dtype=np.uint8)
    chunks = (
        Chunk(random.integers(256, size=(count, REF_BYTES), dtype=np.uint8), filters[:count])
        for count in (min(size, records - start) for start in range(0, records, size))
    )
    with _project(server, _FILTER_BYTES) as (inviter, _, terms), _watch_memory(server) as megabytes:
        _upload(inviter, terms, chunks)
    return max(megabytes)


def correct_projects(server: LocalUnit, count: int) -> int:
    """Runs that many small projects at once, and counts those in which both owners get brute force's pairs."""
    with ThreadPoolExecutor(count) as pool:
        return sum(pool.map(partial(_small_project_is_correct, server), range(count)))


@dataclass(frozen=True)
class BigJob:
    """What one large linkage found and cost, and how long each status call took meanwhile."""

    pairs: int
    seconds: float
    peak_megabytes: float
    status_milliseconds: list[float]


def big_job(server: LocalUnit, left: Filters, right: Filters) -> BigJob:
    """Link two sets of filters through the server. Status calls are timed from the second seal until it is done."""
    with _project(server, left.shape[1]) as (inviter, joiner, terms), _watch_memory(server) as megabytes:
        _upload(inviter, terms, _numbered(left))
        _upload(joiner, terms, _numbered(right))
        start = time.perf_counter()
        with ThreadPoolExecutor(_POLLERS) as pool:
            waits = [wait for waits in pool.map(_poll, _POLLERS * [inviter]) for wait in waits]
        seconds = time.perf_counter() - start
        pairs = len(_pairs(inviter))
    return BigJob(pairs, seconds, max(megabytes), waits)


@dataclass(frozen=True)
class Fairness:
    """Seconds from a small project's last seal to its result, and from a large one's deletion to its job's end.

    `to_stop` is None if the large job had ended by itself.
    """

    alone: list[float]
    behind: list[float]
    to_stop: float | None


def fairness(server: LocalUnit, left: Filters, right: Filters) -> Fairness:
    """Time small projects alone, then while these filters are linked, and then delete those. All have default terms."""
    small, behind = (left[:_SMALL_RECORDS], right[:_SMALL_RECORDS]), []

    def time_small() -> float:
        with _submitted(server, *small) as inviter:
            start = time.perf_counter()
            _poll(inviter, _POLL_SECONDS / 2)
            return time.perf_counter() - start

    alone = [time_small() for _ in range(_TRIALS)]
    with _submitted(server, left, right) as large:
        wait_until(lambda: large.status().state is not State.QUEUED, "the large job", [server.child])
        for _ in range(_TRIALS):
            if large.status().state is State.MATCHING:
                behind.append(time_small())
    # The deletion has a run of its own, since the first may be over by now.
    with _submitted(server, left, right) as large:
        wait_until(lambda: large.status().state is not State.QUEUED, "the large job", [server.child])
        time.sleep(_SECONDS_BEFORE_DELETING)
        project_id = large.status().project_id
        start = time.perf_counter()

    def has_logged(name: str) -> bool:
        return any(event["project"] == project_id for event in logged_events(server.child.log, name))

    wait_until(lambda: has_logged("job-abandoned") or has_logged("job-done"), "the job to stop", [server.child])
    return Fairness(alone, behind, None if has_logged("job-done") else time.perf_counter() - start)


@contextmanager
def _submitted(server: LocalUnit, left: Filters, right: Filters) -> Iterator[Client]:
    with _project(server, left.shape[1], {}) as (inviter, joiner, terms):
        _upload(inviter, terms, _numbered(left))
        _upload(joiner, terms, _numbered(right))
        yield inviter


def _small_project_is_correct(server: LocalUnit, seed: int) -> bool:
    random = np.random.default_rng(seed)
    left = random.random((_SMALL_RECORDS, 8 * _FILTER_BYTES), np.float32) < 0.35
    # From no noise to twice what the threshold allows, so that many pairs lie close to it.
    noise = np.linspace(0, 0.16, _SMALL_RECORDS)[:, None]
    right = random.permutation(left) ^ (random.random(left.shape, np.float32) < noise)
    with _project(server, _FILTER_BYTES) as (inviter, joiner, terms):
        _upload(inviter, terms, _numbered(np.packbits(left, axis=1)))
        _upload(joiner, terms, _numbered(np.packbits(right, axis=1)))
        _poll(inviter)
        found, mirrored = _pairs(inviter), _pairs(joiner)
    common = left.astype(np.float32) @ right.T.astype(np.float32)
    total = np.add.outer(left.sum(axis=1, dtype=np.int16), right.sum(axis=1, dtype=np.int16))
    expected = [(int(row), int(column)) for row, column in np.argwhere(5 * common >= 4 * (total - common))]
    return found == expected == sorted((row, column) for column, row in mirrored)


@contextmanager
def _project(
    server: LocalUnit, filter_bytes: int, choices: Mapping[str, Any] = _ALL_PAIRS
) -> Iterator[tuple[Client, Client, Terms]]:
    terms = Terms(filter_bits=8 * filter_bytes, max_set_bits=8 * filter_bytes, filters=Origin.EXTERNAL, **choices)
    # No retries: they would hide the faults that the benchmark is to find.
    with closing(Transport(Address(url=server.url, ca=None), Reporter(), retry_for=0)) as transport:
        created = PairsClient.create(transport, server.api_key, terms)
        inviter = PairsClient(transport, created.project_id, created.token)
        joiner = PairsClient(transport, created.project_id, secrets.token_urlsafe(32))
        joiner.join(created.join_tokens[terms.names[1]])
        yield inviter, joiner, terms
        inviter.delete()


def _chunk_records(filter_bytes: int) -> int:
    return MAX_CHUNK_BYTES // (REF_BYTES + filter_bytes) - 1  # one less leaves room for the header


def _numbered(filters: Filters) -> Iterator[Chunk]:
    """Chunks whose refs are the row numbers."""
    refs = np.zeros((len(filters), 2), ">u8")
    refs[:, 1] = np.arange(len(filters))
    size = _chunk_records(filters.shape[1])
    for start in range(0, len(filters), size):
        yield Chunk(refs[start : start + size].view(np.uint8), filters[start : start + size])


def _upload(owner: Client, terms: Terms, chunks: Iterable[Chunk]) -> None:
    sizes: list[int] = []
    for chunk in chunks:
        list(owner.put_chunks(1, [(len(sizes), pack(chunk, terms))]))
        sizes.append(len(chunk))
    owner.seal(1, SubmissionSeal(chunks=len(sizes), records=sum(sizes)))


def _poll(owner: Client, pause: float = 4 * _POLL_SECONDS) -> list[float]:
    """Waits for the job, and returns the milliseconds that each status call took."""
    waits = []
    while True:
        start = time.perf_counter()
        status = owner.status()
        waits.append(1000 * (time.perf_counter() - start))
        if status.failure:
            raise PivotlinkError(status.failure)
        if status.state is State.DONE:
            return waits
        time.sleep(min(_POLL_SECONDS, pause) if status.state is State.MATCHING else pause)


def _pairs(owner: Client) -> list[tuple[int, int]]:
    refs = np.frombuffer(b"".join(owner.result(owner.status())), ">u8").reshape(-1, 4)
    return [(int(ref), int(partner_ref)) for _, ref, _, partner_ref in refs]


@contextmanager
def _watch_memory(server: LocalUnit) -> Iterator[list[float]]:
    """Samples the resident set in MB. The kernel's own high-water mark would include the compiler's peak."""
    samples: list[float] = []
    finished = threading.Event()

    def sample() -> None:
        while not samples or not finished.wait(0.005):
            pages = int(Path(f"/proc/{server.child.process.pid}/statm").read_text().split()[1])
            samples.append(pages * mmap.PAGESIZE / 1e6)

    with ThreadPoolExecutor(1) as pool:
        sampling = pool.submit(sample)
        try:
            yield samples
        finally:
            finished.set()
        sampling.result()
