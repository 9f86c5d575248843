"""What stops a server at its start, and how its health is checked."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests import ROOT
from tests.linkage_unit import rest
from tests.servers import Server


def is_healthy(server):
    """Runs the image's own check, with a proxy in the environment that leads nowhere."""
    (command,) = re.findall(r"^HEALTHCHECK .*\n +CMD (.+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    port, path = server.url.rpartition(":")[2], os.path.dirname(sys.executable)  # noqa: PTH120
    env = os.environ | {"PATH": path, "PIVOTLINK_PORT": port, "http_proxy": "not a URL"}
    return subprocess.run(command, shell=True, env=env, capture_output=True).returncode == 0


def last_words(server, **env):
    server.env |= env
    run = server.command("serve", "--port", "0", *server.flags)
    assert run.returncode == 1
    return run.stderr.splitlines()[-1]


def test_an_encrypted_key_needs_its_passphrase_and_the_health_check_speaks_tls(tmp_path, server):
    if not shutil.which("openssl"):
        pytest.skip("the key is made with openssl")
    recipe = "req -x509 -newkey rsa:2048 -subj /CN=unit.example.org -passout pass:right -keyout unit.key -out unit.pem"
    subprocess.run(["openssl", *recipe.split()], cwd=tmp_path, check=True, capture_output=True)
    secure = Server(tmp_path, "--tls-cert", tmp_path / "unit.pem", "--tls-key", tmp_path / "unit.key")

    assert re.match("Error: The TLS key is encrypted.* Set PIVOTLINK_TLS_PASSPHRASE", last_words(secure))
    assert "not the passphrase of the TLS key" in last_words(secure, PIVOTLINK_TLS_PASSPHRASE="wrong")
    secure.env["PIVOTLINK_TLS_PASSPHRASE"] = "right"
    with secure:
        assert is_healthy(secure)
    assert not is_healthy(secure)
    assert is_healthy(server)


def test_kernels_that_will_not_compile_stop_the_server_and_lose_nothing(tmp_path):
    left, right = rest.two_sides()
    with Server(tmp_path) as server:
        inviter, joiner = rest.project(server)
        inviter.upload(left)
    assert last_words(server, NUMBA_DISABLE_JIT=1).startswith("Error: The kernels cannot be compiled (")
    server.env["NUMBA_DISABLE_JIT"] = None
    with server:
        joiner.upload(right)
        assert inviter.pairs() == rest.planted_pairs(left, right)
