"""Members come and go, and terms change, by plain REST."""

import json
import re
import secrets
from dataclasses import replace
from datetime import datetime, timedelta

from linkage_unit.api.v2 import router
from protocol.amendments import Amendment, Membership, digest_of
from protocol.terms import Terms
from protocol.wire import Chunk
from tests.linkage_unit import rest, studies
from tests.linkage_unit.studies import in_order

TAG, UNDO_KEY = "7" * 64, "8" * 64


def proposal(party, tag=None, **changes):
    """The path and the body of the party's next proposal."""
    status = party.status()
    texts = [record["text"] for record in status["amendments"]]
    previous, number = Membership.of(party.project_id, Terms(**status["terms"]), texts).digest, status["proposed"] + 1
    amendment = Amendment(number=number, previous=previous, nonce=secrets.token_hex(16), by=status["party"], **changes)
    tokens = {name: secrets.token_hex(20) for name in amendment.invited}
    return f"/amendments/{number}", {"text": amendment.model_dump_json(), "tag": tag, "join_tokens": tokens}


def propose(party, tag=None, **changes):
    """The holders of the proposal's invitations."""
    path, body = proposal(party, tag, **changes)
    for _ in range(2):
        party.call("PUT", path, json=body).raise_for_status()
    return [replace(party, token=token) for token in body["join_tokens"].values()]


def refused(party, **changes):
    path, body = proposal(party, **changes)
    return rest.refusal(party.call("PUT", path, json=body))


def accept(party, tag=None):
    text = party.status()["proposal"]["text"]
    for _ in range(2):
        body = {"digest": digest_of(text), "tag": tag}
        party.call("PUT", f"/amendments/{json.loads(text)['number']}/acceptance", json=body).raise_for_status()


def under_new_refs(records, seed):
    return Chunk(rest.records(len(records), seed).refs, records.filters)


def test_a_party_is_added_once_all_have_accepted_and_holds_up_nobody(any_server, tmp_path):
    (registry, hospital, deaths), sent = studies.running_study(any_server, seed=60, max_submissions=1)
    before, expiry = registry.keys(), datetime.fromisoformat(registry.status()["expires_at"])
    (mistaken,) = propose(registry, add=["clinic"])
    (invited,) = propose(registry, add=["Clinic"], max_submissions=3, keep_days=1000)
    assert rest.refusal(mistaken.call("POST", "/join")) == "locked-out"
    clinic, own = rest.join(invited), under_new_refs(sent[0], 61)
    accept(hospital)
    listed = json.loads(rest.operate(any_server, "projects", "--json"))["result"]["projects"]
    (parties,) = (one["parties"] for one in listed if one["project_id"] == registry.project_id)
    assert [party["awaited_for"] for party in parties] == [None, None, "accept", None]
    status = clinic.status()
    assert (status["party"], status["waiting_for"], status["run"], status["outcome"]) == ("Clinic", ["deaths"], 0, None)
    assert rest.refusal(clinic.put(1, 0, own)) == "out-of-order"
    assert rest.refusal(registry.put(2, 0, sent[0])) == "too-many-submissions"

    accept(deaths)
    assert datetime.fromisoformat(registry.status()["expires_at"]) == expiry - timedelta(days=826)
    registry.submit(rest.part(sent[0], 0, 1))
    assert registry.keys() == before
    assert (clinic.status()["state"], clinic.status()["waiting_for"]) == ("uploading", ["Clinic"])
    assert rest.refusal(clinic.call("GET", "/keys")) == "out-of-order"
    if "PIVOTLINK_DATABASE_URL" not in any_server.env:
        assert registry.project_id not in any_server.command("backup", str(tmp_path / "copy")).stdout
    clinic.submit(own)
    assert in_order(clinic.keys(), own) == in_order(before, sent[0])
    assert registry.keys() == before


def test_a_removed_party_is_locked_out_at_once_and_erased_when_the_others_have_accepted(server):
    (registry, hospital, deaths), sent = studies.running_study(server, seed=62)
    before = registry.keys()
    deaths.call("PUT", "/withdrawn", content=sent[2].refs[0].tobytes()).raise_for_status()
    propose(registry, remove=["deaths"])
    for route in router.routes[1:]:  # all but the one that creates a study
        path = re.sub(r"\{\w+\}", "1", route.path.partition("{project_id}")[2])
        assert rest.refusal(deaths.call(*route.methods, path)) == "locked-out"
    assert studies.traces(server, sent[2].filters) == len(sent[2])
    assert refused(registry, keep_days=100) == "invalid"  # it must settle the locked seat
    accept(hospital)
    assert registry.keys() == before
    assert studies.traces(server, sent[2].filters, sent[2].refs) == 0
    assert refused(registry, add=["Deaths"]) == "invalid"
    trail = [json.loads(line) for line in server.command("audit", registry.project_id).stdout.splitlines()]
    acts = {(entry["actor"], entry["action"]) for entry in trail}
    assert {("registry", "amendment-1-proposed"), ("St Anne's", "amendment-1-accepted"), ("deaths", "removed")} <= acts


def test_a_proposal_out_of_turn_or_beyond_the_limits_changes_nothing(server):
    registry, hospital, deaths = studies.study(server)
    assert refused(hospital, add=["clinic"]) == "invalid"
    assert refused(hospital, reinvite=["registry"]) == refused(hospital, remove=["registry"]) == "out-of-order"
    for changes in ({}, {"reinvite": ["registry"]}, {"remove": ["x"]}, {"max_submissions": 2}, {"keep_days": 36_000}):
        assert refused(registry, **changes) == "invalid"
    assert refused(studies.study(server, standing=False)[0], add=["clinic"]) == "out-of-order"
    path, stale = proposal(registry, add=["clinic"])
    propose(registry, keep_days=100)
    assert rest.refusal(registry.call("PUT", path, json=stale)) == "conflict"
    assert (
        rest.refusal(deaths.call("PUT", f"{path}/acceptance", json={"digest": digest_of(stale["text"])})) == "conflict"
    )

    registry.leave()
    assert hospital.status()["proposal"] is None
    propose(hospital, remove=["registry"])
    accept(deaths)
    propose(hospital, add=["clinic"])  # as the inviter now


def test_a_revoked_inviter_is_reinvited_by_a_partner_which_hands_on_the_key_only_after_every_acceptance(any_server):
    def shake_hands(host, host_at, guest, guest_at):
        for kind, body in (("key-share", rest.KEY_SHARE), ("confirmation", rest.CONFIRMATION)):
            host.mail(guest_at, kind, body).raise_for_status()
            guest.mail(host_at, kind, body).raise_for_status()
        return host.mail(guest_at, "wrapped-key", studies.WRAPPED_KEY)

    stolen, hospital, deaths = parties = studies.study(any_server, filters="pivotlink")
    for position in (1, 2):
        shake_hands(stolen, 0, parties[position], position).raise_for_status()
    stolen.call("PUT", "/withdrawn", content=b"keyed hashes").raise_for_status()
    (accomplice,) = propose(stolen, TAG, add=["thief"])
    assert any_server.command("revoke", stolen.project_id, "registry").returncode == 0
    assert rest.refusal(stolen.call("GET")) == rest.refusal(accomplice.call("POST", "/join")) == "locked-out"
    assert (hospital.status()["locked"], hospital.status()["proposal"]) == (["registry"], None)

    registry = rest.join(*propose(hospital, TAG, reinvite=["registry"]))
    assert rest.refusal(shake_hands(hospital, 1, registry, 0)) == "out-of-order"
    assert rest.refusal(registry.call("GET", "/withdrawn")) == "out-of-order"
    accept(deaths, TAG)
    hospital.mail(0, "wrapped-key", studies.WRAPPED_KEY).raise_for_status()
    assert registry.call("GET", "/handshake/1").json()["wrapped_key"] == studies.WRAPPED_KEY
    assert registry.call("GET", "/withdrawn").content == b"keyed hashes"
    assert [record["acceptances"] for record in registry.status()["amendments"]] == [{"deaths": TAG}]

    again = rest.join(*propose(registry, TAG, reinvite=["St Anne's"]))
    assert again.call("GET", "/handshake/0").json()["wrapped_key"] is None
    again.leave()  # which only gives up the invitation
    assert (registry.status()["locked"], registry.status()["departed"]) == (["St Anne's"], [])


def test_a_reinvited_home_s_people_keep_their_keys_also_after_a_wrong_first_file(any_server):
    (registry, lost, deaths), sent = studies.running_study(any_server, seed=63)
    before, others = lost.keys(), registry.keys()
    lost.note(2, 0, sent[1].refs[0].tobytes()[::-1]).raise_for_status()
    lost.seal(2, notes=1).raise_for_status()
    lost.put(3, 0, unsealed := rest.records(5, 64)).raise_for_status()
    hospital = rest.join(*propose(registry, reinvite=["St Anne's"]))
    accept(deaths)
    status = hospital.status()
    assert [status[name] for name in ("inherited", "notes", "succeeds", "people", "run")] == [2, [0, 0], True, 30, 0]
    assert studies.traces(any_server, unsealed.filters, sent[1].refs[:1, ::-1]) == 0

    own = under_new_refs(sent[1], 65)
    hospital.submit(Chunk(own.refs, rest.records(30, 66).filters), undo_key=UNDO_KEY)
    assert not {*hospital.keys().values()} & {*before.values()}
    assert hospital.submit(undoes=3, undo_key=UNDO_KEY)["succeeds"]
    assert hospital.keys() == {}

    own.filters[[0, 20], 5] ^= 1  # two are corrected, and the last has gone
    assert hospital.submit(rest.part(own, 0, 29), undo_key=UNDO_KEY)["undoable"] == 5
    assert in_order(hospital.keys(), rest.part(own, 0, 29)) == in_order(before, sent[1])[:29]
    assert (len(hospital.keys()), registry.keys()) == (29, others)
    assert hospital.submit(withdrawn=own.refs[25:26])["undoable"] == 0
    assert len(hospital.keys()) == 28
    assert studies.traces(any_server, own.refs[25:26], sent[1].refs[25:26], sent[1].filters[[25, 29]]) == 0


def test_a_parting_holds_when_its_seat_gets_a_new_home(server):
    (registry, lost, deaths), sent = studies.running_study(server, seed=67)
    shared, others = lost.keys(), registry.keys()
    ref = next(ref for ref, key in shared.items() if key in others.values())
    parted = {"parted": [{"ref": ref, "person": shared[ref]}]}
    lost.call("PUT", "/submissions/2/corrections", json=parted).raise_for_status()
    lost.seal(2, corrections=True).raise_for_status()
    before = lost.keys()
    assert before[ref] not in others.values()

    hospital = rest.join(*propose(registry, reinvite=["St Anne's"]))
    accept(deaths)
    hospital.submit(own := under_new_refs(sent[1], 68))
    assert (in_order(hospital.keys(), own), registry.keys()) == (in_order(before, sent[1]), others)
