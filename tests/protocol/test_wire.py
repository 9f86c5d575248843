"""Whatever arrives as a chunk is read as it was meant, or refused."""

import base64
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.errors import RefusedError
from protocol.messages import Record, Records
from protocol.terms import Terms
from protocol.wire import Chunk, from_records, pack, unpack

TERMS = Terms(filter_bits=12, min_set_bits=1, max_set_bits=9)
HEADER = b"PVLK\x00\x01\x00\x0c"


def rows(chunk):
    return [(ref.tobytes(), bits.tobytes()) for ref, bits in zip(chunk.refs, chunk.filters, strict=True)]


def as_records(records):
    return Records(records=[Record(ref=ref.hex(), filter=base64.b64encode(bits).decode()) for ref, bits in records])


def test_the_packed_form_is_fixed():
    chunk = Chunk(np.arange(16, dtype=np.uint8)[None], np.array([[0x80, 0x10]], np.uint8))
    assert pack(chunk, TERMS) == HEADER + bytes(range(16)) + b"\x80\x10"


@given(st.integers(8, 200), st.integers(1, 20), st.integers(0, 2**32))
def test_both_forms_carry_any_valid_chunk(bits, count, seed):
    random, terms = np.random.default_rng(seed), Terms(filter_bits=bits, max_set_bits=bits)
    chunk = Chunk(random.integers(0, 256, (count, 16), np.uint8), np.packbits(random.random((count, bits)) < 0.5, 1))
    assert rows(unpack(pack(chunk, terms), terms)) == rows(from_records(as_records(rows(chunk)), terms)) == rows(chunk)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 5).map(lambda number: number.to_bytes(16)),
            (st.integers(0, 2**12 - 1).map(lambda bits: bits << 4) | st.integers(0, 2**16 - 1)).map(
                lambda bits: bits.to_bytes(2)
            ),
        ),
        max_size=4,
    )
)
def test_a_chunk_is_taken_exactly_when_it_keeps_to_the_terms(records):
    numbers = [int.from_bytes(bits) for _, bits in records]
    valid = 0 < len(records) == len(dict(records)) and all(n % 16 == 0 and 1 <= n.bit_count() <= 9 for n in numbers)
    packed = HEADER + b"".join(ref + bits for ref, bits in records)
    for read, body in ((unpack, packed), (from_records, as_records(records))):
        if valid:
            assert rows(read(body, TERMS)) == records
        else:
            with pytest.raises(RefusedError):
                read(body, TERMS)


@given(st.integers(0, len(HEADER)), st.binary(max_size=60))
def test_any_bytes_are_refused_or_are_what_pack_writes(kept, tail):
    body = HEADER[:kept] + tail
    with suppress(RefusedError):
        assert pack(unpack(body, TERMS), TERMS) == body


@given(st.text(max_size=6) | st.text("AQgw/+=\n", max_size=6))
def test_any_text_as_a_filter_is_refused_or_is_its_base64(text):
    with suppress(RefusedError):
        chunk = from_records(Records(records=[Record(ref="0" * 32, filter=text)]), TERMS)
        assert chunk.filters.tobytes() == base64.b64decode(text)
