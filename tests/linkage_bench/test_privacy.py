import numpy as np
import polars as pl
import pytest

from data_owner.records.schemes.v2.encoding.encoder import Encoder
from linkage_bench.privacy.attack import attack, share_named_blindly
from linkage_bench.privacy.plot import write_plot
from linkage_bench.privacy.study import study
from protocol.schema import Schema

SURNAMES = {"okafor": 0.4, "lindqvist": 0.25, "baptiste": 0.15, "wu": 0.1, "szymczak": 0.06, "haddad": 0.04}


def attacked(fields, **encoding):
    schema = Schema.model_validate({"fields": fields, "encoding": encoding})
    sides = []
    for seed in (0, 1):
        rng = np.random.default_rng(seed)
        surnames = rng.choice(list(SURNAMES), 600, p=list(SURNAMES.values()))
        codes = rng.integers(10**7, 10**8, 600).astype(str)
        filters = Encoder(schema, bytes([seed]) * 32).encode(pl.DataFrame({"surname": surnames, "code": codes}))
        sides += [filters, surnames[:, None]]
    return (*attack(*sides), share_named_blindly(sides[1], sides[3]))


@pytest.mark.parametrize("fields", [{"surname": "name"}, {"surname": "name", "code": "code"}])
def test_names_of_very_different_frequencies_are_found_without_the_key(fields):
    named, grouped, blindly = attacked(fields)
    assert blindly == pytest.approx(0.4, abs=0.05)
    assert min(named, grouped) > 0.9


def test_a_salt_that_differs_for_every_record_leaves_nothing_to_count():
    named, grouped, blindly = attacked({"surname": "name", "code": "code"}, salt="code")
    assert named < blindly + 0.02
    assert grouped < 0.02


def test_the_study_covers_every_encoding_and_plots_it(tmp_path):
    findings = list(study(records=200, repeats=1, threads=1))
    f1 = {(finding.fields, finding.encoding): finding.f1 for finding in findings}
    assert len(f1) == 15
    assert f1["five fields", "default"] > max(f1["five fields", "salted"], f1["one field", "default"])
    write_plot(findings, tmp_path / "privacy.png")
    assert (tmp_path / "privacy.png").read_bytes()[1:4] == b"PNG"
