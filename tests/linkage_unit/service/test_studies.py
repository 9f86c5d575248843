"""A study by REST, from its invitations to the last party's leaving."""

import time
from datetime import datetime

import numpy as np
import pytest

from protocol.wire import Chunk
from tests.linkage_unit import rest, studies
from tests.linkage_unit.studies import NAMES, in_order, traces
from tests.servers import wait_for


def files_of(server, party):
    folder = rest.project_folder(server, party)
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def days_left(party):
    return round((datetime.fromisoformat(party.status()["expires_at"]).timestamp() - time.time()) / 86_400)


def test_keys_outlast_top_ups_and_nothing_withdrawn_or_replaced_stays_on_disk(any_server):
    server = any_server
    parties, sent = studies.running_study(server, seed=1)
    registry, hospital, _ = parties
    before = [in_order(party.keys(limit=7), records) for party, records in zip(parties, sent, strict=True)]
    assert before[0][:10] == before[1][:10] == before[2][:10]
    assert len({key for keys in before for key in keys}) == 70
    assert list(registry.keys()) == sorted(rest.hexes(sent[0].refs))
    assert days_left(registry) == 1826
    kept = {name for name in files_of(server, registry) if "people" in name and "party-1" not in name}

    # The hospital corrects its row 20 to the registry's person 20, adds the registry's 21, and withdraws two.
    # It also sends and withdraws one more, and withdraws a ref that it never had.
    own, new = sent[1], rest.records(3, seed=77)
    likes = sent[0].filters[20:22] ^ np.uint8([3] + [0] * 31)
    top_up = Chunk(np.stack([own.refs[20], new.refs[0], new.refs[1]]), np.vstack([likes, new.filters[1]]))
    withdrawn = np.vstack([own.refs[[0, 25]], new.refs[1:]])
    erased = (withdrawn, own.filters[[0, 20, 25]], new.filters[1:2])
    counts = hospital.send(top_up, withdrawn)
    assert traces(server, *erased) == 8
    hospital.seal(**counts).raise_for_status()
    after = hospital.keys()
    assert traces(server, *erased) == 0
    assert [hospital.status()[name] for name in ("run", "sealed", "covered", "submissions_left")] == [2, 2, 2, 82]
    assert len(after) == 29
    assert in_order(after, rest.part(own, 1, 20)) == before[1][1:20]
    assert in_order(after, rest.part(top_up, 0, 2)) == in_order(registry.keys(), sent[0])[20:22]
    assert in_order(registry.keys(), sent[0])[:20] == before[0][:20]
    assert len(kept) == 2
    assert kept < files_of(server, registry)  # the others' people have not been written again
    assert len(files_of(server, registry)) == 7
    assert rest.sql(server, "SELECT count(*) FROM chunks WHERE project_id = :id", hospital) == [0]

    packed = hospital.call("GET", "/keys", {"Accept": "application/octet-stream"}, params={"run": 2, "offset": 27})
    assert packed.content.hex() == "".join(ref + key for ref, key in list(after.items())[27:])
    assert hospital.call("GET", "/keys", params={"offset": 10**30}).json()["keys"] == []
    assert rest.refusal(hospital.call("GET", "/keys", params={"run": 1})) == "conflict"

    # A repeat of the last submission is answered as done, though its files are gone. Other content is not.
    assert hospital.put(2, 0, top_up).is_success
    assert hospital.withdraw(2, 0, withdrawn).is_success
    assert hospital.seal(**counts).json()["state"] == "done"
    assert rest.refusal(hospital.put(2, 0, new)) == "out-of-order"
    assert rest.refusal(hospital.withdraw(2, 0, new.refs)) == "out-of-order"


def test_a_party_leaves_without_a_trace_and_the_last_deletes_the_study(any_server):
    server = any_server
    (registry, hospital, deaths), sent = studies.running_study(server, seed=2)
    before, unsealed = deaths.keys(), rest.records(2, seed=78)
    own_keys = np.array([list(bytes.fromhex(key)) for key in in_order(registry.keys(), sent[0])[10:]], np.uint8)
    registry.send(unsealed)
    registry.leave()
    assert traces(server, sent[0].filters, unsealed.refs, unsealed.filters) == 0
    assert rest.refusal(registry.call("GET")) == "wrong-project-or-token"
    assert deaths.keys() == before
    assert traces(server, sent[0].refs, own_keys) == 0
    assert deaths.status()["departed"] == ["registry"]
    (line,) = (line for line in rest.operate(server, "projects").splitlines() if deaths.project_id in line)
    assert line.split()[2:6] == ["done", "100%", "left", "30,30"]
    assert line.endswith("Standing study, run 2.")

    hospital.leave()
    deaths.submit(withdrawn=sent[2].refs)
    assert deaths.keys() == {}
    deaths.leave()
    assert not rest.project_folder(server, deaths).exists()
    trail = rest.sql(server, "SELECT actor || ': ' || action FROM audit WHERE subject = :id ORDER BY id", deaths)
    assert trail[1:4] == ["registry: joined", "St Anne's: invited", "deaths: invited"]
    assert {"St Anne's: upload-sealed", "deaths: withdrawal-sealed", "registry: left"} < set(trail)
    assert trail[-2:] == ["deaths: left", "deaths: project-deleted"]


def test_a_study_that_does_not_stand_keeps_only_its_keys(server):
    (registry, hospital, _), sent = studies.running_study(server, seed=3, standing=False)
    assert in_order(registry.keys(), sent[0])[:10] == in_order(hospital.keys(), sent[1])[:10]
    assert traces(server, *(records.filters for records in sent)) == 0
    assert days_left(registry) == 4
    assert rest.refusal(registry.put(2, 0, sent[0])) == "out-of-order"
    assert rest.refusal(registry.withdraw(1, 0, sent[0].refs)) == "out-of-order"
    hospital.leave()
    assert traces(server, sent[1].refs) == 0
    assert len(registry.keys()) == 30


def test_the_key_is_agreed_through_the_inviter_and_mail_out_of_order_changes_nothing(any_server):
    inviter, first, second = studies.invite(any_server, filters="pivotlink")
    share, confirmation, wrapped = rest.KEY_SHARE, rest.CONFIRMATION, studies.WRAPPED_KEY
    for position in (1, 2):
        inviter.mail(position, "key-share", share).raise_for_status()
    first = rest.join(first)
    assert inviter.status()["waiting_for"] == ["deaths"]
    second = rest.join(second)
    trail = rest.actions(any_server, inviter)
    for cause, response in (
        ("out-of-order", first.mail(0, "confirmation", confirmation)),
        ("out-of-order", inviter.mail(1, "wrapped-key", wrapped)),
        ("out-of-order", first.put(1, 0, rest.records(1))),
        ("out-of-order", first.call("GET", "/keys")),
        ("conflict", inviter.mail(1, "key-share", share | {"tag": "0" * 64})),
        ("invalid", first.mail(0, "wrapped-key", wrapped)),
        ("invalid", first.mail(2, "key-share", share)),
        ("invalid", first.call("GET", "/handshake/2")),
        ("invalid", inviter.mail(0, "key-share", share)),
        ("invalid", inviter.mail(3, "key-share", share)),
    ):
        assert rest.refusal(response) == cause, response.url
    assert rest.actions(any_server, inviter) == trail

    own = share | {"tag": "7" * 64}
    for _ in range(2):
        first.mail(0, "key-share", own).raise_for_status()
        first.mail(0, "confirmation", confirmation).raise_for_status()
    assert first.status()["waiting_for"] == NAMES[1:]
    inviter.mail(1, "confirmation", confirmation).raise_for_status()
    inviter.mail(1, "wrapped-key", wrapped).raise_for_status()
    assert inviter.call("GET", "/handshake/1").json() == {
        "key_share": own,
        "confirmation": confirmation,
        "wrapped_key": None,
    }
    assert second.call("GET", "/handshake/0").json() == {"key_share": share, "confirmation": None, "wrapped_key": None}
    assert (first.status()["state"], first.status()["waiting_for"]) == ("agreeing", ["deaths"])
    second.leave()
    assert (first.status()["state"], first.status()["waiting_for"]) == ("uploading", NAMES[:2])


def test_a_submission_out_of_order_or_over_a_limit_is_refused_and_changes_nothing(any_server):
    party, other, _ = studies.study(any_server, max_submissions=3, max_records=30)
    first, second = rest.records(30, seed=79), rest.records(2, seed=80)
    party.submit(first)
    party.submit(rest.part(first, 0, 5))  # corrections add nobody
    counts, quiet = party.send(second), other.status()
    seen = party.status(), rest.actions(any_server, party), files_of(any_server, party)
    for cause, response in (
        ("out-of-order", party.put(1, 0, first)),
        ("out-of-order", party.put(2, 1, first)),
        ("out-of-order", party.put(4, 0, first)),
        ("out-of-order", party.withdraw(2, 0, first.refs)),
        ("out-of-order", party.call("DELETE", "/submissions/2")),
        ("conflict", party.put(3, 0, rest.part(first, 0, 1))),
        ("conflict", party.seal(2, 1, 6)),
        ("repeated-ref", party.put(3, 1, second)),
        ("incomplete-upload", party.seal(3, 1, 2, lists=1, withdrawals=1)),
        ("too-many-records", party.seal(**counts)),
        ("empty-upload", other.seal(1)),
    ):
        assert rest.refusal(response) == cause, response.url
    assert (party.status(), rest.actions(any_server, party), files_of(any_server, party)) == seen

    party.withdraw(3, 0, first.refs[:2]).raise_for_status()
    arrived = {"chunks": [0], "records": 2, "lists": [0], "withdrawals": 2}
    assert party.status()["submission"] == arrived | {"notes": [], "claims": [], "corrections": False}
    assert other.status() == quiet
    party.call("DELETE", "/submissions/3").raise_for_status()
    assert traces(any_server, second.refs) == 0
    assert party.submit(second, first.refs[:2])["submissions_left"] == 0
    assert rest.refusal(party.put(4, 0, second)) == "too-many-submissions"
    assert party.submit(withdrawn=second.refs)["sealed"] == 4
    assert days_left(party) == 3


def test_leaving_before_the_first_run_starts_it_or_fails_the_study(server):
    sent = studies.files(seed=4)
    registry, hospital, deaths = studies.study(server)
    registry.submit(sent[0])
    hospital.submit(sent[1])
    deaths.leave()
    assert len(registry.keys()) == 30

    sent = studies.files(seed=5)
    registry, hospital = studies.study(server, parties=NAMES[:2])
    registry.submit(sent[0])
    hospital.send(sent[1])
    hospital.leave()
    assert traces(server, sent[0].filters, sent[1].filters) == 0
    assert registry.status()["state"] == "failed"
    assert "one party is too few" in registry.put(2, 0, sent[0]).json()["detail"]

    registry, first, second = studies.invite(server, filters="pivotlink")
    first = rest.join(first)
    registry.leave()
    assert "left before the key was agreed" in first.status()["failure"]
    assert rest.refusal(second.call("POST", "/join")) == "out-of-order"


def test_each_version_refuses_to_create_the_others_projects(server):
    assert rest.refusal(rest.create(server, pairs="one-to-one", result="keys")) == "wrong-version"
    assert rest.refusal(studies.create(server, result="pairs", parties=[], standing=False)) == "wrong-version"


def test_the_audit_names_the_parties_of_a_project_of_pairs_too(server):
    inviter, joiner = rest.project(server, parties=NAMES[:2])
    assert joiner.status()["role"] == "joiner"
    actors = rest.sql(server, "SELECT actor FROM audit WHERE subject = :id AND action = 'joined' ORDER BY id", inviter)
    assert actors == NAMES[:2]


@pytest.mark.parametrize(("days", "taken"), [(3653, True), (3654, False)])
def test_the_operator_caps_the_life_of_a_standing_study(server, days, taken):
    response = studies.create(server, keep_days=days)
    assert response.is_success is taken
    assert taken or "at most 3,653 days" in response.json()["detail"]


def test_a_standing_study_is_erased_when_its_days_are_up(server):
    (registry, *_), sent = studies.running_study(server, seed=6, keep_days=1)
    registry.keys()
    rest.sql(server, "UPDATE projects SET created_at = created_at - 86400, checksum = NULL WHERE id = :id", registry)
    registry.seal(**registry.send(withdrawn=sent[0].refs[:1]))  # a later step does not put the end off
    wait_for(lambda: not rest.project_folder(server, registry).exists())
    assert rest.actions(server, registry)[-1] == "project-expired"
