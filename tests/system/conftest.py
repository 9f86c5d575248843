import base64
import json
import re
import shutil
import socket
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from data_owner.project.parts import CHUNK_BYTES
from linkage_bench.people import write_task
from protocol.terms import MAX_FILTER_BITS
from tests import ROOT
from tests.servers import Server, wait_for
from tests.system.owners import Owners
from tests.system.proxy import HOST
from tests.system.relay import Relay


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("unit")) as running:
        yield running


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """The manual's recipe, and as `lax.pem` the same authority without the extension that it adds."""
    if not shutil.which("openssl"):
        pytest.skip("the recipe needs openssl")
    folder = tmp_path_factory.mktemp("authority")
    recipe = re.search(r"```sh\n(openssl.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)[1]
    recipe = recipe.replace("linkage.example.org", f"{HOST},IP:127.0.0.1")
    recipe += 'openssl req -x509 -key ca.key -subj "/CN=Linkage CA" -out lax.pem'
    subprocess.run(["sh", "-eu", "-c", recipe], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def tls_unit(authority):
    with Server(authority, "--tls-cert", authority / "unit.pem", "--tls-key", authority / "unit.key") as running:
        yield running


@pytest.fixture
def tinyproxy(tmp_path, tls_unit):
    """A real proxy, which wants a password and opens tunnels only to the port of `tls_unit`."""
    if not shutil.which("tinyproxy"):
        pytest.skip("no tinyproxy: run .ci/run, which installs it")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings, log = tmp_path / "tinyproxy.conf", tmp_path / "tinyproxy.log"
    lines = ["Listen 127.0.0.1", f"Port {port}", "Timeout 60", "BasicAuth anna hunter2", f'LogFile "{log}"']
    settings.write_text("\n".join([*lines, f"ConnectPort {tls_unit.url.rpartition(':')[2]}", ""]))
    with subprocess.Popen(["tinyproxy", "-d", "-c", settings]) as process:
        try:
            wait_for(lambda: log.exists() and "Accepting connections" in log.read_text())
            yield SimpleNamespace(url=f"http://anna:hunter2@127.0.0.1:{port}", log=log)
        finally:
            process.kill()


@pytest.fixture
def relay(server):
    with Relay(server.url) as running:
        yield running


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """Half of the people are in both files, without errors. With this seed, no two of the others share a value."""
    folder = tmp_path_factory.mktemp("task")
    write_task(folder, left=60, right=60, overlap=0.5, error_rate=0, seed=15)
    return folder


@pytest.fixture(scope="session")
def long_task(tmp_path_factory):
    """Filters so long that the inviter's few thousand fill three chunks. The joiner has every hundredth of them."""
    folder = tmp_path_factory.mktemp("long-task")
    size = MAX_FILTER_BITS // 8
    filters = np.random.default_rng(1).integers(0, 256, (CHUNK_BYTES // size * 2 + 100, size), np.uint8)
    for name, rows in (("left", filters), ("right", filters[::100])):
        (folder / f"{name}.json").write_text(json.dumps({"clks": [base64.b64encode(row).decode() for row in rows]}))
    truth = "".join(f"{row},{row // 100}\n" for row in range(0, len(filters), 100))
    (folder / "truth.csv").write_text(f"left_id,right_id\n{truth}")
    return folder


@pytest.fixture
def owners(tmp_path, task, server, relay):
    """Two owners who reach the server through the relay, and have not met yet."""
    return Owners(tmp_path, task, relay.url, server.api_key)
