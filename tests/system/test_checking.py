"""A file is held against the agreed schema before any of it is sent."""

import polars as pl
import pytest

import data_owner
from data_owner.cli.project_table import project_table
from tests.data_owner.checks.crowds import admissions, crowd


def test_link_stops_and_warns_as_check_does(owners, relay):
    inviter, joiner = owners
    owners.meet(schema=data_owner.draft_schema(crowd()), max_records=1000)
    assert "sex F or M, at most 50% missing" in project_table(joiner.status())
    rows = admissions(crowd(), most=2).with_columns(pl.col("sex").replace({"M": "1", "F": "2"}))
    rows.write_csv(joiner.file)
    with pytest.raises(data_owner.InputError, match="--recode sex:1=M") as checked:
        data_owner.check(joiner.file, home=joiner.home)
    with pytest.raises(data_owner.InputError) as linked:
        joiner.link()
    assert str(linked.value) == str(checked.value)
    joiner.run("link", joiner.file, "--out", joiner.out, expected=3)
    assert joiner.status().records_sent == 0
    with pytest.raises(data_owner.InputError, match="the terms allow 1,000"):
        data_owner.check(crowd(1001), home=inviter.home)

    found = data_owner.check(joiner.file, home=joiner.home, accept="sex")
    joiner.link_until_waiting(accept="sex")
    assert "--person-column MRN" in found.warnings[0]
    assert {*found.notes, *found.warnings} <= set(joiner.notes)
    assert not [request for request in relay.requests if b"max_missing" in request.body]


def test_a_project_of_external_filters_has_no_schema_to_check_against(owners):
    owners.invite(schema=None, external_bits=64)
    with pytest.raises(data_owner.InputError, match="made elsewhere, so it has no schema"):
        data_owner.check(owners.inviter.file, home=owners.inviter.home)
