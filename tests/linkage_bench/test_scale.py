import re
import sys

import numpy as np
import pytest

from linkage_bench.people import write_task
from linkage_bench.scale import run_end_to_end, run_study, run_top_up
from linkage_bench.search.multihash import time_multihash
from linkage_unit.search.similarity import Threshold
from protocol.terms import Measure
from tests.linkage_unit.matching.reference import brute_force, families

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")


@needs_proc
def test_lsh_reaches_its_tables_and_the_owner_is_told_the_recall_that_it_had(tmp_path):
    """The exact search is priced at five times the tables here, and finds over 99% of the true pairs."""
    write_task(tmp_path / "task", left=5000, right=5000, overlap=0.8, error_rate=0.1, seed=1)
    terms, stages = ["--profile", "filters", "--method", "lsh", "--recall", "0.8", "--threshold", "0.8"], []
    told, score = run_end_to_end(tmp_path / "task", tmp_path, terms, stages.append)
    assert score.precision > 0.99
    assert 0.8 <= score.recall < 0.97  # the tables missed some pairs, and no more than they may
    measured = float(re.search(r"the search found ([\d.]+)% of the exact search's pairs", told)[1]) / 100
    assert measured == pytest.approx(score.recall, abs=0.03)  # the key is random, and the sample's error about 0.005
    assert [stage.peak_bytes[0] > 50e6 for stage in stages] == [True] * 4


@needs_proc
def test_the_owner_is_told_when_the_exact_search_ran_in_place_of_lsh(tmp_path):
    write_task(tmp_path / "task", left=400, right=300, overlap=0.5, error_rate=0.1, seed=1)
    told, score = run_end_to_end(
        tmp_path / "task", tmp_path, ["--profile", "filters", "--method", "lsh"], lambda _: None
    )
    assert score.f1 > 0.97
    assert "The exact search was run, since it was no slower than lsh here." in told
    assert "sample" not in told


def test_faiss_is_set_to_the_longest_key_that_reaches_the_recall():
    filters, threshold = families(1, 512, (500, 200), 200, 0.05, fills=[0.35]), Threshold(Measure.DICE, 0.85)
    exact = np.array(sorted(brute_force(*filters, threshold)))
    loose, strict = (time_multihash(*filters, exact, threshold, recall, 1, 200) for recall in (0.9, 0.995))
    assert 0.9 <= loose.recall < 0.995 <= strict.recall
    assert loose.key_bits > strict.key_bits


@needs_proc
def test_the_top_up_benchmark_sends_the_rows_that_it_held_back(tmp_path):
    write_task(tmp_path / "task", left=200, right=100, overlap=0.5, error_rate=0.1, seed=1)
    costs = run_top_up(tmp_path / "task", tmp_path, share=0.1)
    assert len((tmp_path / "later.csv").read_text().splitlines()) == 1 + 20
    assert len((tmp_path / "left/keys.csv").read_text().splitlines()) == 1 + 200
    assert all(cost.owner_seconds > 0 for cost in costs)


@needs_proc
def test_the_benchmark_of_several_owners_gives_each_its_keys(tmp_path):
    write_task(tmp_path / "task", left=80, right=80, overlap=0.5, error_rate=0.1, seed=1)
    assert run_study(tmp_path / "task", tmp_path, owners=3, people=50).unit_seconds > 0
    assert [len(path.read_text().splitlines()) for path in tmp_path.glob("owner-*/keys.csv")] == [1 + 50] * 3
