"""Drops, undo, stamps, notes, and the claims and the backups that a restore needs, by REST."""

import threading
from dataclasses import replace

import numpy as np

from linkage_unit.service import backups
from protocol.wire import Chunk
from tests.linkage_unit import rest, studies
from tests.linkage_unit.conftest import new_database
from tests.linkage_unit.studies import in_order, traces
from tests.servers import Server

KEY = "a7" * 32


def all_keys(parties):
    return [party.keys() for party in parties]


def as_rows(*hexes):
    return [np.frombuffer(bytes.fromhex(each), np.uint8) for each in hexes]


def undo(party):
    return party.submit(undoes=party.status()["undoable"], undo_key=KEY)


def test_a_dropped_person_gets_the_key_back_and_a_withdrawn_one_leaves_none(any_server):
    parties, (own, *_) = studies.running_study(any_server, seed=20)
    registry, before = parties[0], all_keys(parties)
    registry.submit(dropped=own.refs[5:20])
    assert len(registry.keys()) == 15
    assert traces(any_server, own.filters[5:20]) == 0

    registry.submit(withdrawn=own.refs[19:20])
    registry.keys()
    assert traces(any_server, own.refs[19:20], as_rows(in_order(before[0], own)[19])) == 0
    registry.submit(rest.part(own, 5, 20))
    after = all_keys(parties)
    assert [ref for ref in before[0] if before[0][ref] != after[0][ref]] == rest.hexes(own.refs[19:20])
    assert after[1:] == before[1:]


def test_an_undo_gives_back_every_key_but_no_withdrawn_person_and_no_submission(any_server):
    server = any_server
    parties, (own, theirs, _) = studies.running_study(server, seed=21)
    (registry, hospital, _), before = parties, all_keys(parties)
    assert rest.refusal(registry.seal(2, undoes=1, undo_key=KEY)) == "out-of-order"  # it came without a key

    new = rest.records(3, seed=81)
    shifted = Chunk(np.vstack([own.refs[:15], new.refs]), np.vstack([own.filters[1:15], theirs.filters[20:24]]))
    assert registry.submit(shifted, own.refs[15:16], own.refs[16:], undo_key=KEY)["undoable"] == 2
    assert all_keys(parties)[1] != before[1]
    assert traces(server, own.filters[[0, *range(15, 30)]], own.refs[15:16], as_rows(KEY)) == 0

    registry.submit(withdrawn=np.vstack([own.refs[[3, 20]], new.refs[:1]]))
    hospital.submit(withdrawn=theirs.refs[25:26])
    hospital.keys()
    assert traces(server, own.refs[[3, 20]], new.refs[:1], theirs.refs[25:26]) == 0
    assert rest.refusal(registry.seal(4, undoes=2, undo_key="0" * 64)) == "invalid"
    assert rest.refusal(registry.seal(4, undoes=3, undo_key=KEY)) == "out-of-order"
    status = undo(registry)
    assert (status["undoable"], status["submissions_left"]) == (0, 82)
    gone = rest.hexes(np.vstack([own.refs[[3, 15, 20]], theirs.refs[25:26]]))
    assert all_keys(parties) == [{ref: key for ref, key in keys.items() if ref not in gone} for keys in before]
    assert traces(server, as_rows(KEY)) == 0
    assert not list(rest.project_folder(server, registry).glob("*/party-0.[um]*"))
    assert "undo-sealed" in rest.actions(server, registry)


def test_a_first_file_can_be_undone_and_a_leaver_is_erased_from_the_others_logs(server):
    parties, sent = studies.study(server), studies.files(seed=22)
    for party, records in zip(parties, sent, strict=True):
        party.submit(records, undo_key=KEY)
    registry, hospital, deaths = parties
    before = all_keys(parties)
    undo(registry)
    assert all_keys(parties) == [{}, *before[1:]]
    registry.submit(sent[0], undo_key=KEY)
    assert all_keys(parties) == before
    deaths.leave()
    hospital.keys()
    assert traces(server, sent[2].refs) == 0
    undo(registry)
    assert all_keys(parties[:2]) == [{}, before[1]]


def test_an_undo_is_no_way_round_the_limits(server):
    (registry, *_), (own, *_) = studies.running_study(server, seed=26, max_submissions=2, max_records=30)
    for _ in range(2):
        registry.submit(dropped=own.refs, undo_key=KEY)
        registry.keys()
        undo(registry)
    assert rest.refusal(registry.seal(**registry.send(rest.records(1, seed=84)))) == "too-many-records"
    registry.call("DELETE", "/submissions/6").raise_for_status()
    assert registry.submit(dropped=own.refs[:1], undo_key=KEY)["undoable"] == 0


def test_notes_are_kept_for_their_party_alone_and_need_no_run(any_server):
    (registry, hospital, _), sent = studies.running_study(any_server, seed=23)
    registry.keys()
    note, stamps = rest.records(1, seed=82).filters[0], ["1" * 32, "2" * 32]
    for _ in range(2):
        registry.note(2, 0, note.tobytes()).raise_for_status()
    assert rest.refusal(registry.note(2, 0, b"another")) == "conflict"
    assert rest.refusal(registry.seal(2)) == "incomplete-upload"
    status = registry.seal(2, notes=1, stamp=stamps[0]).json()
    assert [status[name] for name in ("state", "run", "covered", "submissions_left")] == ["done", 1, 2, 83]
    assert registry.seal(2, notes=1, stamp=stamps[0]).is_success
    assert rest.refusal(registry.seal(2, notes=1, stamp=stamps[1])) == "conflict"

    counts = registry.send(dropped=sent[0].refs[:1])
    assert rest.refusal(registry.withdraw(3, 0, sent[0].refs[:1])) == "conflict"
    registry.seal(**counts, stamp=stamps[1]).raise_for_status()
    status = registry.wait()
    assert (status["stamps"], status["notes"], status["run_ids"][1]) == ([None, *stamps], [0, 1, 0], status["run_id"])
    assert registry.withdraw(3, 0, sent[0].refs[:1], dropped=True).is_success
    assert rest.refusal(registry.withdraw(3, 0, sent[0].refs[:1])) == "out-of-order"
    assert registry.call("GET", "/submissions/2/notes/0").content == note.tobytes()
    assert rest.refusal(hospital.call("GET", "/submissions/2/notes/0")) == "out-of-order"
    registry.leave()
    assert traces(any_server, [note]) == 0


def test_after_a_restore_claims_bring_back_the_lost_keys(any_server, tmp_path, request):
    parties, sent = studies.running_study(any_server, seed=24, max_submissions=2)
    registry, hospital, _ = parties
    new, kept = rest.records(4, seed=83), registry.wait()
    hospital.submit(rest.part(sent[1], 0, 1))
    hospital.keys()
    rest.operate(any_server, "backup", str(tmp_path / "backup"))
    registry.submit(new)
    keys = registry.keys()
    registry.submit(dropped=new.refs[3:])
    lost, expected = registry.wait(), all_keys(parties)

    with new_database(request.node.callspec.id) as url:
        restored = Server(tmp_path, env={"PIVOTLINK_DATABASE_URL": url})
        rest.operate(restored, "restore", str(tmp_path / "backup"))
        with restored:
            registry, hospital, _ = parties = [replace(party, url=restored.url) for party in parties]
            assert registry.status()["run_ids"] == lost["run_ids"][:2]
            for unproved in (kept, lost | {"run": 9}, lost | {"run_id": "0" * 32}):
                assert rest.refusal(registry.claim(2, unproved, keys)) == "invalid"
            registry.claim(2, lost, keys).raise_for_status()
            registry.submit(rest.part(new, 0, 3), claims=1)
            assert all_keys(parties) == expected
            assert registry.status()["run"] == lost["run"] + 1

            # The hospital has no submission left, but for one repair.
            assert rest.refusal(hospital.put(3, 0, sent[1])) == "too-many-submissions"
            hospital.claim(3, lost, expected[1]).raise_for_status()
            assert hospital.submit(sent[1], claims=1)["submissions_left"] == 0
            hospital.claim(4, lost, expected[1]).raise_for_status()
            assert rest.refusal(hospital.put(4, 0, sent[1])) == "too-many-submissions"
            hospital.keys()
            assert traces(restored, as_rows(keys[rest.hexes(new.refs)[3]])) == 1  # kept for its return
            assert rest.actions(restored, registry)[0] == "project-created"


def test_a_backup_is_whole_though_a_run_replaces_the_files_under_it(any_server, tmp_path, monkeypatch):
    (registry, *_), (own, *_) = studies.running_study(any_server, seed=25)
    registry.keys()
    copy, once = backups._copy_file, threading.Lock()

    def overtaken(original, *target):
        copy(original, *target)
        if registry.project_id in original.parts and once.acquire(blocking=False):
            registry.submit(withdrawn=own.refs[:1], dropped=own.refs[1:2], undo_key=KEY)
            registry.keys()

    monkeypatch.setattr(backups, "_copy_file", overtaken)
    backup = Server(tmp_path)
    rest.operate(any_server, "backup", str(backup.data_dir))
    assert traces(backup, own.refs[:1]) == 0
    assert backup.command("verify").returncode == 0
    assert "not an empty folder" in any_server.command("backup", str(backup.data_dir)).stderr

    (people,) = rest.project_folder(backup, registry).glob("*/party-0.people.npz")
    people.unlink()
    again = backup.command("backup", str(tmp_path / "again"))
    assert (again.returncode, registry.project_id in again.stderr) == (1, True)
    assert f"{people} is missing" in again.stdout
