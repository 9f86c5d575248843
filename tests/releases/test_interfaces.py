"""What a past release documented: its examples still run, and none of its names, flags or defaults has gone."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import data_owner
from tests.releases import release_id, releases_with
from tests.releases.archives import readdress
from tests.releases.owners import read_rows

pytestmark = pytest.mark.parametrize("release", releases_with("interface.json"), ids=release_id)


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.skipif(not shutil.which("curl"), reason="the walk-through needs curl")
def test_the_curl_walk_through_prints_what_it_printed(release, server, tmp_path):
    page = release / "walk-through.md"
    settings = os.environ | {"SERVER": server.url, "PIVOTLINK_API_KEY": server.api_key, "no_proxy": "*"}
    command = ["sh", "-eu", "-c", blocks(page, "sh")]
    run = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=300)
    assert (run.returncode, run.stdout) == (0, blocks(page, "text")), run.stderr


def test_the_python_example_links_its_files(release, server, tmp_path, monkeypatch, capsys):
    inputs = release / "inputs"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIVOTLINK_API_KEY", server.api_key)
    shutil.copy(inputs / "schemas/plain.toml", "schema.toml")
    shutil.copy(inputs / "left.csv", "left.csv")
    # The example gives no reading options, so the header must be the schema's.
    Path("right.csv").write_bytes(
        (inputs / "right.csv").read_bytes().replace(b"Case", b"id", 1).replace(b"Nom de famille", b"surname", 1)
    )

    exec(readdress(blocks(release / "example.md", "python"), server.url), {})

    assert re.fullmatch(r"22 0\.\d+\n", capsys.readouterr().out)
    assert sorted(row["id"] for row in read_rows(Path("left-matches.csv"))) == [f"L{n}" for n in range(10, 32)]
    assert not Path("hospital").exists()


def test_every_schema_is_still_accepted_as_it_was_written(release, server, tmp_path):
    for schema in (release / "inputs/schemas").iterdir():
        profile = "filters" if schema.stem == "hardened" else None  # it folds, and its profile is `default`
        data_owner.invite(
            server.url, home=tmp_path / schema.stem, api_key=server.api_key, schema=schema, profile=profile
        )
        assert data_owner.status(home=tmp_path / schema.stem).state == "invited"


def test_every_function_class_and_command_takes_what_it_took_with_the_same_defaults(release):
    then = json.loads((release / "interface.json").read_text())
    today = json.loads(subprocess.check_output([sys.executable, "-P", Path(__file__).with_name("interface.py")]))

    for name, bases in then["classes"].items():
        assert set(today["classes"][name]) >= set(bases), name
    for call, arguments in then["calls"].items():
        required = {name for name, argument in today["calls"][call].items() if argument["required"]}
        assert required <= {name for name, argument in arguments.items() if argument["required"]}, call
        for name, old in arguments.items():
            new = today["calls"][call].get(name)
            assert new, f"{call} has lost {name}"
            assert not new.get("choices") or set(new["choices"]) >= set(old["choices"]) != set(), (call, name)
            # An argument may gain a position, a variable or the right to repeat, and a required one a default.
            kept = [
                key for key in ("position", "variable", "repeats") if old.get(key) is not None and old[key] is not False
            ]
            kept += ["takes_value"] if old["required"] else ["takes_value", "default"]
            assert {key: new.get(key) for key in kept} == {key: old.get(key) for key in kept}, (call, name)
