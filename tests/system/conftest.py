import base64
import json

import numpy as np
import pytest

from data_owner.project.parts import CHUNK_BYTES
from linkage_bench.people import write_task
from protocol.terms import MAX_FILTER_BITS
from tests.servers import Server
from tests.system.owners import Owners
from tests.system.relay import Relay


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("unit")) as running:
        yield running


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
