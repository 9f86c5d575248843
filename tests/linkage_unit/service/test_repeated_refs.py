import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from linkage_unit.service.repeated_refs import has_repeated_ref, has_repeated_ref_on_disk


@given(st.lists(st.lists(st.integers(0, 200) | st.integers(0, 2**128 - 1), min_size=1), min_size=1), st.integers(1, 5))
def test_repeats_are_found_as_a_set_finds_them(batches, partitions):
    arrays = [np.array([list(ref.to_bytes(16)) for ref in batch], np.uint8) for batch in batches]
    expected = len({ref for batch in batches for ref in batch}) < sum(map(len, batches))
    assert (
        has_repeated_ref(np.concatenate(arrays)) == has_repeated_ref_on_disk(arrays, partitions, io.BytesIO) == expected
    )
