"""A gold field at the owner: whose number is sent, and that nothing else changes."""

import hmac
import re

import numpy as np
import polars as pl
import pytest

import data_owner
from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, as_input
from protocol.errors import InputError
from protocol.schema import Schema, parse_schema
from tests import ROOT
from tests.data_owner.checks.crowds import admissions, crowd

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "postcode": "code"}
GOLD = {"kind": "code", "gold": True}
KEY = bytes(range(32))


def encoded(rows, fields, profile="match-keys", **options):
    return encode_file(as_input(rows), parse_schema({"fields": fields}, profile), KEY, ReadOptions(**options))


def tag(number):
    key = hmac.digest(KEY, b"pivotlink/1/encoding/gold\x01", "sha256")
    return int.from_bytes(hmac.digest(key, number.encode(), "sha256")[:8])


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_it_changes_no_encoding_no_person_and_no_row_that_is_set_aside(profile):
    people = crowd(60)
    # A number would make these enough to link on, make John Doe a real name, and keep strangers under one MRN.
    thin = people[0].with_columns(given_name=None, birth_date=None, postcode=None)
    stock = people[1].with_columns(given_name=pl.lit("John"), surname=pl.lit("Doe"), postcode=None)
    rows = admissions(pl.concat([thin, stock, people[2:]], how="vertical_relaxed"))
    stranger = crowd(1, seed=9).with_columns(MRN=pl.lit("77"), health_no=pl.lit(people["health_no"][7]))
    rows = pl.concat([rows, stranger])

    plain, gold, linked = (
        encoded(rows, FIELDS | more, profile, person_column="MRN")
        for more in ({}, {"health_no": GOLD}, {"health_no": "code"})
    )
    for part in ("filters", "people", "row_people", "labels", "set_aside"):
        assert np.array_equal(getattr(plain, part), getattr(gold, part))
    assert len(linked.set_aside) < len(gold.set_aside)
    assert plain.gold is None
    with_it, without = (parse_schema({"fields": FIELDS | more}, profile) for more in ({"health_no": GOLD}, {}))
    assert encoding_of(with_it).terms() == encoding_of(without).terms()


def test_a_person_has_their_usual_number_unless_it_is_a_placeholder_or_anothers_too():
    numbers = [["AB 12-34", None], ["111", "111", "112"], ["221", "222"], ["333"], ["333"], ["9999999999"], ["n/k"]]
    cells = pl.DataFrame({"MRN": list("abcdefg"), "health_no": numbers})
    rows = crowd(7).drop("health_no").hstack(cells).explode("health_no").with_columns(id=pl.int_range(pl.len()))
    found = encoded(rows, FIELDS | {"health_no": GOLD}, person_column="MRN")
    assert found.gold.tolist() == [tag("ab1234"), tag("111"), 0, 0, 0, 0, 0]
    assert f"{tag('ab1234'):016x}" in (ROOT / "docs/spec/encoding.md").read_text(encoding="utf-8")


def test_it_may_be_mostly_blank_and_may_be_lacking_if_the_owner_says_so():
    rows, schema = crowd(), {"fields": FIELDS | {"health_no": GOLD}}
    sparse = rows.with_columns(pl.when(pl.int_range(pl.len()) < 20).then("health_no"))
    assert not data_owner.check(sparse, schema=schema).warnings
    assert not data_owner.check(rows.drop("health_no"), schema=schema, without="health_no").warnings
    with pytest.raises(InputError, match="no column 'health_no'"):
        data_owner.check(rows.drop("health_no"), schema=schema)
    with pytest.raises(InputError, match="is left to link on"):
        data_owner.check(rows, schema=schema, without=list(FIELDS))
    with pytest.raises(InputError, match="would both be read"):
        data_owner.check(rows, schema=schema, columns={"health_no": "postcode"})


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        (FIELDS | {"n": GOLD | {"kind": "name"}}, 'only a field of the kind "code" can be gold'),
        (FIELDS | {"n": GOLD | {"required": True}}, "cannot be required"),
        (FIELDS | {"n": GOLD, "m": GOLD}, "choose between n and m"),
        (FIELDS | {"gold": True}, "gold = true }"),
        (FIELDS | {"Post code": GOLD}, "the same column as postcode"),
        ({"n": GOLD}, "list others to link on"),
    ],
)
def test_nonsense_is_refused(fields, fault):
    with pytest.raises(InputError, match=re.escape(fault)):
        parse_schema({"fields": fields})


def test_a_schema_is_written_with_its_gold_field_and_otherwise_as_it_was():
    plain, gold = (parse_schema({"fields": FIELDS | more}) for more in ({}, {"n": GOLD}))
    assert "gold" not in plain.model_dump_json()
    assert Schema.model_validate_json(gold.model_dump_json()) == gold != plain


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_programs_that_tag_numbers_differently_do_not_confirm_each_other(monkeypatch, profile):
    encoding = encoding_of(parse_schema({"fields": FIELDS | {"health_no": GOLD}}, profile))
    ours = encoding.digest(KEY)
    monkeypatch.setattr("data_owner.encoding.gold.GOLD_BYTES", 7)
    assert encoding.digest(KEY) != ours
