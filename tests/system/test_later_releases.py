"""Today's client against a linkage unit of a later release, and terms of a later release against today's unit."""

import json
from dataclasses import replace

import pytest

from data_owner import InputError, MismatchError, RefusedError
from data_owner.messages.errors import Reporter
from data_owner.project.client import create_project
from data_owner.project.invitation import parse_invitation
from data_owner.project.network import Address
from data_owner.project.transport import Transport
from protocol.terms import Terms
from tests.system.owners import read_truth
from tests.system.relay import Reply


class LaterTerms(Terms):
    novelty: bool = False


def with_additions(document):
    if isinstance(document, list):
        return list(map(with_additions, document))
    if isinstance(document, dict):
        return {key: value if key == "terms" else with_additions(value) for key, value in document.items()} | {"new": 1}
    return {"queued": "scheduled", "matching": "clustering", "terms": "agreed", "joiner": "third"}.get(
        document, document
    )


def test_additions_to_every_reply_are_passed_over(owners, relay, task):
    def from_a_later_release(request):
        reply = relay.forward_for_json(request)
        return Reply.of(with_additions(reply.json()), reply.status) if reply.body else reply

    relay.behaviour = from_a_later_release
    owners.meet()
    result, _ = owners.link()
    assert owners.pairs() == read_truth(task)
    assert result.outcome.basis == "agreed"
    relay.edit_replies("GET /", lambda status: status.update(state="resting"))
    assert "resting: a state of a later release" in owners.inviter.run("status").stdout


@pytest.mark.parametrize("change", [{"novelty": True}, {"method": "novelty"}, {"version": 2}])
def test_a_term_that_is_not_understood_stops_the_owner(owners, relay, change):
    owners.meet()
    relay.edit_replies("GET /", lambda status: status["terms"].update(change))
    with pytest.raises(MismatchError, match=rf"too old to understand \({next(iter(change))}\)"):
        owners.inviter.link()
    assert not relay.has_seen_records


def test_an_invitation_with_a_later_term_is_refused_before_any_call(owners, relay):
    invitation = parse_invitation(owners.invite())
    agreement = json.loads(invitation.agreement)
    agreement["terms"]["novelty"] = True
    relay.requests.clear()
    with pytest.raises(InputError, match=r"terms\.novelty.* too old"):
        owners.join(invitation.model_copy(update={"agreement": json.dumps(agreement)}).to_text())
    assert not relay.requests


def test_the_advice_for_a_unit_of_release_1_works(owners, relay, tmp_path):
    def as_release_1(request):
        if Terms.model_validate_json(request.body).later_terms:
            return relay.forward(replace(request, body=b'{"filter_bits": 8, "novelty": true}'))
        return relay.forward(request)

    relay.on("POST /v1/projects", as_release_1)
    with pytest.raises(RefusedError, match=r"upgrade it.* make `version = 1` the first line of the schema"):
        owners.invite()
    (pinned := tmp_path / "pinned.toml").write_text(f"version = 1\n{owners.schema.read_text()}")
    assert owners.meet(schema=pinned).schema.version == 1


def test_a_later_term_is_sent_only_when_used_and_an_older_unit_is_named(server, request):
    transport = Transport(Address(url=server.url), Reporter())
    request.addfinalizer(transport.close)
    assert create_project(transport, server.api_key, LaterTerms(filter_bits=8)).project_id
    with pytest.raises(RefusedError, match=r"too old for this project's terms \(novelty\)"):
        create_project(transport, server.api_key, LaterTerms(filter_bits=8, novelty=True))
