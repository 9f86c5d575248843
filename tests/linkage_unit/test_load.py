import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.linkage_unit import rest


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_the_load_benchmark_runs_at_a_small_size(tmp_path):
    for name, side in zip(("left", "right"), rest.two_sides(), strict=True):
        np.save(tmp_path / name, side.filters)
    arguments = ["load", "left.npy", "right.npy", "--projects", "3", "--upload", "1600"]
    command = [Path(sys.executable).with_name("linkage-bench"), *arguments]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stderr
    assert "3 of 3 correct" in run.stdout
    assert "big job: 20 pairs" in run.stdout
    assert "a small project alone" in run.stdout
