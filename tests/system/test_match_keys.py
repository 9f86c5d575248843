"""Match keys, from the owners' files to their results, against a real linkage unit."""

import threading
import time

import polars as pl
import pytest

import data_owner
from data_owner import InputError, MismatchError, UnreachableError
from data_owner.api.viewing import last_linkage
from data_owner.project import parts
from data_owner.project.home import Home
from data_owner.project.invitation import parse_invitation
from data_owner.reports.on_links import verdict_on
from protocol.errors import RefusedError
from protocol.wire import unpack
from tests.data_owner.checks.crowds import admissions, crowd, run
from tests.system.owners import TIMEOUT, read_rows
from tests.system.relay import Reply

FIELDS = {"surname": "name", "given_name": "name", "birth_date": "date", "postcode": "code", "health_no": "code"}
PEOPLE = crowd(400)


def meet(owners, ours, theirs, fields=FIELDS, **terms):
    ours.write_csv(owners.inviter.file)
    theirs.write_csv(owners.joiner.file)
    return owners.meet(schema={"encoding": {"profile": "match-keys"}, "fields": fields}, **terms)


def link_in_turn(owners, **options):
    owners.inviter.link_until_waiting(**options)
    theirs = owners.joiner.link()
    return owners.inviter.link(file=None), theirs


def sent(relay, route):
    return [request.body for request in relay.requests if request.route == route]


def tags_in(body, terms):
    return unpack(body, terms).filters[:, :96].copy().view("V6").ravel().tolist()


def test_people_with_several_rows_are_linked_graded_and_told_of_a_wrong_column(owners, relay):
    ours = admissions(PEOPLE[:200])
    terms = meet(owners, ours, PEOPLE[50:250].with_columns(postcode=pl.col("surname").reverse()), grades=True).terms
    inviter, joiner = owners
    result, _ = link_in_turn(owners, person_column="MRN")

    partners = {row["ref"]: row["id"] for row in read_rows(joiner.out)}
    expected = {(own, f"R{mrn[1:]}") for own, mrn in ours.select("id", "MRN").rows() if int(mrn[1:]) >= 50}
    assert {(own, partners[other]) for own, _, other, *_ in result.rows.rows()} == expected
    assert (result.records_sent, result.pairs) == (200, 150)
    assert result.doubtful < 15
    assert list(result.field_agreement.items()) == [(name, 0 if name == "postcode" else 1) for name in FIELDS]

    for body in sent(relay, "PUT /chunks/0"):
        tags = tags_in(body, terms)
        assert len(set(tags)) == len(tags) == 200 * 288

    told = run("link", "--out", inviter.out, "--home", inviter.home).stderr
    shown = run("status", "--home", inviter.home).stdout
    for text in (" ".join(told.split()), " ".join(shown.split())):
        assert "birth_date 100%, postcode 0%" in text
        assert "hardly ever agree: postcode." in text
        assert "Dice" not in text
    assert "match keys" in shown
    receipt = " ".join(data_owner.receipt(home=inviter.home).split())
    assert "how often different people in each owner's file agree" in receipt
    assert "which of their fields are equal, alike or blank" in receipt
    assert "Dice" not in receipt


@pytest.mark.parametrize(("absent", "terms"), [("birth_date", {}), ("postcode", {"result": "keys"})])
def test_a_field_that_one_owner_lacks_raises_no_alarm_for_either(owners, absent, terms):
    meet(owners, PEOPLE[:200].drop(absent), PEOPLE[50:250], **terms)
    link_in_turn(owners, without=absent)
    for owner in owners:
        told = " ".join(run("link", "--out", owner.out, "--home", owner.home).stderr.split())
        assert f"Blank on one side in most links: {absent}." in told
        assert "Warning" not in told
        assert verdict_on(last_linkage(Home(owner.home))).headline == "Nearly all of these links are probably right."


def test_a_new_e_mail_address_parts_nobody_even_as_a_code(owners):
    emails = (PEOPLE["given_name"] + "@" + PEOPLE["surname"]).alias("email")
    theirs = PEOPLE[:100].with_columns(pl.concat([emails[200:215], emails[15:100]]))
    meet(
        owners, PEOPLE[:100].with_columns(emails[:100]), theirs.with_columns(health_no=None), FIELDS | {"email": "code"}
    )
    assert link_in_turn(owners)[0].pairs == 100


@pytest.mark.parametrize("required", [False, True])
def test_twins_stay_apart_and_a_required_given_name_sets_the_nameless_aside(owners, required):
    twins = PEOPLE[:10].with_columns(id="twin" + pl.col("id"), given_name=pl.format("Xy{}qwj", pl.int_range(10)))
    nameless = PEOPLE[10].with_columns(given_name=None)
    fields = {name: FIELDS[name] for name in ("surname", "birth_date", "postcode")}
    fields["given_name"] = {"kind": "name", "required": required}
    meet(owners, PEOPLE[:60], pl.concat([twins, nameless, PEOPLE[11:60]], how="vertical_relaxed"), fields)
    _, theirs = link_in_turn(owners)

    expected = {(one, one) for one in PEOPLE[11:60]["id"]}
    if not required:
        expected.add(("R10", "R10"))
    assert owners.pairs() == expected
    assert theirs.set_aside_rows.rows() == [(12, "a required field is missing")] * required
    assert theirs.field_agreement is None  # the links are too few


def test_an_upload_that_is_made_again_is_the_same_whatever_the_order_of_the_rows(owners, relay):
    rows = admissions(PEOPLE[:30]).with_columns(postcode=pl.lit("12345"))
    meet(owners, rows, PEOPLE[:30])
    for file in (rows, rows.reverse()):
        relay.on("PUT /chunks/0", lambda request: None)
        with pytest.raises(UnreachableError):
            owners.inviter.link(file=file, person_column="MRN", retry_for=0)
    relay.behave()
    owners.inviter.link_until_waiting(person_column="MRN")
    first, *others = sent(relay, "PUT /chunks/0")
    assert len(others) >= 2
    assert set(others) == {first}


def test_terms_of_filters_are_refused_before_a_project_is_made(owners, relay):
    schema = {"encoding": {"profile": "match-keys"}, "fields": FIELDS}
    for term, value in {"threshold": 0.8, "measure": "jaccard", "floor": 0.6, "method": "lsh"}.items():
        with pytest.raises(InputError, match=f"only for Bloom filters: {term}"):
            owners.invite(schema=schema, **{term: value})
    assert not relay.requests


def test_an_invitation_whose_layout_is_not_its_schemas_is_refused(owners):
    schema = {"encoding": {"profile": "match-keys"}, "fields": FIELDS}
    invitation = parse_invitation(owners.invite(schema=schema))
    altered = invitation.agreement.replace('"required":false', '"required":true', 1)
    with pytest.raises(MismatchError, match="not those of its schema"):
        owners.join(invitation.model_copy(update={"agreement": altered}).to_text())
    assert not owners.joiner.home.exists()


def test_a_large_upload_has_two_chunks_under_way_and_none_after_a_refusal(owners, relay, monkeypatch):
    monkeypatch.setattr(parts, "_LARGE_UPLOAD_BYTES", 0)
    monkeypatch.setattr(parts, "_LARGE_CHUNK_BYTES", 200_000)
    meet(owners, PEOPLE[:200], PEOPLE[50:250])
    owners.joiner.link_until_waiting()
    second_is_sent, stored = threading.Event(), []

    def refuse_the_first_and_delay_the_second(request):
        if request.route == "PUT /chunks/0":
            assert second_is_sent.wait(TIMEOUT)
            return Reply.of({"title": "No", "status": 409, "code": "conflict", "detail": "No.", "type": "x"}, 409)
        if request.route == "PUT /chunks/1":
            second_is_sent.set()
            time.sleep(0.5)
            stored.append(relay.forward(request))
            return stored[0]
        return relay.forward(request)

    relay.behaviour = refuse_the_first_and_delay_the_second
    threads = set(threading.enumerate())
    with pytest.raises(RefusedError, match="No") as refusal:  # whose traceback keeps the upload's frames alive
        owners.inviter.link()
    assert refusal.value.code == "conflict"
    assert not [thread for thread in set(threading.enumerate()) - threads if thread.name.startswith("ThreadPool")]
    assert [reply.status for reply in stored] == [204]

    lost = []
    relay.on("PUT /chunks/3", lambda request: relay.forward(request) if lost else lost.append(request))
    owners.link()
    assert lost
    assert len(owners.pairs()) == 150
