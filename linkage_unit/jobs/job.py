"""One attempt at a run: from chunks on disk to each party's sorted pairs or, in a study, its keys."""

import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.jobs.leases import Lease
from linkage_unit.logs import log, log_error
from linkage_unit.rows import Records, StoredRows
from linkage_unit.search.threads import between_pieces
from linkage_unit.settings import Settings
from linkage_unit.store import Store
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.changes import Applied, Changes, current_people, distinct_refs
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import Party
from protocol.pairs import CHANCE, DIFFERS, pack_chances
from protocol.terms import Delivery, Terms
from protocol.wire import ranks_of

if TYPE_CHECKING:  # the compiler loads in the background, so the matcher is imported where it is used
    from linkage_unit.matching.memory import Dataset, Memory, Undone
    from linkage_unit.matching.pipeline import Links

_PAIRS_PER_BLOCK = 2**18  # 8 MiB of a result in memory at a time
_NOT_COMPILED = "The linkage unit cannot compile the code that this matching needs."
_START_AGAIN = "Tell its operator, and start a new project."
_RESTORE = "Ask its operator to restore it from a backup. The matching is then tried again by itself."
_MEND = "Ask its operator to mend that, and then seal another submission."


class InterruptedJobError(Exception):
    """The job was told to stop."""


class _Linked(NamedTuple):
    """One side of the links: link i has the person `people[i]`, whose ref is number `ranks[i]` in sorted order."""

    refs: NDArray[np.uint8]
    people: NDArray[np.uint32]
    ranks: NDArray[np.uint32]

    @classmethod
    def of(cls, refs: NDArray[np.uint8], people: NDArray[np.uint32]) -> "_Linked":
        return cls(refs, people, ranks_of(refs)[people].astype(np.uint32))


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
        self._applied: dict[int, Applied] = {}  # by position

    def perform(self) -> None:
        """Matches, unless an earlier attempt has reached a verdict, and then ends the run."""
        from linkage_unit.search.kernels.compiling import CompileError
        from linkage_unit.search.work import TooManyPairsError

        if not self.lease.decided:
            log("job-started", project=self.lease.project_id, lease=self.lease.number)
            self.lease.prepare()
            try:
                deliver = self._cluster if self.lease.terms.result is Delivery.KEYS else self._link
                with between_pieces(partial(self._report, 0)):
                    deliver(self._gather())
            except TooManyPairsError as error:
                self.lease.fail(str(error))
            except DamagedError as error:
                self.lease.fail(f"{error} {_RESTORE if self.lease.terms.standing else _START_AGAIN}", at_damage=True)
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

    def _gather(self) -> dict[int, "Dataset"]:
        """Each party's current people, by its position. A standing study keeps those that the run has changed."""
        from linkage_unit.matching.memory import Keyed

        lease, datasets = self.lease, {}
        with self._store.database.read() as session:
            sealed = [(submission.position, Changes.of(session, submission)) for submission in lease.submissions]
        lease.renew()  # the lists are complete only if the run was still ours
        for party in lease.parties:
            changes = [change for position, change in sealed if position == party.position]
            records, own = current_people(self._store.folder, party, changes, lease.terms)
            if changes and lease.terms.standing:
                records = lease.generation.write_people(party.position, records)
            if own.log:
                lease.generation.write_undo_log(party.position, own.log)
            self._applied[party.position] = own = replace(own, log=None)
            datasets[party.position] = replace(
                self._dataset(party, records),
                withdrawn=own.withdrawn,
                claims=Keyed(own.claims.refs, own.claims.filters[:]),
                corrections=own.corrections,
                undoes=bool(own.undoing),
            )
            self._report(0)
        return datasets

    def _dataset(self, party: Party, records: Records) -> "Dataset":
        from linkage_unit.matching.memory import Dataset

        terms, (refs, people) = self.lease.terms, distinct_refs(records.refs)
        filters = replace(records.filters.cut(slice(terms.filter_bytes)), scratch=self._store.folder.scratch)
        gold = records.filters.cut(slice(terms.filter_bytes, None))[:] if terms.gold else None
        return Dataset(party.name, refs, filters, people, party.strangers(terms), gold)

    def _after_successions(self, latest: "Memory", undone: list["Undone"]) -> tuple["Memory", list["Undone"]]:
        """The memories that the run starts from, with the refs of each new home in place of the earlier one's."""
        from linkage_unit.matching.succession import find_heirs, succeeded
        from linkage_unit.search.work import Work

        settings, runner = self._settings, self._conditions()["runner"]
        with Work(settings.threads, settings.max_pairs, self, lambda _: self._report(0)).keeping_in_touch() as work:
            for party in self.lease.parties:
                for number, sides in enumerate(self._applied[party.position].successions):
                    old, new = (self._dataset(party, records) for records in sides)
                    part = work.scope(f"succession {party.position} {number}")
                    heirs = find_heirs(old, new, latest, self.lease.terms, part, runner)
                    latest = succeeded(latest, heirs)
                    undone = [each._replace(memory=succeeded(each.memory, heirs)) for each in undone]
        return latest, undone

    def _link(self, datasets: dict[int, "Dataset"]) -> None:
        """Writes each party's pairs, and records the verdict."""
        from linkage_unit.matching.gold import Tags
        from linkage_unit.matching.pipeline import link

        lease, (left, right) = self.lease, datasets.values()
        if self._store.folder.checkpoints(lease.run):  # those number the people as sound refs do
            _check(datasets)
        people, strangers = (left.people, right.people), (left.strangers, right.strangers)
        gold = [Tags.of(side.gold, side.people) for side in (left, right) if side.gold is not None]
        links = link(
            left.filters,
            right.filters,
            lease.terms,
            people=people,
            strangers=strangers,
            gold=gold,
            **self._conditions(),
        )
        _check(datasets)
        sides = [_Linked.of(left.refs, links.left), _Linked.of(right.refs, links.right)]
        positions, results, details = list(datasets), {}, _details(links, lease.terms)
        del left, right
        datasets.clear()
        for position, own, partners in zip(positions, sides, sides[::-1], strict=True):
            self._report(0)
            blocks = _sorted_pairs(own, partners, details)
            results[position] = self._store.folder.write_pairs(lease.run, position, lease.number, blocks)
        lease.succeed(links.outcome, results)

    def _cluster(self, datasets: dict[int, "Dataset"]) -> None:
        """Writes each party's keys to the lease's own folder, which nobody reads until the verdict names it."""
        from linkage_unit.jobs.undo import UndoLogs
        from linkage_unit.matching.clusters import cluster
        from linkage_unit.matching.memory import Memory

        lease = self.lease
        last = Generation.of(self._store.folder, lease.last_good_run) if lease.last_good_run else None
        earlier = last.read_memory() if last else None
        logs = UndoLogs(lease, last, Memory.from_arrays(earlier) if earlier else Memory(), self._applied)
        latest, undone = self._after_successions(logs.latest, logs.undone())
        clustering = cluster(
            list(datasets.values()), lease.terms, latest.to_arrays(), undone=undone, **self._conditions()
        )
        results = {}
        for position, dataset in datasets.items():
            columns = [dataset.refs, clustering.keys[dataset.name]]
            if lease.terms.probabilities:
                columns.append(_chances(clustering.certainty.get(dataset.name), len(dataset.refs)))
            results[position] = lease.generation.write_keys(position, *columns)
        if lease.terms.standing:
            lease.generation.write_memory(clustering.memory)
            logs.keep(Memory.from_arrays(clustering.memory))
        changed = {submission.position for submission in lease.submissions} & datasets.keys()
        people = {position: len(datasets[position].refs) for position in changed}
        lease.succeed(clustering.outcome, results, people, {at: own.logged for at, own in self._applied.items()})

    def _report(self, share: float) -> None:
        self.lease.progress = max(self.lease.progress, share)
        self._pause(self.interrupt)
        if self.interrupt.is_set():
            raise InterruptedJobError


def _check(datasets: dict[int, "Dataset"]) -> None:
    for dataset in datasets.values():
        StoredRows.of(dataset.filters).check()


def _details(links: "Links", terms: Terms) -> list[NDArray[np.uint8]]:
    """The columns of bytes that follow each link's two refs."""
    columns = [] if links.sure is None else [links.sure[:, None].astype(np.uint8)]
    if terms.probabilities:
        differs = np.zeros(len(links.left)) if links.differs is None else links.differs
        columns += [_chances(links.chances, len(links.left)), differs.astype(DIFFERS)[:, None].view(np.uint8)]
    return columns


def _chances(chances: NDArray[np.float64] | None, rows: int) -> NDArray[np.uint8]:
    return pack_chances(np.full(rows, np.nan) if chances is None else chances).astype(CHANCE)[:, None].view(np.uint8)


def _sorted_pairs(own: _Linked, partners: _Linked, details: list[NDArray[np.uint8]]) -> Iterator[NDArray[np.uint8]]:
    """Blocks of (ref, partner's ref, details) in that order, which says nothing of scores or of upload order."""
    order = np.argsort(own.ranks.astype(np.uint64) << np.uint64(32) | partners.ranks)
    for start in range(0, len(order), _PAIRS_PER_BLOCK):
        block = order[start : start + _PAIRS_PER_BLOCK]
        refs = [side.refs.take(side.people[block], axis=0) for side in (own, partners)]
        yield np.hstack([*refs, *(column[block] for column in details)])
