"""Schemathesis against the OpenAPI file: no server error, and no reply that the file does not describe."""

import subprocess
import sys
from pathlib import Path

from linkage_unit.api import ROUTERS
from tests.linkage_unit import rest, studies

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
BY_KEY = ["create_project", "create_study", "get_metrics"]
# These read their bodies just as a route of /v1 does, where the cases at the edges of each field are tried once.
SAME_BODY = ["create_study", "join_study", "leave_key_share", "leave_confirmation", "put_study_chunk"]


def test_no_request_breaks_the_server_or_its_description(server, tmp_path):
    """Each route gets a token that opens it, or the requests would go no further than the door."""
    external, _ = rest.project(server)
    agreeing, _ = rest.project(server, filters="pivotlink")
    _, invited = rest.invite(server)
    doomed, _ = rest.invite(server)
    done, _ = rest.submit(server, *rest.two_sides())
    done.wait("done")
    (keyed, *_), _ = studies.running_study(server)
    keyed.wait("done")
    mailing, *_ = studies.study(server, filters="pivotlink")
    callers = {
        "join_project": invited,
        "get_status|get_pairs": done,
        "put_key_share|put_confirmation|get_handshake": agreeing,
        "put_chunk|discard_upload|seal_upload": external,
        "delete_project": doomed,
        "join_study": studies.invite(server)[1],
        "get_study_status|get_keys": keyed,
        "leave_key_share|leave_confirmation|leave_wrapped_key|get_mailbox": mailing,
        "put_study_chunk|put_withdrawals|discard_submission|seal_submission": studies.study(server)[0],
        "put_claims|put_note|get_note|put_corrections|put_withdrawn|get_withdrawn": studies.study(server)[0],
        "propose_amendment|accept_amendment": studies.study(server)[0],
        "leave_study": studies.study(server)[0],
    }
    config = "phases.coverage.unexpected-methods = []\n"  # these never reach a route, and the refusals' test has one
    config += f"[[operations]]\ninclude-operation-id = {SAME_BODY}\nphases.coverage.enabled = false\n"
    config += f"[[operations]]\ninclude-operation-id = {BY_KEY}\n{header(server.api_key)}"
    for operations, owner in callers.items():
        config += f"[[operations]]\ninclude-operation-id = {operations.split('|')}\n{header(owner.token)}"
        config += f'parameters = {{ project_id = "{owner.project_id}" }}\n'
    (tmp_path / "schemathesis.toml").write_text(config)

    seen = len(server.events("request"))
    options = f"--checks {CHECKS} --phases coverage,fuzzing --max-examples 10 --seed 1 --no-color"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options.split()]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stdout + run.stderr
    reached = {event["operation"] for event in server.events("request")[seen:] if event["status"] not in (401, 404)}
    assert reached >= {route.name for router in ROUTERS for route in router.routes if route.path.startswith("/v")}


def header(token):
    return f'headers = {{ Authorization = "Bearer {token}" }}\n'
