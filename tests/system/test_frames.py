"""Linking from data frames, as in a notebook."""

import json
import os
import subprocess
import sys
import tomllib

import pandas as pd
import polars as pl
import pytest

from data_owner import InputError
from tests.system.owners import read_truth

# Python's audit hook sees each file that Python opens, even one that is removed at once. Polars writes unseen, but
# only under its own temporary folder, which is looked through at every step.
LINK_A_FRAME = """
import json, os, pathlib, sys
import pandas, data_owner

folder, written, seen = pathlib.Path.cwd(), set(), set()
frame = pandas.read_csv(sys.stdin, dtype=str, keep_default_na=False)
secrets = [value.encode() for name in ("surname", "birth_date") for value in frame[name] if len(value) > 6]

def on_event(event, arguments):
    if event == "open" and not isinstance(arguments[0], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        written.add(os.path.abspath(arguments[0]))

def look(*_):
    for path in filter(pathlib.Path.is_file, folder.rglob("*")):
        if path.is_relative_to(folder / "tmp") or any(secret in path.read_bytes() for secret in secrets):
            seen.add(str(path))

sys.addaudithook(on_event)
data_owner.link(frame, out="matches.csv", home="home", on_progress=look)
look()
print(json.dumps({"written": sorted(written), "seen": sorted(seen), "secrets": len(secrets)}))
"""


def test_frames_link_leave_no_plaintext_and_can_be_given_again(owners, task):
    owners.meet(schema=tomllib.loads(owners.schema.read_text()))
    joiner, right = owners.joiner, pl.read_csv(task / "right.csv", infer_schema=False)
    owners.inviter.link_until_waiting(file=pl.scan_csv(task / "left.csv", infer_schema=False))
    joiner.file.unlink()
    (temporary := joiner.folder / "tmp").mkdir()
    process = subprocess.run(
        [sys.executable, "-B", "-c", LINK_A_FRAME],
        input=right.write_csv(),
        env=os.environ | {"TMPDIR": str(temporary), "POLARS_TEMP_DIR": str(temporary), "PYTHONUTF8": "1"},
        cwd=joiner.folder,
        capture_output=True,
        encoding="utf-8",
        timeout=180,
    )
    assert process.returncode == 0, process.stderr
    found = json.loads(process.stdout)
    assert found["secrets"] > 60
    assert found["seen"] == []
    assert found["written"]
    assert [p for p in found["written"] if not p.startswith(str(joiner.home)) and "matches.csv" not in p] == []

    owners.inviter.link(file=pl.read_csv(task / "left.csv", infer_schema=False))
    assert joiner.link(file=pd.DataFrame(right.to_dict(as_series=False))).pairs == 30
    assert owners.pairs() == read_truth(task)
    with pytest.raises(InputError, match="already sealed"):
        joiner.link(file=right[1:])
