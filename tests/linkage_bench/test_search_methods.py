import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkage_bench.cli.outputs import PLOT, TABLES
from linkage_bench.search.experiments import generate_workloads, run_experiments, write_figures
from linkage_bench.search.run import METHODS, load_filters, time_search
from linkage_unit.search.exact import Tuning
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.mtree import build_tree
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Work
from protocol.errors import InputError
from protocol.terms import Measure
from tests.linkage_unit.matching.reference import brute_force, families, filter_sets, pairs_of, thresholds

EXACT = [method for method in METHODS if method != "lsh"]
tunings = st.builds(Tuning, st.sampled_from([None, 1, 7, 100]), st.sampled_from([4, 9, 1000]), st.booleans())


@settings(max_examples=80)
@given(filter_sets, thresholds, tunings)
def test_every_method_finds_the_pairs_of_brute_force(filters, threshold, tuning):
    expected = sorted(brute_force(*filters, threshold))
    for method in EXACT:
        assert pairs_of(time_search(method, *filters, threshold, Work(2), tuning).hits) == expected, method


@pytest.mark.parametrize("method", [method for method in EXACT if method != "nested-loop"])
def test_every_index_saves_most_comparisons_at_a_high_threshold(method):
    left, right = families(1, 512, (2000, 50), 100, 0.04, fills=[0.35])
    timing = time_search(method, left, right, Threshold(Measure.JACCARD, 0.9), Work(1), Tuning(capacity=50))
    assert len(timing.hits) / len(right) <= timing.candidates_per_query < len(left) / 4


@given(filter_sets, st.sampled_from([4, 10]))
def test_an_mtree_is_balanced_keeps_to_its_capacity_and_covers_its_records(filters, capacity):
    bits = np.unpackbits(filters[0], axis=1)
    tree = build_tree(to_words(filters[0]), capacity)
    assert tree.entries["children"].max() <= capacity
    assert tree.records["row"].tolist() == list(range(len(bits)))
    above = tree.records["parent"]
    for _ in range(tree.height - 1):
        assert (above > 0).all()
        assert ((bits != bits[tree.entries["row"][above]]).sum(axis=1) <= tree.entries["radius"][above]).all()
        above = tree.entries["parent"][above]
    assert (above == 0).all()


def test_the_command_writes_sorted_pairs_and_prints_its_figures(tmp_path):
    filters = families(2, 1000, (300, 100), 50, 0.05)
    for name, side in zip(("left", "right"), filters, strict=True):
        np.save(tmp_path / f"{name}.npy", np.asfortranarray(side))
    arguments = "search left.npy right.npy --method pivot --measure jaccard --threshold 0.8 --threads 2 --out pairs"
    command = [sys.executable, "-c", "from linkage_bench.cli import main; main()", *arguments.split()]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    expected = sorted(brute_force(*filters, Threshold(Measure.JACCARD, 0.8)))
    assert list(map(tuple, np.load(tmp_path / "pairs").tolist())) == expected
    figures = dict(line.split(": ") for line in printed.splitlines())
    assert figures.pop("pairs") == str(len(expected))
    assert list(figures) == [
        "build time",
        "search time",
        "candidates per query",
    ]


def test_no_queries_give_no_pairs():
    filters = np.ones((3, 8), np.uint8)
    assert time_search("pivot", filters, filters[:0], Threshold(Measure.DICE, 0.5), Work(1)).pairs.shape == (0, 2)


@pytest.mark.parametrize(
    ("right", "cause"),
    [(np.ones((2, 9), np.uint8), "differ in length"), (np.ones((2, 8)), "must hold uint8"), (None, "not a whole .npy")],
)
def test_unsuitable_arrays_are_named(tmp_path, right, cause):
    np.save(tmp_path / "left.npy", np.ones((2, 8), np.uint8))
    np.save(tmp_path / "right.npy", right)
    with pytest.raises(InputError, match=cause):
        load_filters(tmp_path / "left.npy", tmp_path / "right.npy")


def test_the_papers_experiments_give_every_figure(tmp_path):
    results = run_experiments(generate_workloads(0.002)[::4], threads=1, queries=30, announce=lambda _: None)
    tables = write_figures(results, tmp_path)
    assert results.trees[100][0] > results.trees[500][0] > results.trees[5000][0] == 1
    assert "| nested-loop * | 160 | 800 |" in tables  # its candidates are all of the left records
    assert [path.read_bytes()[1:4] for path in tmp_path.glob("figure-[678].png")] == [b"PNG"] * 3
    TABLES.claim(tmp_path / "tables.md", overwrite=False)  # so the command can be run again
    for path in tmp_path.glob("*.png"):
        PLOT.claim(path, overwrite=False)
