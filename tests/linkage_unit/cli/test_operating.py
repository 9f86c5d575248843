"""What an operator sees."""

import json
import re
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import NullPool, create_engine, make_url, text

from tests.linkage_unit import rest
from tests.servers import Server, wait_for


@pytest.fixture(scope="module")
def finished(server):
    inviter, _ = rest.submit(server, *rest.two_sides())
    inviter.pairs(limit=5)
    return inviter


def test_projects_shows_state_progress_and_records(server, finished):
    (line,) = (line for line in rest.operate(server, "projects").splitlines() if finished.project_id in line)
    assert line.split()[1:6] == ["preset", "done", "100%", "60", "40"]


def test_projects_shows_who_is_awaited_the_last_submission_and_the_disk_used(server):
    inviter, _ = rest.project(server)
    inviter.upload(rest.two_sides()[0])
    listed = json.loads(rest.operate(server, "projects", "--json"))["result"]["projects"]
    (project,) = (one for one in listed if one["project_id"] == inviter.project_id)
    sent, awaited = project["parties"]
    assert (sent["awaited_for"], awaited["name"], awaited["awaited_for"]) == (None, "joiner", "first-file")
    assert project["created_at"] <= awaited["awaited_since"] <= sent["last_submission_at"] < project["expires_at"]
    files = [path for path in (server.data_dir / "projects" / inviter.project_id).rglob("*") if path.is_file()]
    assert project["disk_bytes"] == sum(path.stat().st_size for path in files) > 0
    (line,) = (line for line in rest.operate(server, "projects").splitlines() if inviter.project_id in line)
    times = [awaited["awaited_since"], project["last_submission_at"]]
    assert line.split()[7:11] == ["inviter,joiner", "joiner:first-file", *times]


def test_the_audit_trail_tells_who_did_what_and_outlives_the_project(server):
    inviter, joiner = rest.submit(server, *rest.two_sides())
    inviter.pairs(limit=5)
    joiner.call("DELETE").raise_for_status()
    entries = map(json.loads, rest.operate(server, "audit", inviter.project_id).splitlines())
    assert [f"{entry['actor']} {entry['action']}" for entry in entries] == [
        "key:preset project-created",
        "joiner joined",
        "inviter upload-started",
        "inviter upload-sealed",
        "joiner upload-started",
        "joiner upload-sealed",
        "server job-started",
        "server job-done",
        "inviter pairs-downloaded",
        "joiner project-deleted",
    ]


def test_every_log_line_is_json(server, finished):
    lines = [json.loads(line) for line in server.log.read_text().split("\n")[:-1]]
    assert all({"time", "level", "event"} <= line.keys() for line in lines)
    assert {"put_chunk", "seal_upload"} <= {
        line.get("operation") for line in lines if line.get("project") == finished.project_id
    }


def test_metrics(server, finished):
    rest.create(server, "wrong")
    reply = rest.http.get(f"{server.url}/metrics", headers=rest.bearer(server.api_key))
    families = text_string_to_metric_families(reply.text)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert values["pivotlink_projects", "done"] >= 1
    assert values["pivotlink_refusals_total", "wrong-api-key"] >= 1
    assert values["pivotlink_request_seconds_count", "2xx"] >= 8
    assert values["pivotlink_kernels_compiled",] == 1


def test_health_does_not_wait_for_the_compiler_but_readiness_does(tmp_path, server, finished):
    with Server(tmp_path, env={"NUMBA_CACHE_DIR": tmp_path / "empty"}) as cold:
        assert rest.http.get(f"{cold.url}/healthz").is_success
        assert rest.refusal(rest.http.get(f"{cold.url}/readyz")) == "unavailable"
        assert cold.stop() == 0
    assert rest.http.get(f"{server.url}/readyz").is_success


def test_the_server_rides_out_a_database_outage(postgresql_server):
    server = postgresql_server
    inviter, joiner = rest.project(server)
    url = make_url(server.env["PIVOTLINK_DATABASE_URL"])
    engine = create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    errors = len(server.events("background-error"))
    with engine.connect() as admin:
        admin.execute(text(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS false"))
        admin.execute(text(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{url.database}'"))
        wait_for(lambda: len(server.events("background-error")) > errors)
        replies = [inviter.call("GET"), rest.http.get(f"{server.url}/readyz")]
        admin.execute(text(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS true"))
    assert [rest.refusal(reply) for reply in replies] == 2 * ["unavailable"]
    left, right = rest.two_sides()
    inviter.upload(left)
    joiner.upload(right)
    assert inviter.pairs() == rest.planted_pairs(left, right)
    assert url.database not in server.log.read_text()  # nor, then, the rest of the URL


def test_the_docs_page_lists_every_route_and_loads_nothing(server):
    page = rest.http.get(f"{server.url}/docs").text
    assert all(path in page for path in rest.http.get(f"{server.url}/openapi.json").json()["paths"])
    assert not re.search(r"https?:|<script|src=|@import", page)
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r'id="([^"]+)"', page))


def test_a_port_in_use_is_explained(server):
    run = server.command("serve", "--port", server.url.rpartition(":")[2])
    assert run.returncode == 1
    assert re.fullmatch(r"Error: Cannot listen: .* Choose another --host or --port.\n", run.stderr)


def test_the_operators_commands_load_no_compiler_and_explain_a_wrong_folder(tmp_path):
    script = (
        "import atexit, sys, linkage_unit.cli as c; atexit.register(lambda: print('numba' in sys.modules)); c.main()"
    )
    run = subprocess.run([sys.executable, "-c", script, "projects", "--data-dir", tmp_path], capture_output=True)
    assert (run.returncode, run.stdout) == (1, b"False\n")
    assert b"is not the data folder" in run.stderr
