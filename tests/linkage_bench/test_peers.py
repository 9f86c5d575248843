import sys
from pathlib import Path

import polars as pl
import pytest

from linkage_bench.peers import Tool
from linkage_bench.peers.comparison import compare, scores_by_threshold
from linkage_bench.people import write_task
from linkage_bench.scores import Score
from protocol.errors import PivotlinkError


def test_a_peers_links_are_scored_at_each_of_their_scores():
    links = pl.DataFrame({"left_id": list("abcd"), "right_id": list("ABXD"), "score": [0.9, 0.8, 0.8, 0.7]})
    truth = pl.DataFrame({"left_id": list("abcde"), "right_id": list("ABCDE")})
    assert scores_by_threshold(links, truth) == {
        0.9: Score.from_counts(1, 1, 5),
        0.8: Score.from_counts(2, 3, 5),
        0.7: Score.from_counts(3, 4, 5),
    }


def test_a_python_without_the_peers_is_named_with_the_remedy(tmp_path):
    write_task(tmp_path, left=20, right=20, overlap=0.5, error_rate=0.1, seed=1)
    with pytest.raises(PivotlinkError, match="pip install --group peers"):
        list(compare(tmp_path, Path(sys.executable), [Tool.SPLINK]))
