"""The commands of docs/tutorial.md, run as they are printed. The tests in `page` take its steps in the browser."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx

from linkage_bench.people.region import read_keys
from linkage_bench.processes import clean_environment, logged_events
from tests import ROOT
from tests.servers import wait_for
from tests.system.owners import finish, read_rows

TUTORIAL = (ROOT / "docs/tutorial.md").read_text("utf-8")
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)).replace("\\\n", "").splitlines()


def test_two_raw_exports_are_linked(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    env = clean_environment() | {"PATH": path, "HOME": str(tmp_path), "BROWSER": "true", "PIVOTLINK_PORT": "0"}
    folder, url, links = tmp_path, "", []
    with ExitStack() as running:

        def start(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
            command = ["sh", "-c", f"exec {line.replace('http://127.0.0.1:8400', url)}"]
            pipes = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            process = running.enter_context(subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes))
            running.callback(process.kill)
            return process

        for line in COMMANDS:
            if line.startswith("cd "):
                folder /= line.removeprefix("cd ")
            elif line.startswith("linkage-unit serve"):
                file = running.enter_context((log := tmp_path / "unit.log").open("w"))
                start(line, file, file)
                url = wait_for(lambda log=log: logged_events(log, "listening"))[0]["url"]
                env["PIVOTLINK_API_KEY"] = re.search(r"PIVOTLINK_API_KEY=(\S+)", log.read_text())[1]
            elif line == "data-owner ui":
                assert "Start a project" in httpx.get(start(line).stdout.readline().strip(), trust_env=False).text
            elif line.startswith("data-owner link"):
                links.append(start(line))
            else:
                finish(start(line))
        assert len(list(map(finish, links))) == 2

    truth = read_keys(folder / "truth.csv")
    hospital = {row["partner_ref"]: truth[row["id"]] for row in read_rows(folder / "hospital-links.csv")}
    pairs = {(truth[row["id"]], hospital[row["ref"]]) for row in read_rows(folder / "registry-links.csv")}
    registered, admitted = ({person for row, person in truth.items() if row[0] == owner} for owner in "TA")
    assert sum(one == other for one, other in pairs) >= 0.97 * max(len(registered & admitted), len(pairs))
    assert "Oncology" in (folder / "hospital-report.html").read_text("utf-8")
