"""The demo, on one machine and as docker-compose.yml runs it."""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import pytest
import yaml

from tests import ROOT
from tests.servers import wait_for
from tests.system.owners import finish

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PARTIES = ["linkage-unit", "inviter", "joiner"]
WORKDIR = re.findall(r"^WORKDIR (.+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[-1]
BIN = Path(sys.executable).parent
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def assert_good_findings(findings):
    def row(label):
        return [float(cell) for cell in re.findall(r"[\d.]+", re.search(rf"(?m)^{label}  (.+)", findings)[1])]

    assert re.search(r"Bloom filters, pivot index +Match keys", findings)
    assert [share >= 0.95 for share in (*row("Precision"), *row("Recall"))] == 4 * [True]
    assert len(row("Time from files to results")) == 2
    of_filters, of_match_keys = row("Pairs that the unit can compare")
    assert 0.01 < of_match_keys < 1 < of_filters == 100  # the true pairs alone are 0.012%
    (of_filters, of_match_keys), (_, blindly) = row("People named by our attack"), row("People named by a blind guess")
    assert of_match_keys <= blindly + 1 < 50 < of_filters
    assert len(re.findall(r"^  L\S+ .+\n  R\S+ .+", findings, re.MULTILINE)) >= 3


def test_the_demo_runs_whatever_the_environment_and_leaves_nothing(tmp_path):
    env = os.environ | {"PATH": "", "TMPDIR": str(tmp_path), "PIVOTLINK_DATABASE_URL": "not meant for the demo"}
    process = subprocess.Popen([BIN / "linkage-bench", "demo"], env=env, cwd=tmp_path, start_new_session=True, **PIPES)
    assert_good_findings(finish(process).stdout)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def volumes(service):
    """Volume name -> the folder that it is mounted on."""
    return dict(volume.split(":")[:2] for volume in SERVICES[service].get("volumes", []))


def test_the_containers_share_only_what_they_must():
    unit, inviter, joiner = (volumes(party).keys() for party in PARTIES)
    assert (unit & inviter, unit & joiner, inviter & joiner) == ({"api-key"}, set(), {"mailbox"})
    assert not any(volume.startswith((".", "/")) for service in SERVICES for volume in volumes(service))
    on_cluster = {name for name, service in SERVICES.items() if "cluster" in service.get("networks", [])}
    assert on_cluster == {"linkage-unit", "scheduler", "worker"}
    for service in SERVICES.values():
        assert service["user"].partition(":")[0] not in ("0", "root")
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_dask_serves_its_logs_and_metrics_only_on_loopback():
    """It serves them even with --no-dashboard, and by default on every interface."""
    manual = re.findall(r"^dask .+", (ROOT / "docs/measurements/scale.md").read_text(), re.MULTILINE)
    commands = [*manual, *(" ".join(SERVICES[name]["command"]) for name in ("scheduler", "worker"))]
    assert ["--dashboard-address 127.0.0.1:" in command for command in commands] == 4 * [True]


class Containers:
    """Runs the services' own commands as local processes, with folders for volumes and loopback for the network."""

    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = str(probe.getsockname()[1])
        for service in PARTIES:
            (folder / service).mkdir()
            for name, target in volumes(service).items():
                if PurePosixPath(target).is_relative_to(WORKDIR):
                    (folder / name).mkdir(exist_ok=True)
                    (folder / service / PurePosixPath(target).relative_to(WORKDIR)).symlink_to(folder / name)

    def up(self, run):
        with ExitStack() as stack:
            processes = {}
            for service in PARTIES:
                for needed in SERVICES[service]["depends_on"].keys() & processes.keys():
                    wait_for(lambda name=needed: self._is_healthy(name, run) or processes[name].poll() is not None)
                (self.folder / run / service).mkdir(parents=True)
                processes[service] = stack.enter_context(self._start(service, run, SERVICES[service]["command"]))
                stack.callback(processes[service].terminate)
            finish(processes["joiner"])
            return finish(processes["inviter"]).stdout

    def _is_healthy(self, service, run):
        with self._start(service, run, SERVICES[service]["healthcheck"]["test"][1:]) as check:
            check.communicate()
        return check.returncode == 0

    def _start(self, service, run, command):
        tmpfs = self.folder / run / service
        local = {"$$": "$", "0.0.0.0": "127.0.0.1", "//linkage-unit": "//127.0.0.1", "8400": self.port, "/tmp": tmpfs}
        pattern = "|".join(map(re.escape, local))
        command = [re.sub(pattern, lambda found: str(local[found[0]]), word) for word in command]
        env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.defpath}", "TMPDIR": str(tmpfs), "no_proxy": "*"}
        env.pop("PIVOTLINK_DATABASE_URL", None)
        return subprocess.Popen(command, cwd=self.folder / service, env=env, **PIPES)


def test_the_compose_services_run_the_demo_twice(tmp_path):
    containers = Containers(tmp_path)
    assert_good_findings(containers.up("first"))
    (tmp_path / "mailbox/filters.txt").write_text("left by an interrupted run")
    assert_good_findings(containers.up("second"))
