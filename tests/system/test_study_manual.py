"""The commands of the study in docs/guide.md, run as they are printed, from the invitations to the analysis file."""

import hashlib
import json
import os
import re
import shlex
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import mkdtemp

import data_owner
from linkage_bench.people.region import OWNERS, TOP_UP, WITHDRAWALS, WITHDRAWN, read_keys, score_keys, write_region
from tests import ROOT
from tests.data_owner.checks.crowds import run
from tests.forking import Forked
from tests.system.owners import finish, read_rows

MANUAL = (ROOT / "docs/guide.md").read_text("utf-8").partition("## A study with five owners")[2].partition("\n## ")[0]


def follow_the_manual(folder, server):
    """Returns what each command printed. A block runs in this process, unless its owners may wait for each other."""
    printed = defaultdict(list)
    for language, block in re.findall(r"```(\w+)\n(.*?)```", MANUAL, re.DOTALL):
        if language == "python":
            finish(start(folder, ["python", "-c", block]))
            continue
        lines = block.replace("\\\n", "").replace("https://linkage.example.org", server.url).splitlines()
        if not re.search(r"data-owner link \w|>", block):
            for _, command, *arguments in map(shlex.split, lines):
                done = run(command, *arguments)
                assert done.exit_code == 0, done.output
                printed[command].append(done.output)
            continue
        processes = [start(folder, shlex.split(line, comments=True)) for line in lines]
        try:
            for line, done in zip(lines, map(finish, processes), strict=True):
                printed[line.split()[1]].append(done.stdout + done.stderr)
        finally:
            for process in processes:
                process.kill()
    return printed


def start(folder, words):
    """As a shell would, if the words end with `> FILE`."""
    streams = Path(mkdtemp(dir=folder, prefix=".streams-"))
    words, stdout = (words[:-2], folder / words[-1]) if words[-2] == ">" else (words, streams / "out")
    return Forked(words, env=os.environ, cwd=folder, stdout=stdout, stderr=streams / "errors")


def analysis_by(folder, person_of):
    """The researcher's join, done plainly on the owners' own files."""

    def by_person(*names):
        found = defaultdict(list)
        for row in (row for name in names for row in read_rows(folder / name) if row["id"] in person_of):
            found[person_of[row["id"]]].append(tuple(row.values())[-2:])
        return found

    admissions, deaths = by_person("north.csv", TOP_UP, "south.csv", "west.csv"), by_person("deaths.csv")
    return Counter(
        tumour + admission + death
        for person, tumours in by_person("registry.csv").items()
        for tumour in tumours
        for admission in admissions.get(person, [("", "")])
        for death in deaths.get(person, [("", "")])
    )


def test_five_owners_get_from_the_invitations_to_one_analysis_file(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIVOTLINK_API_KEY", server.api_key)
    write_region(tmp_path, people=1500, seed=2)
    printed = follow_the_manual(tmp_path, server)

    keys, truth = read_keys(*tmp_path.glob("*-keys.csv")), read_keys(tmp_path / "truth.csv")
    withdrawn = set((tmp_path / WITHDRAWN).read_text().split())
    assert not keys.keys() & withdrawn
    assert len(keys) >= 0.995 * (len(truth) - WITHDRAWALS)
    score = score_keys(keys, truth)
    assert score.mixed <= 0.01 * score.people
    assert score.split <= 0.03 * score.people

    analysis = read_rows(tmp_path / "analysis.csv")
    assert list(analysis[0]) == ["person", "site", "diagnosed", "diagnosis", "admitted", "cause", "died"]
    assert Counter(tuple(row.values())[1:] for row in analysis) == analysis_by(tmp_path, keys)
    assert not {row["person"] for row in analysis} & set(keys.values())
    assert len({re.search(r"Check code: (.+?)\. ", text)[1] for text in printed["export"]}) == 1
    assert "--out keys.csv" in printed["invite"][0]
    assert any("have no key to export" in text for text in printed["export"])
    (fingerprint,) = {re.search(r"Fingerprint: +([0-9a-f ]{39})\n", text)[1] for text in printed["status"]}

    receipt = (tmp_path / "receipt.txt").read_text()
    hashes = [hashlib.sha256((tmp_path / f"registry{end}.csv").read_bytes()).hexdigest() for end in ("", "-export")]
    facts = [*OWNERS, *hashes, fingerprint, "Survival after", "Survival team", f"{WITHDRAWALS} people in all"]
    assert not [fact for fact in facts if fact not in receipt]
    saved = json.loads((tmp_path / "registry/pivotlink.json").read_text())
    secrets = [saved[name] for name in ("token", "master", "ref_key", "export_key")]
    assert not [secret for secret in (*secrets, *truth, *keys.values()) if secret in receipt]

    left = tmp_path / "west/pivotlink-receipt.txt"
    assert list(left.parent.iterdir()) == [left]
    assert "west/pivotlink-receipt.txt" in printed["delete"][0]
    first = left.read_text()
    data_owner.invite(server.url, home=left.parent, api_key=server.api_key, external_bits=64, result="keys")
    assert data_owner.delete(home=left.parent) == left.with_name("pivotlink-receipt-2.txt")
    assert left.read_text() == first
