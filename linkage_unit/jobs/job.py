"""One attempt at a run: from chunks on disk to each party's sorted pairs or, in a study, its keys."""

import logging
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.jobs.leases import Lease
from linkage_unit.logs import log, log_error
from linkage_unit.settings import Settings
from linkage_unit.store import Store
from linkage_unit.store.archives import DamagedError, require_room
from linkage_unit.store.database import chunks_of
from linkage_unit.store.generations import Changes, Generation, current_people, first_variants
from linkage_unit.store.models import Submission
from protocol.terms import Delivery
from protocol.wire import REF_BYTES, is_first_variant

# One attempt at a study's run: from sealed submissions and what the last good run kept, to each party's keys.


def run_study(store: Store, lease: Lease, conditions: dict[str, Any]) -> None:
    """Clusters the parties' current people under the job's `conditions`, and records the verdict.

    It writes only to the lease's own folder, which nobody reads until the verdict names it.
    """
    from linkage_unit.matching.clusters import cluster  # the compiler loads in the background
    from linkage_unit.matching.memory import Holding  # the compiler loads in the background

    terms, written = lease.terms, lease.generation
    with store.database.read() as session:
        sealed = [(submission.position, Changes.of(session, submission)) for submission in lease.submissions]
    lease.renew()  # the lists are complete only if the run was still ours

    holdings, changed = [], {}
    for party in lease.parties:
        changes = [change for position, change in sealed if position == party.position]
        records = current_people(store.folder, party, changes, terms.filter_bytes)
        firsts = first_variants(records.refs)
        people = np.cumsum(firsts, dtype=np.uint32) - np.uint32(1)
        holdings.append(Holding(party.name, records.refs[firsts], records.filters, people, party.strangers))
        if changes:
            changed[party.position] = int(firsts.sum())
            if terms.standing:
                written.write_people(party.position, records)
        conditions["on_progress"](0)

    earlier = Generation.of(store.folder, lease.last_good_run).read_memory() if lease.last_good_run else None
    clustering = cluster(holdings, terms, earlier, **conditions)
    results = {
        party.position: written.write_keys(party.position, holding.refs, clustering.keys[party.name])
        for party, holding in zip(lease.parties, holdings, strict=True)
    }
    if terms.standing:
        written.write_memory(clustering.memory)
    lease.succeed(clustering.outcome, results, changed)


_PAIRS_PER_BLOCK = 2**18  # 8 MiB of a result in memory at a time
_NOT_COMPILED = "The linkage unit cannot compile the code that this matching needs."
_START_AGAIN = "Tell its operator, and start a new project."
_RESTORE = "Ask its operator to restore it from a backup, and then seal another submission."
_MEND = "Ask its operator to mend that, and then seal another submission."


class InterruptedJobError(Exception):
    """The job was told to stop."""


class _Side(NamedTuple):
    """A whole submission: `people[i]` is the person of `filters[i]`, and `refs[p]` is the ref of person p."""

    refs: NDArray[np.uint8]
    filters: NDArray[np.uint8]
    people: NDArray[np.uint32]


class _Linked(NamedTuple):
    """One side of the links: link i has the person `people[i]`, whose ref is number `ranks[i]` in sorted order."""

    refs: NDArray[np.uint8]
    people: NDArray[np.uint32]
    ranks: NDArray[np.uint32]

    @classmethod
    def of(cls, refs: NDArray[np.uint8], people: NDArray[np.uint32]) -> "_Linked":
        ranks = np.empty(len(refs), np.uint32)
        # A stable sort takes one pass over refs that are in order already, as our own client sends them.
        ranks[np.argsort(refs.view(f"S{REF_BYTES}").ravel(), kind="stable")] = np.arange(len(refs), dtype=np.uint32)
        return cls(refs, people, ranks[people])


class Job:
    """One attempt at the run that `lease` is for. Setting `interrupt` stops it at its next report of progress.

    There it also calls `pause` with `interrupt`, which may keep it waiting while other jobs work.
    It is the matcher's store of checkpoints, through `load` and `save`.
    """

    def __init__(
        self, store: Store, settings: Settings, lease: Lease, pause: Callable[[threading.Event], None] = lambda _: None
    ) -> None:
        self.lease = lease
        self.interrupt = threading.Event()
        self._store = store
        self._settings = settings
        self._pause = pause

    def perform(self) -> None:
        """Matches, unless an earlier attempt has reached a verdict, and then ends the run."""
        from linkage_unit.search.kernels.compiling import CompileError  # the compiler loads in the background
        from linkage_unit.search.work import TooManyPairsError

        if not self.lease.decided:
            log("job-started", project=self.lease.project_id, lease=self.lease.number)
            self.lease.prepare()
            try:
                if self.lease.terms.result is Delivery.KEYS:
                    run_study(self._store, self.lease, self._conditions())
                else:
                    self._match()
            except TooManyPairsError as error:
                self.lease.fail(str(error))
            except DamagedError as error:
                self.lease.fail(f"{error} {_RESTORE if self.lease.terms.standing else _START_AGAIN}")
                log_error("damage-found", error, project=self.lease.project_id, path=error.facts.get("path"))
            except CompileError as error:
                self.lease.fail(f"{_NOT_COMPILED} {_MEND if self.lease.terms.standing else _START_AGAIN}")
                log_error("kernels-failed", error, project=self.lease.project_id)
        self.lease.conclude()

    def load(self, name: str) -> NDArray[Any] | None:
        """The checkpoint of that name, if an attempt at this run has saved it. A damaged one is made again."""
        try:
            return self._store.folder.load_checkpoint(self.lease.run, name)
        except DamagedError as error:
            log("checkpoint-damaged", logging.WARNING, project=self.lease.project_id, path=error.facts["path"])
            return None

    def save(self, name: str, array: NDArray[Any]) -> None:
        """Keeps a checkpoint, if the lease is still held. A new one counts as progress."""
        self.lease.renew()
        if self._store.folder.save_checkpoint(self.lease.run, name, array):
            self.lease.renew(advanced=True)

    def _conditions(self) -> dict[str, Any]:
        """The keyword arguments that `link` and `cluster` have in common."""
        from linkage_unit.search.candidates import Runner, Task

        runner: Runner = Task.run
        if self._settings.scheduler:
            from linkage_unit.jobs.cluster import Cluster  # Dask is optional

            runner = Cluster(self._settings.scheduler)
        return {
            "threads": self._settings.threads,
            "max_pairs": self._settings.max_pairs,
            "checkpoints": self,
            "on_progress": self._report,
            "runner": runner,
        }

    def _match(self) -> None:
        from linkage_unit.matching.pipeline import link

        left, right = map(self._gather, self.lease.submissions)
        people = (left.people, right.people)
        histograms = tuple(party.strangers for party in self.lease.parties)
        links = link(
            left.filters, right.filters, self.lease.terms, people=people, histograms=histograms, **self._conditions()
        )
        sides = [_Linked.of(left.refs, links.left), _Linked.of(right.refs, links.right)]
        del left, right  # which frees the filters' files
        lease, results = self.lease, {}
        for submission, own, partners in zip(self.lease.submissions, sides, sides[::-1], strict=True):
            self._report(0)
            blocks = _sorted_pairs(own, partners, links.sure)
            sums = self._store.folder.write_pairs(lease.run, submission.position, lease.number, blocks)
            results[submission.position] = sums
        lease.succeed(links.outcome, results)

    def _report(self, share: float) -> None:
        self.lease.progress = max(self.lease.progress, share)
        self._pause(self.interrupt)
        if self.interrupt.is_set():
            raise InterruptedJobError

    def _gather(self, submission: Submission) -> _Side:
        """A whole submission in chunk order, mapped from disk rather than held in memory."""
        folder, filter_bytes = self._store.folder, self.lease.terms.filter_bytes
        with self._store.database.read() as session:
            chunks = chunks_of(session, submission)
        self.lease.renew()  # the list is complete only if the project was still there
        records = sum(chunk.records for chunk in chunks)
        require_room(folder.root, records * (REF_BYTES + filter_bytes))
        firsts = []
        with folder.scratch() as refs, folder.scratch() as filters:
            for chunk in map(folder.read_chunk, chunks):
                firsts.append(is_first_variant(chunk.refs))
                refs.write(chunk.refs.compress(firsts[-1], axis=0).data)
                filters.write(chunk.filters.data)
                self._report(0)
            refs.flush()
            filters.flush()
            return _Side(
                np.memmap(refs, np.uint8, "r", shape=(refs.tell() // REF_BYTES, REF_BYTES)),
                np.memmap(filters, np.uint8, "r", shape=(records, filter_bytes)),
                np.cumsum(np.concatenate(firsts), dtype=np.uint32) - np.uint32(1),
            )


def _sorted_pairs(own: _Linked, partners: _Linked, sure: NDArray[np.bool_] | None) -> Iterator[NDArray[np.uint8]]:
    """Blocks of (ref, partner's ref, any grade) in that order, which says nothing of scores or of upload order."""
    order = np.argsort(own.ranks.astype(np.uint64) << np.uint64(32) | partners.ranks)
    for start in range(0, len(order), _PAIRS_PER_BLOCK):
        block = order[start : start + _PAIRS_PER_BLOCK]
        grades = [] if sure is None else [sure[block, None].astype(np.uint8)]
        yield np.hstack([*(side.refs.take(side.people[block], axis=0) for side in (own, partners)), *grades])
