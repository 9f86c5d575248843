"""What a top-up of a study with match keys sends."""

import numpy as np
import polars as pl
import pytest

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.encoding.interface import Roles
from data_owner.reading import ReadOptions, as_input
from protocol.schema import Schema
from tests.data_owner.checks.crowds import crowd

KEY = bytes(32)
FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category"}
FIELDS |= {"postcode": "code", "health_no": "code"}
CROWD = crowd(300)
DANIEL = {"given_name": "Daniel", "surname": "Okonkwo", "birth_date": "1961-04-17", "sex": "M", "postcode": "48213"}


def arrays(rows, others=CROWD, fields=FIELDS):
    """The encoding, and the signatures, people and refs of these rows followed by the others."""
    frame = pl.concat([pl.DataFrame(rows), others], how="diagonal_relaxed").select(*fields).with_row_index("id")
    file = encode_file(as_input(frame), schema := Schema(fields=fields), KEY, ReadOptions())
    assert file.ids.to_list() == [str(row) for row in range(frame.height)]
    refs = np.random.default_rng(0).integers(0, 256, (frame.height, 16), np.uint8)
    return encoding_of(schema), (file.filters, file.people, refs)


@pytest.mark.parametrize(("given_name", "fields"), [("Martin", list(FIELDS)), ("Daniel", ["given_name", "surname"])])
def test_a_namesake_who_lost_all_tags_is_sent_again_once_the_other_has_left_but_a_twin_is_not(given_name, fields):
    options = {"others": crowd(2500), "fields": {name: FIELDS[name] for name in fields}}
    encoding, file = arrays([DANIEL, DANIEL | {"given_name": given_name}], **options)
    everybody = np.ones(2502, bool)
    before = encoding.choose(*file, KEY, Roles(everybody, everybody), np.zeros(2502, np.uint8))
    encoding, file = arrays([DANIEL], **options)
    choice = encoding.choose(*file, KEY, Roles(~everybody[1:], everybody[1:]), np.delete(before.own, 1))
    assert np.flatnonzero(choice.is_sent).tolist() == [0] * (given_name == "Daniel")


def test_a_top_up_has_the_decoys_of_the_whole_file():
    twins = CROWD[:100].with_columns(given_name=CROWD[100:200]["given_name"], health_no=None)
    encoding, file = arrays(twins.to_dicts())
    top_up = encoding.upload(*file, (KEY, KEY), roles=Roles(np.arange(400) < 50, np.ones(400, bool)))
    assert sum(top_up.decoys.patterns.values()) >= 100
    assert top_up.decoys == encoding.upload(*file, (KEY, KEY)).decoys


def test_a_newcomer_gets_no_tag_of_an_earlier_person_with_whom_it_would_share_them():
    def tags(rows, roles=None):
        encoding, file = arrays(rows)
        ref_key = bytes([len(rows)]) * 32  # or the first row's dummies would be equal too
        records = encoding.upload(*file, (KEY, ref_key), roles=roles).records(np.array([0]))
        return set(records[:, :96].copy().view("V6").ravel().tolist())

    earlier, both = tags([DANIEL]), [DANIEL | {"given_name": "Daniela", "sex": "F"}, DANIEL]
    assert earlier & tags(both)
    assert not earlier & tags(both, Roles(np.arange(302) == 0, np.ones(302, bool)))
