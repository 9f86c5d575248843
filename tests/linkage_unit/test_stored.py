"""Stores that earlier releases wrote, restored as from a backup, must open and carry on."""

import json
import re
import tarfile
from pathlib import Path

import pytest

from tests.linkage_unit import rest
from tests.linkage_unit.conftest import DATABASES, new_database
from tests.servers import Server


@pytest.mark.parametrize("kind", DATABASES)
@pytest.mark.parametrize("name", ["v1"])
def test_a_stored_linkage_unit_carries_on_from_every_state(tmp_path, name, kind):
    with tarfile.open(Path(__file__).with_name("stored") / f"{name}-{kind}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(tmp_path)
    notes = json.loads((tmp_path / "notes.json").read_text())

    with new_database(kind) as url:
        if url:
            import psycopg

            with psycopg.connect(url) as connection:  # the lines with a backslash are for psql
                connection.execute(re.sub(r"(?m)^\\.*", "", (tmp_path / "dump.sql").read_text()))
        with Server(tmp_path, env={"PIVOTLINK_DATABASE_URL": url}) as server:
            owners = {state: rest.Owner(server.url, *access, None) for state, access in notes["owners"].items()}
            assert rest.create(server, notes["api_key"]).is_success
            assert rest.join(owners["invited"]).status()["state"] == "uploading"
            assert owners["agreeing"].call("GET", "/handshake").json()["key_share"] == rest.KEY_SHARE
            owners["uploading"].call("PUT", "/chunks/1", json=notes["last_chunk"]).raise_for_status()
            owners["uploading"].seal(2, 60).raise_for_status()
            for state in ("uploading", "queued", "matching", "done"):
                assert owners[state].pairs() == list(map(tuple, notes["pairs"]))
            assert rest.actions(server, owners["done"])[0] == "project-created"
