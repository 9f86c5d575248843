"""The matcher's side of the undo logs: the earlier memory that a run keeps for each party's last file."""

from collections.abc import Mapping
from dataclasses import dataclass

from linkage_unit.jobs.leases import Lease
from linkage_unit.matching.keys import rekeyed
from linkage_unit.matching.memory import Memory, Parted, Undone
from linkage_unit.matching.partings import changed_refs
from linkage_unit.store.changes import Applied
from linkage_unit.store.generations import Generation
from linkage_unit.store.undo import EarlierMemory


@dataclass(frozen=True, repr=False)
class UndoLogs:
    """`last` is the last good run's folder, and `latest` its memory. `applied` is by each party's position."""

    lease: Lease
    last: Generation | None
    latest: Memory
    applied: Mapping[int, Applied]

    def undone(self) -> list[Undone]:
        """The memory from before each submission that this run undoes."""
        undone = [
            self._decrypted(self.last.read_earlier_memory(position), own.undoing)
            for position, own in self.applied.items()
            if own.undoing and self.last
        ]
        # A file that no run has covered has left no mark on the latest memory.
        is_asked = any(submission.undoes for submission in self.lease.submissions)
        return undone or ([Undone(self.latest, is_whole=True)] if is_asked else [])

    def keep(self, now: Memory) -> None:
        """Writes each party's earlier memory to this run's folder, without those who have withdrawn or left.

        What an undo, a claim or a parting has put right in this run must stay so when another file is undone.
        """
        has_undone = any(own.undoing for own in self.applied.values())
        has_claims = any(submission.sealed_claims for submission in self.lease.submissions)
        mended = {
            position: rekeyed(self.latest.keyed(name), now.keyed(name))
            for position, name in (self._names.items() if has_undone or has_claims else ())
        }
        parted = {name: changed_refs(self.latest.parted.get(name, Parted()), own) for name, own in now.parted.items()}
        for position, own in self.applied.items():
            if own.log_key:
                memory = self._encrypted(own.log_key)
            elif own.logged and self.last:
                memory = self.last.read_earlier_memory(position)
            else:
                continue
            if has_undone or not memory.people.keys() <= self._names.keys():
                memory.rest = None
            memory.people = {other: rows for other, rows in memory.people.items() if other in self._names}
            for other, rows in memory.people.items():
                rows.erase(self.applied[other].withdrawn)
                if other != position and self.applied[other].successions:  # no later withdrawal would find these refs
                    rows.erase(rows.refs.copy())
                if other != position:
                    rows.erase(parted[self._names[other]])
                if other in mended:
                    rows.erase(mended[other])
            self.lease.generation.write_earlier_memory(position, memory)

    @property
    def _names(self) -> dict[int, str]:
        return {party.position: party.name for party in self.lease.parties}

    def _encrypted(self, key: bytes) -> EarlierMemory:
        people, rest = self.latest.split()
        return EarlierMemory.of(key, {at: people[name] for at, name in self._names.items() if name in people}, rest)

    def _decrypted(self, stored: EarlierMemory, key: bytes) -> Undone:
        tables = {name: stored.people[at] for at, name in self._names.items() if at in stored.people}
        people, rest = {name: rows.decrypted(key) for name, rows in tables.items()}, stored.decrypted_rest(key)
        kept = {name: rows.kept for name, rows in tables.items()}
        is_whole = rest is not None and len(tables) == len(stored.people) and all(own.all() for own in kept.values())
        return Undone(Memory.joined(people, kept, rest), is_whole)
