"""How sure the links are: probabilities, certainties and a gold field, against a real linkage unit."""

import re

import numpy as np
import polars as pl
import pytest

import data_owner
from data_owner import InputError
from linkage_bench.people import write_task
from protocol.wire import unpack
from tests import ROOT
from tests.data_owner.checks.crowds import crowd, run
from tests.system.owners import Owners, read_rows, read_truth
from tests.system.test_match_keys import FIELDS, PEOPLE, link_in_turn, meet, sent
from tests.system.test_match_keys_studies import again

LINKED_ON = {name: kind for name, kind in FIELDS.items() if name != "health_no"}
WITH_GOLD = LINKED_ON | {"health_no": {"kind": "code", "gold": True}}


def said(*arguments):
    done = run(*arguments)
    assert done.exit_code == 0, done.output
    return " ".join(done.output.split())


def test_a_link_has_its_probability_and_names_the_fields_that_differ(owners, monkeypatch):
    theirs = pl.concat(
        [
            PEOPLE[:5].with_columns(
                surname=pl.lit("Xqwy") + pl.col("postcode").str.replace_many(list("0123456789"), list("chjqwxyzaa")),
                postcode=PEOPLE[300:305]["postcode"],
            ),
            PEOPLE[5:10].with_columns(postcode=None),
            PEOPLE[10:150],
        ],
        how="vertical_relaxed",
    )
    meet(owners, PEOPLE[:200], theirs, grades=True)
    result, _ = link_in_turn(owners)
    home, out = owners.inviter.home, owners.inviter.out

    assert list(read_rows(out)[0]) == ["id", "ref", "partner_ref", "grade", "probability", "differs"]
    assert {row["id"]: row["differs"] for row in read_rows(out) if row["differs"]} == dict.fromkeys(
        PEOPLE[:5]["id"], "postcode|surname"
    )
    assert result.rows["probability"].is_between(0.5, 1).sum() == result.pairs == 150
    assert list(result.field_weights) == list(FIELDS)
    assert all(equal > 0 > differing for equal, differing in result.field_weights.values())
    assert result.measured is None
    assert "`differs` names the fields" in said("status", "--home", home)
    assert "with grades and probabilities" in said("receipt", "--home", home)

    said("link", "--out", out, "--home", home)  # which knows the file as its own
    monkeypatch.chdir(out.parent)
    manual, names = (ROOT / "docs/python.md").read_text(encoding="utf-8"), {}
    PEOPLE[:200].select("id", exposed=pl.col("sex") == "F").write_csv("cohort.csv")
    exec(re.search(r"## A sensitivity analysis.*?```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert names["risk_ratio"](names["links"]) == pytest.approx(1, abs=0.25)


def test_a_key_has_its_certainty_which_a_duplicate_shares_and_an_export_passes_on(owners):
    ours = pl.concat([PEOPLE[:150], again(PEOPLE[:2])]).with_columns(ward=pl.int_range(pl.len()) % 3)
    project = meet(owners, ours, PEOPLE[20:200], grades=True, standing=True)
    assert (project.terms.grades, project.terms.probabilities) == (False, True)
    result, _ = link_in_turn(owners)
    inviter = owners.inviter
    keys = {row.pop("id"): row for row in read_rows(inviter.out)}
    assert list(keys["R0"]) == ["person", "certainty"]
    assert keys["DR0"] == keys["R0"]
    assert result.rows["certainty"].is_between(0.9, 1).sum() == 152
    assert "another owner holds somebody similar" in said("status", "--home", inviter.home)

    def export(file=inviter.file, keep=("certainty", "ward")):
        return data_owner.export(file, keep=keep, recipient="R", home=inviter.home, out=inviter.folder / "export.csv")

    assert export(keep="ward").rows.columns == ["person", "ward"]
    assert export(keep="certainty").rows.columns == ["person", "certainty"]
    assert export().rows["certainty"].sort().equals(result.rows["certainty"].sort())
    with pytest.raises(InputError, match="Both the study and the file"):
        export(ours.with_columns(certainty=1))

    data_owner.withdraw(["R0", "R1"], home=inviter.home)
    inviter.link(file=None)
    assert {row.pop("id"): row for row in read_rows(inviter.out)}["DR0"] == keys["R0"]


def test_a_repeated_invite_keeps_grades_that_came_without_probabilities(owners, monkeypatch):
    with monkeypatch.context() as patch:  # the terms that release 2 drew up
        patch.setattr("data_owner.api.starting._has_grades_alone", lambda home: True)
        invitation = owners.invite(grades=True)
    assert owners.invite(grades=True) == invitation
    terms = owners.join(invitation).terms
    assert (terms.grades, terms.probabilities) == (True, False)


def test_the_weights_show_neither_how_many_people_a_study_shares_nor_a_few_of_them(owners):
    ours = PEOPLE.with_columns(pl.when(pl.int_range(pl.len()) < 2).then("health_no"))
    meet(owners, ours, PEOPLE, grades=True, result="keys")
    weights = link_in_turn(owners)[0].field_weights
    assert weights.pop("health_no") == (0, 0)
    assert all(-6.7 < differing < 0 for _, differing in weights.values())  # one in 400 would be -8.6


def test_gold_numbers_that_often_differ_bring_a_warning(owners):
    numbers = pl.concat([PEOPLE[300:330], PEOPLE[30:150]])["health_no"]
    meet(owners, PEOPLE[:150], PEOPLE[:150].with_columns(numbers), WITH_GOLD)
    assert link_in_turn(owners)[0].measured.precision.value == 0.8
    assert "In 20% of the links that could be measured" in said("status", "--home", owners.inviter.home)


@pytest.mark.parametrize("terms", [{}, {"profile": "filters", "threshold": 0.8}])
def test_a_gold_field_brackets_the_truth_when_a_fifth_have_a_number(tmp_path, server, terms):
    task, fields = tmp_path / "task", {name: FIELDS[name] for name in ("given_name", "surname", "birth_date")}
    write_task(task, left=3000, right=3000, overlap=0.6, error_rate=0.35, seed=3, fields=list(fields), missing=0.03)
    truth, partners = read_truth(task), {right: left for left, right in read_truth(task)}
    owners = Owners(tmp_path, task, server.url, server.api_key)
    for owner in owners:
        rows = pl.read_csv(owner.file, infer_schema=False)
        people = [partners.get(one, one) for one in rows["id"]]
        numbers = [f"{one}4711" if int(one[1:]) % 5 == 0 else None for one in people]
        rows.with_columns(health_no=pl.Series(numbers)).write_csv(owner.file)
    invitation = owners.invite(schema={"fields": fields | {"health_no": WITH_GOLD["health_no"]}}, **terms)
    (tmp_path / "invitation.txt").write_text(invitation)
    assert "Gold field: health_no" in said(
        "join", "--invitation", tmp_path / "invitation.txt", "--home", owners.joiner.home
    )
    result, theirs = link_in_turn(owners)

    found = owners.pairs()
    precision, recall = len(found & truth) / len(found), len(found & truth) / len(truth)
    assert recall < 0.98  # so that there is something to measure
    assert result.measured == theirs.measured
    for share, interval in ((precision, result.measured.precision), (recall, result.measured.recall)):
        # The key is random, and one interval in twenty misses, but hardly ever by half its width.
        slack = (interval.high - interval.low) / 2
        assert slack < 0.06
        assert interval.low - slack <= share <= interval.high + slack
    home = ("--home", owners.inviter.home)
    for text in (said("link", "--out", owners.inviter.out, *home), said("status", *home)):
        assert re.search(r"Measured precision: [\d.]+% \(95% .*Measured recall: [\d.]+% \(95% ", text)


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_a_study_sends_a_gold_number_when_it_comes_and_takes_it_back_when_it_is_shared(owners, relay, profile):
    inviter, people = owners.inviter, crowd(60).with_columns(ward=pl.int_range(60) % 3)
    people[:40].with_columns(pl.when(pl.col("id") != "R0").then("health_no")).write_csv(inviter.file)
    people[20:].drop("health_no").write_csv(owners.joiner.file)
    terms = owners.meet(schema={"fields": WITH_GOLD}, profile=profile, standing=True).terms
    inviter.link_until_waiting()
    owners.joiner.link(without="health_no")
    assert "fewer than 100 links" in said("link", "--out", inviter.out, "--home", inviter.home)

    def counts(submission):
        """Of the people who were sent, and of their tags."""
        chunk = unpack(sent(relay, f"PUT /submissions/{submission}/chunks/0")[0], terms)
        return len(np.unique(chunk.refs, axis=0)), int(chunk.filters[:, terms.filter_bytes :].any(axis=1).sum())

    assert counts(1) == (40, 39)
    inviter.link(file=people[:2])
    assert counts(2) == (1, 1)
    inviter.link(file=people[50].with_columns(health_no=pl.lit(people["health_no"][5])))
    assert counts(3) == (2, 0)
    data_owner.withdraw(["R50"], home=inviter.home)
    inviter.link(file=None)

    for file, header in ((people[:40], "health_no"), (people[:40].rename({"health_no": "code"}), "code")):
        with pytest.raises(data_owner.StoppedError, match="could identify people"):
            data_owner.export(file, keep=header, recipient="R", home=inviter.home)
    assert data_owner.export(people[:40], keep="ward", recipient="R", home=inviter.home).people == 40
