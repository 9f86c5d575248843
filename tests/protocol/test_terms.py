"""Any document is refused, or gives terms that hold together and mean the same to the next reader."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from protocol.errors import describe_faults
from protocol.terms import Terms

VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-1, 20_000),
    st.integers(),
    st.floats(0, 1),
    st.floats(),
    st.sampled_from(["auto", "dice", "jaccard", "all", "external", "pivot", "Zebedee"]),
    st.lists(st.none(), max_size=1),
)


@given(st.sampled_from([{}, {"filter_bits": 1000}]), st.dictionaries(st.sampled_from(list(Terms.model_fields)), VALUES))
def test_any_document_is_refused_or_gives_sound_terms(start, changes):
    try:
        terms = Terms.model_validate_json(json.dumps(start | changes))
    except ValidationError as error:
        faults = describe_faults(error.errors())
    else:
        assert 0 <= terms.min_set_bits <= terms.max_set_bits <= terms.filter_bits <= 8 * terms.filter_bytes
        assert terms.threshold == "auto" or 0 < terms.threshold <= 1
        assert Terms.model_validate_json(terms.model_dump_json()) == terms
        return
    assert faults
    assert "Zebedee" not in faults


def test_defaults_follow_the_length_and_the_measure():
    dice, jaccard = Terms(filter_bits=1001), Terms(filter_bits=8, measure="jaccard")
    assert (dice.filter_bytes, dice.max_set_bits, dice.floor) == (126, 800, 0.5)
    assert (jaccard.filter_bytes, jaccard.max_set_bits, jaccard.floor) == (1, 6, 0.33)


@pytest.mark.parametrize("extra", [{"treshold": 0.9}, {"version": 2}])
def test_terms_that_this_release_cannot_honour_are_refused(extra):
    with pytest.raises(ValidationError):
        Terms(filter_bits=1000, **extra)
