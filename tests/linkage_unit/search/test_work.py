import pickle
import re
from threading import Event, Thread, current_thread, main_thread

import numpy as np
import pytest

from linkage_unit.matching.pipeline import link
from linkage_unit.search.threads import between_pieces, each
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Calibration, Terms
from tests.linkage_unit.matching.reference import Saved


def test_every_scope_has_its_own_checkpoints_under_names_that_any_file_system_takes():
    paths = [("nul",), ("con", "x"), ("a", "b"), ("A", "b"), ("a-b",), ("a/b",), ("a", "", "b"), ("..", "c:\\*?. ")]
    paths += [("Hôpital",), ("Hápital",), ("病院",), ("",), ("a" + 300 * "x",), ("b" + 300 * "x",)]
    saved = Saved()
    for number, (*scopes, name) in enumerate(paths):
        work = Work(1, checkpoints=saved)
        for scope in scopes:
            work = work.scope(scope)
        work.save(name, np.array(number))
        assert work.load(name) == number
    assert len(saved) == len(paths)
    assert all(re.fullmatch(r"([a-z0-9-]{1,48}-)?[0-9a-f]{16}", name) for name in saved)


def test_a_scopes_progress_is_its_share_of_the_whole():
    shares = []
    second_half = Work(1, on_progress=shares.append).scope("second half", 0.5, 1)
    for share in (0, 0.5, 1):
        second_half.scope("third quarter", stop=0.5).report(share)
    second_half.report(1)
    assert shares == [0.5, 0.625, 0.75, 1]


def test_too_many_pairs_survives_pickling():
    error = pickle.loads(pickle.dumps(TooManyPairsError(1000)))
    assert (type(error), error.code, error.facts) == (TooManyPairsError, "too-many-pairs", {"max_pairs": 1000})
    assert str(error).startswith("More than 1,000 pairs")


@pytest.mark.parametrize("threads", [1, 2])
def test_a_silent_step_can_be_stopped_and_its_threads_stop_with_it(threads, monkeypatch):
    monkeypatch.setattr("linkage_unit.search.work._SILENCE", -1)
    shares, done = [], []

    def on_progress(share):
        shares.append(share)
        if len(shares) == 3:
            raise InterruptedError

    with Work(threads, on_progress=on_progress).keeping_in_touch() as work:
        work.report(0.4)
        with pytest.raises(InterruptedError):
            each(done.append, range(100), threads)
    assert shares == [0.4] * 3
    assert len(done) <= 2 + threads


def test_another_job_can_run_wherever_one_pauses(monkeypatch):
    filters = np.random.default_rng(0).integers(256, size=(2, 150, 16), dtype=np.uint8)
    terms = Terms(filter_bits=128, calibration=Calibration(complete_bits=64, household_share=0.5, personal_share=0.2))
    finished = []

    def run_another():
        done = Event()
        Thread(target=lambda: (link(filters[0], filters[0], terms, threads=1), done.set()), daemon=True).start()
        finished.append(done.wait(60))
        assert finished[-1]

    def pausing(callback):
        return between_pieces(run_another if current_thread() is main_thread() else callback)

    monkeypatch.setattr("linkage_unit.search.work.between_pieces", pausing)
    link(filters[1], filters[1], terms, threads=1)
    assert len(finished) > 10
