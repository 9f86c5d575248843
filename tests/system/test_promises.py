"""A standing study as a state machine: seeded accidents, with its promises held against a plain model after each.

The people are so unlike each other that the right links are certain.
"""

import logging
import os
import random
import shutil
from contextlib import contextmanager, suppress
from typing import NamedTuple

import polars as pl
import pytest

import data_owner
from data_owner import MismatchError, StoppedError, UnreachableError
from data_owner.project.transport import Transport
from plumbing import files
from tests.data_owner.checks.crowds import crowd
from tests.servers import Server

log = logging.getLogger(__name__)  # pytest shows the course of a study that fails
log.setLevel(logging.INFO)

PEOPLE = crowd(600).rows(named=True)
FIELDS = {"surname": "name", "given_name": "name", "birth_date": "date", "postcode": "code", "health_no": "code"}


class Row(NamedTuple):
    person: int
    moves: int = 0
    filed_under: int | None = None  # somebody else's patient number, by mistake

    def cells(self):
        own = PEOPLE[self.person]
        number = self.person if self.filed_under is None else self.filed_under
        moved = {"postcode": PEOPLE[self.person - 7 * self.moves]["postcode"]}
        return {name: own[name] for name in FIELDS} | moved | {"mrn": f"M{number}", "ward": f"W{self.person % 3}"}


class Killed(BaseException):
    pass


class Party:
    """One owner, and the model of what the study should hold of it."""

    def __init__(self, name, folder, people):
        self.name, self.home, self.copy = name, folder / name, folder / f"{name}-copy"
        self.source = {f"{name}{person}": Row(person) for person in people}  # its own system, which forgets nobody
        self.first_source = dict(self.source)
        self.rows = {}  # what the study has
        self.withdrawn = {}  # a person's ID when they left
        self.keys = {}  # by person, kept through an absence
        self.checked = set()  # the people in the last result
        self.seen, self.changes = {}, set()  # each ID's last key in a result, and the lines that must be listed
        self.seen_by_copy = None
        self.outcome = None

    def admitted(self, rows):
        return {own: row for own, row in rows.items() if row.person not in self.withdrawn}

    def held(self):
        return {row.person for row in self.rows.values()}


class Study:
    def __init__(self, folder, server, profile, person_column, seed):
        self.folder, self.server, self.rng = folder, server, random.Random(seed)
        self.reading = {"person_column": person_column}
        self.parties = Party("A", folder, range(120)), Party("B", folder, range(60, 180))
        self.named, self.check_codes = {}, {}
        self.run, self.backup = 0, None
        first, second = self.parties
        terms = {"schema": {"fields": FIELDS}, "profile": profile, "standing": True, "max_submissions": 200}
        data_owner.join(
            data_owner.invite(server.url, home=first.home, api_key=server.api_key, **terms), home=second.home
        )
        for party in self.parties * 3:  # each goes as far as it can without the other
            with suppress(Killed):
                self.link(party, party.source, on_note=stop_at_a_wait)
            party.rows = dict(party.source)
        self.check()

    # What an owner can do.

    def link(self, party, rows, **options):
        return data_owner.link(frame(rows), home=party.home, **self.reading, **options)

    def send(self, party, rows, *, replace=False, **options):
        self.surviving_a_kill(lambda: self.link(party, rows, replace=replace, **options))
        party.rows = party.admitted(rows if replace else party.rows | rows)

    def surviving_a_kill(self, command):
        """One command in three is killed before a write to the home or beside a request, and is run again."""
        if self.rng.random() < 1 / 3:
            with killed_at(self.rng.randrange(1, 25)):
                return command()
        return command()

    def changed(self, party):
        """A few newcomers, some of whom the other owner has, and a few people who have moved."""
        known = {row.person for row in party.source.values()}
        new = self.rng.sample([person for person in range(300) if person not in known], self.rng.randint(1, 3))
        moved = self.rng.sample(sorted(party.rows), 2)
        rows = {f"{party.name}{person}": Row(person) for person in new}
        rows |= {own: party.rows[own]._replace(moves=party.rows[own].moves + 1) for own in moved}
        party.source |= rows
        return rows

    # The steps. Ordinary ones need no flag.

    def top_up(self, party):
        self.send(party, self.changed(party))

    def full_extract(self, party):
        self.changed(party)
        gone = self.rng.choice(sorted(party.rows))
        self.send(party, {own: row for own, row in party.source.items() if own != gone}, replace=True)

    def withdraw(self, party):
        own = self.leaving(party)
        self.surviving_a_kill(lambda: data_owner.withdraw([own], home=party.home))

    def leaving(self, party):
        own = self.rng.choice(sorted(party.rows))
        party.withdrawn[party.rows.pop(own).person] = own
        return own

    def wrong_file(self, party):
        """It is stopped. If it is forced, it is taken back at once, or later, or the right file follows."""
        mistake = self.rng.choice([self.shifted, self.cut_short, self.foreign, self.reused, self.old, self.merged])
        rows, replace, must_stop = mistake(party)
        log.info("%s, replace=%s", mistake.__name__, replace)
        before = [(dict(each.rows), dict(each.keys), each.outcome) for each in self.parties]
        if must_stop:
            left = data_owner.status(home=party.home).submissions_left
            with pytest.raises(StoppedError):
                self.link(party, rows, replace=replace)
            assert data_owner.status(home=party.home).submissions_left == left
        self.send(party, rows, replace=replace, yes=True)
        self.check(keys_stay=False)
        other = self.other(party)
        meanwhile = self.rng.choice([None, None, lambda: self.top_up(other), lambda: self.withdraw(other)])
        if meanwhile:
            meanwhile()
            self.check(keys_stay=False)
        rows_before = before[self.parties.index(party)][0]
        if is_undone := party.rows != rows_before and self.rng.random() < 0.5:
            log.info("undo")
            data_owner.undo(home=party.home)
            party.rows = rows_before
        else:
            self.send(party, rows_before, replace=True, yes=True)
        self.check(keys_stay=False)
        for each, (rows, keys, outcome) in zip(self.parties, before, strict=True):
            if each is party or not meanwhile:
                assert {row.person: each.keys[row.person] for row in rows.values()}.items() <= keys.items()
            if is_undone and not meanwhile:
                assert each.outcome == outcome

    def undo_after_a_withdrawal(self, party):
        rows, source = dict(party.rows), dict(party.source)
        self.top_up(party)
        self.check()
        self.withdraw(party)
        with killed_at(self.rng.randrange(1, 25)):
            data_owner.undo(home=party.home)
        data_owner.link(None, home=party.home)
        with suppress(data_owner.InputError):  # the killed command may have done it
            data_owner.undo(home=party.home)
        party.rows, party.source = party.admitted(rows), source

    def copy_the_home(self, party):
        shutil.rmtree(party.copy, ignore_errors=True)
        shutil.copytree(party.home, party.copy)
        party.seen_by_copy = dict(party.seen), set(party.changes)

    def restore_the_home(self, party):
        if not party.seen_by_copy:
            self.copy_the_home(party)
        self.top_up(party)
        self.withdraw(party)
        self.check()
        shutil.rmtree(party.home)
        shutil.copytree(party.copy, party.home)
        party.seen, party.changes = (kept.copy() for kept in party.seen_by_copy)
        with pytest.raises((MismatchError, StoppedError)):
            self.export(party)
        self.send(party, self.extract(party), replace=True)

    def two_copies_withdraw(self, party):
        """One copy is killed while it withdraws somebody, and the other withdraws somebody else."""
        self.copy_the_home(party)
        one, another = self.leaving(party), self.leaving(party)
        with killed_at(self.rng.randrange(1, 15)):
            data_owner.withdraw([one], home=party.home)
        for home, own in ((party.copy, another), (party.home, one)):
            try:
                data_owner.withdraw([own], home=home)
            except MismatchError:
                data_owner.link(frame(self.extract(party)), home=home, replace=True, **self.reading)
                data_owner.withdraw([own], home=home)
        self.send(party, self.extract(party), replace=True)
        self.copy_the_home(party)

    def back_up_the_unit(self, _party):
        self.backup = self.folder / f"backup-{self.rng.random()}"
        assert self.server.command("backup", self.backup).returncode == 0

    def restore_the_unit(self, party):
        if not self.backup:
            self.back_up_the_unit(party)
        self.top_up(party)
        self.withdraw(self.rng.choice(self.parties))
        self.check()
        self.server.kill()
        shutil.rmtree(self.server.data_dir)
        shutil.copytree(self.backup, self.server.data_dir)
        self.server.start()
        for each in self.rng.sample(self.parties, 2):
            with pytest.raises((MismatchError, StoppedError)):
                data_owner.link(None, home=each.home)
            self.send(each, self.extract(each), replace=True)

    def export_while_the_unit_is_away(self, party):
        self.server.kill()
        with pytest.raises((StoppedError, UnreachableError)):
            self.export(party)
        self.server.start()

    # The wrong files: their rows, whether they replace, and whether they must be stopped.

    def shifted(self, party):
        replace = self.rng.random() < 0.5
        rows = self.extract(party) if replace else dict(self.rng.sample(sorted(party.rows.items()), 40))
        ids = list(rows)
        return dict(zip(ids[1:] + ids[:1], rows.values(), strict=True)), replace, True

    def cut_short(self, party):
        return dict(list(self.extract(party).items())[: self.rng.randint(30, 90)]), True, True

    def foreign(self, party):
        return (
            {own: row for own, row in self.other(party).rows.items() if row.person not in party.withdrawn},
            True,
            True,
        )

    def reused(self, party):
        ids = [*party.withdrawn.values(), *self.rng.sample(sorted(party.rows), 20)]
        return dict(zip(ids, map(Row, self.rng.sample(range(300, 600), len(ids))), strict=True)), False, True

    def old(self, party):
        has_moved = sum(party.rows.get(own, row) != row for own, row in party.first_source.items())
        return party.first_source, False, has_moved > 10

    def merged(self, party):
        one, another = self.rng.sample(sorted(party.rows), 2)
        return {one: party.rows[one]._replace(filed_under=party.rows[another].person)}, False, False

    def extract(self, party):
        """What the study should have, and the people who have withdrawn, whom the owner's own system still has."""
        return party.rows | {own: row for own, row in party.source.items() if row.person in party.withdrawn}

    def other(self, party):
        return self.parties[party is self.parties[0]]

    def export(self, party):
        ward = {"keep": "ward", "recipient": "Researchers"}
        return data_owner.export(frame(self.extract(party) | party.rows), home=party.home, **ward, **self.reading)

    # The promises.

    def check(self, *, keys_stay=True):
        # Somebody who comes back takes their key with them, even if the other owner has had another for them since.
        back = {party: (party.held() - party.checked) & party.keys.keys() for party in self.parties}
        now = [self.check_party(party, party.held() - back[self.other(party)], keys_stay) for party in self.parties]
        assert all(now[0][person] == now[1][person] for person in now[0].keys() & now[1]), "a link is missed"

    def check_party(self, party, steady, keys_stay):
        result = data_owner.link(None, home=party.home)
        by_id = dict(result.rows.select("id", "person").rows())
        assert by_id.keys() == party.rows.keys(), "somebody who has withdrawn is back, or somebody else is kept out"
        keys = {party.rows[own].person: key for own, key in by_id.items()}
        assert len({*by_id.values()}) == len(keys)
        for person, key in keys.items():
            assert self.named.setdefault(key, person) == person, "a key names another person"
            if keys_stay and person in steady:
                assert party.keys.get(person, key) == key, "a key has changed, or has not come back"

        party.changes |= {(own, party.seen[own], key) for own, key in by_id.items() if party.seen.get(own, key) != key}
        party.changes = {line for line in party.changes if line[0] not in party.withdrawn.values()}
        listed = set() if result.changes is None else set(result.changes.drop("run").rows())
        assert {line for line in party.changes if line[0] in by_id} <= listed, "a change of key is not listed"
        party.seen = {own: key for own, key in party.seen.items() if own not in party.withdrawn.values()} | by_id
        party.keys |= keys
        party.checked = party.held()
        party.outcome = result.outcome

        assert result.run >= self.run, "a run's number is used again"
        self.run = result.run
        exported = self.export(party)
        assert (exported.people, exported.rows.height) == (len(keys), len(by_id))
        assert self.check_codes.setdefault(exported.check_code, result.run) == result.run
        return keys


def frame(rows):
    return pl.DataFrame([{"id": own} | row.cells() for own, row in rows.items()])


def stop_at_a_wait(note):
    if note.startswith("Waiting for"):
        raise Killed


@contextmanager
def killed_at(moment):
    """Ends the block at that one of its moments: before a file gets its name, and before and after each request."""
    moments = iter(range(moment - 1, -(10**6), -1))

    def tick():
        if next(moments) <= 0:  # and so no handler can write or send anything afterwards
            raise Killed

    def mortal(function):
        def call(*arguments, **options):
            tick()
            result = function(*arguments, **options)
            tick()
            return result

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(files, "_rename", mortal(files._rename))
        patch.setattr(Transport, "call", mortal(Transport.call))
        yield


STEPS = [
    *["top_up", "full_extract", "full_extract", "withdraw", "withdraw", "undo_after_a_withdrawal"],
    *["wrong_file"] * 4,
    *["copy_the_home", "restore_the_home", "two_copies_withdraw"],
    *["back_up_the_unit", "restore_the_unit", "export_while_the_unit_is_away"],
]
KINDS = [("match-keys", "mrn"), ("filters", None), ("match-keys", None), ("filters", "mrn")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("PIVOTLINK_TEST_SEEDS", "2"))))
def test_the_promises_hold_through_any_accidents(tmp_path, seed):
    with Server(tmp_path / "unit") as server:
        study = Study(tmp_path, server, *KINDS[seed % len(KINDS)], seed)
        for step in study.rng.sample(STEPS, len(STEPS)):
            party = study.rng.choice(study.parties)
            log.info("%s: %s", party.name, step)
            getattr(study, step)(party)
            study.check()
