import sys

import numpy as np
import pytest

from linkage_bench.end_to_end import run_end_to_end
from linkage_bench.people import write_task
from linkage_bench.search.multihash import time_multihash
from linkage_unit.matching.similarity import Threshold
from protocol.terms import Measure
from tests.linkage_unit.matching.reference import brute_force, families


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_a_task_goes_through_the_service_with_lsh_and_every_stage_is_measured(tmp_path):
    write_task(tmp_path / "task", left=400, right=300, overlap=0.5, error_rate=0.1, seed=1)
    stages = []
    told, score = run_end_to_end(tmp_path / "task", tmp_path, ["--method", "lsh"], stages.append)
    assert score.f1 > 0.97
    assert "100.0% of the exact search's pairs" in told
    assert [stage.peak_bytes[0] > 50e6 for stage in stages] == [True] * 4


def test_faiss_is_set_to_the_longest_key_that_reaches_the_recall():
    filters, threshold = families(1, 512, (500, 200), 200, 0.05, fills=[0.35]), Threshold(Measure.DICE, 0.85)
    exact = np.array(sorted(brute_force(*filters, threshold)))
    loose, strict = (time_multihash(*filters, exact, threshold, recall, 1, 200) for recall in (0.9, 0.995))
    assert 0.9 <= loose.recall < 0.995 <= strict.recall
    assert loose.key_bits > strict.key_bits
