"""Makes a release's fixtures, with that release's own server and client. The package's docstring says how to run it."""

import json
import os
import re
import subprocess
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import NullPool, create_engine, text

from tests import servers
from tests.linkage_unit.conftest import new_database
from tests.releases import archives
from tests.releases.owners import ROLES, OldClientError, link, link_both, linked_ids, old_client
from tests.system.relay import Relay

RELEASE, CHECKOUT = Path(__file__).with_name(sys.argv[1]), Path(sys.argv[2]).resolve()
INPUTS, PYTHON = RELEASE / "inputs", CHECKOUT / ".venv/bin/python"
YEAR_3000 = 32_503_680_000

# The release's server, whose jobs a file in its folder can stop as a crash would. This and the SQL below are all
# that knows a release from the inside.
HALTING_SERVER = """
import pathlib, threading
from linkage_unit.cli import main
from linkage_unit.jobs.leases import Lease, LeaseLostError
from linkage_unit.store.folder import DataFolder

def halt_before(owner, method, stage, halt):
    original = getattr(owner, method)
    def halting(*arguments):
        if (flag := pathlib.Path(__file__).with_name(stage)).exists():
            flag.unlink()
            halt()
        return original(*arguments)
    setattr(owner, method, halting)

def give_up():
    raise LeaseLostError

halt_before(Lease, "conclude", "decided", give_up)
halt_before(DataFolder, "write_pairs", "matching", threading.Event().wait)
main()
"""
NEVER_EXPIRE = (
    f"UPDATE projects SET expires_at = {YEAR_3000}, invitation_expires_at = {YEAR_3000}",
    "UPDATE projects SET claimable_at = 0 WHERE claimable_at IS NOT NULL",
)

PLAIN = {"schema": INPUTS / "schemas/plain.toml"}
# Many unrelated people lie near this threshold, so that a small change to a filter changes the pairs.
TOUCHY = PLAIN | {"threshold": 0.4, "pairs": "all"}
PEOPLE = ("left.csv", "right.csv")
# A project's name, the steps taken, its terms and its files. The last two must be last: `matching` holds the server.
PROJECTS = [
    ("invited", 1, PLAIN, PEOPLE),
    ("joined", 2, TOUCHY, PEOPLE),
    ("part-uploaded", 3, TOUCHY, PEOPLE),
    ("one-sealed", 4, TOUCHY, PEOPLE),
    ("external", 4, {"external_bits": 512, "threshold": 0.65, "pairs": "all"}, ("left.json", "right.json")),
    # Both owners have the same file, and a record links only if the second owner's filter is the first's, bit for bit.
    *(
        (f"schema-{path.stem}", 4, {"schema": path, "threshold": 1}, ("left.csv", "left.csv"))
        for path in sorted(INPUTS.glob("schemas/*.toml"))
    ),
    ("done", 6, PLAIN, PEOPLE),
    ("downloaded", 7, PLAIN, PEOPLE),
    ("failed", 6, TOUCHY | {"threshold": 0.01}, PEOPLE),
    ("decided", 5, PLAIN, PEOPLE),
    ("matching", 5, PLAIN, PEOPLE),
    ("queued", 5, TOUCHY | {"measure": "jaccard", "threshold": 0.25}, PEOPLE),
]


def release_server(folder, env=None):
    folder.mkdir(exist_ok=True)
    servers.LINKAGE_UNIT = script = folder / "serve"
    script.write_text(f"#!{PYTHON}{HALTING_SERVER}")
    script.chmod(0o700)
    settings = {"PYTHONPATH": None, "PIVOTLINK_LEASE_SECONDS": 3600, "PIVOTLINK_MAX_PAIRS": 900}
    return servers.Server(folder, env=settings | (env or {}))


def take_steps(client, folder, url, api_key, terms, files):
    """A project's course, which pauses after each step."""
    inviter, joiner = ((client, folder, role, INPUTS / file) for role, file in zip(ROLES, files, strict=True))
    invitation = client.invite(url, home=folder / "inviter", api_key=api_key, **terms)
    (folder / "invitation.txt").write_text(archives.readdress_invitation(invitation, archives.STORED_URL, url))
    yield
    yield client.join(invitation, home=folder / "joiner")
    yield link(*inviter, until="Uploading")
    yield link(*inviter, until="Waiting")
    with suppress(OldClientError):  # the project that fails may have done so already
        link(*joiner, until="Waiting")
    yield
    yield servers.wait_for(lambda: client.status(home=folder / "inviter")["state"] in ("done", "failed"))
    yield link(*inviter), link(*joiner)


def leave_projects(client, server, store):
    api_key, revoked_key = (server.command("keys", "add", name).stdout.strip() for name in ("registry", "lapsed"))
    server.command("keys", "revoke", "lapsed").check_returncode()
    projects = {}
    for name, count, terms, files in PROJECTS:
        folder, flag = store / "owners" / name, server.log.with_name(name)
        if name in ("decided", "matching"):
            flag.touch()
        steps = take_steps(client, folder, server.url, api_key, terms, files)
        for _ in range(count):
            next(steps)
        servers.wait_for(lambda flag=flag: not flag.exists())
        projects[name] = {"files": files}
    for name, project in projects.items():
        homes = [home for role in ROLES if (home := store / "owners" / name / role).exists()]
        project["stored"] = client.status(home=homes[-1]) | {"expires_at": None}
        assert name != "done" or not list(homes[-1].glob("*matches*")), "the match outran the joiner: run this again"
        for home in homes:
            archives.readdress_home(home, archives.STORED_URL, server.url)
            saved = home / "pivotlink.json"
            saved.write_text(re.sub(r'(expires_at": ")[^"]+', r"\g<1>3000-01-01T00:00:00Z", saved.read_text()))
        project["stored"]["server"] = archives.STORED_URL
    return {"api_key": api_key, "revoked_key": revoked_key, "audit": archives.audit_trail(server), "projects": projects}


def freeze_projects(clients, kind, scratch):
    store, archive = scratch / "store", RELEASE / f"projects-{kind}.tar.gz"
    with new_database(kind) as url:
        with release_server(scratch, {"PIVOTLINK_DATABASE_URL": url, "PIVOTLINK_DATA_DIR": store / "data"}) as server:
            notes = leave_projects(clients[0], server, store)
        with create_engine(url or f"sqlite:///{store}/data/pivotlink.sqlite", poolclass=NullPool).begin() as database:
            for statement in NEVER_EXPIRE:
                database.execute(text(statement))
        if url:
            subprocess.run(["pg_dump", "--no-owner", "--inserts", "--file", store / "dump.sql", url], check=True)
    for result in store.glob("owners/*/*.csv"):
        result.unlink()
    write_json(store / "notes.json", notes)
    pack(archive, store, ["."])

    # The release finishes a copy of each project, and what it gives is what later releases must give.
    with archives.restored_server(archive, kind, scratch / "copy", release_server) as (server, _):
        for name, project in notes["projects"].items():
            folder = scratch / "copy/owners" / name
            archives.resume(clients[1], folder, server.url)
            if name != "failed":
                project["result"] = link_both(clients, folder, [INPUTS / file for file in project["files"]])[0]
                project["pairs"] = linked_ids(folder)
                project["written"] = {role: (folder / f"{role}.csv").read_bytes().decode() for role in ROLES}
    write_json(store / "notes.json", notes)
    pack(archive, store, ["."])


def record_exchange(client, scratch):
    """A whole project with every route that the client calls, and the refusals that it acts on."""
    with release_server(scratch) as server, Relay(server.url) as relay:
        invitation = client.invite(relay.url, home=scratch / "inviter", api_key=server.api_key, **PLAIN)
        client.join(invitation, home=scratch / "joiner")
        with suppress(OldClientError):
            client.join(invitation, home=scratch / "latecomer")
        link(client, scratch, "inviter", INPUTS / "right.csv", until="Uploading")  # the wrong file, to be discarded
        link(client, scratch, "inviter", INPUTS / "left.csv", until="Waiting")
        link(client, scratch, "joiner", INPUTS / "right.csv")
        link(client, scratch, "inviter", INPUTS / "left.csv")
        for role in ROLES:
            client.delete(home=scratch / role)
    calls = [
        {
            "method": request.method,
            "path": request.path,
            "headers": {name: value for name, value in request.headers.items() if name != "Host"},
            "body": request.body.hex() if "/chunks/" in request.path else request.body.decode(),
            "status": reply.status,
            "reply": reply.json() if reply.body else None,
        }
        for request, reply, following in zip(relay.requests, relay.replies, [*relay.requests[1:], None], strict=True)
        if request != following  # of a run of polls, the last
    ]
    (RELEASE / "exchange.json").write_text("[\n" + ",\n".join(map(json.dumps, calls)) + "\n]\n")


def freeze_manual():
    for page, heading, name in (("rest", "Walk-through", "walk-through"), ("python", "Example", "example")):
        section = (CHECKOUT / f"docs/{page}.md").read_text().partition(f"## {heading}")[2].partition("\n## ")[0]
        (RELEASE / f"{name}.md").write_text(f"# {heading}{section}")
    command = [PYTHON, "-P", Path(__file__).with_name("interface.py")]
    interface = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": ""}))
    write_json(RELEASE / "interface.json", interface)


def write_json(path, document):
    """An innermost object has one line."""
    spread = json.dumps(document, indent=1)
    path.write_text(re.sub(r"\{\n[^{}]*\n *\}", lambda leaf: json.dumps(json.loads(leaf[0])), spread) + "\n")


def pack(path, folder, names):
    def anonymous(member):
        if "__pycache__" in member.name:
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(path, "w:gz") as archive:
        for name in names:
            archive.add(folder / name, name, filter=anonymous)


pack(
    RELEASE / "client.tar.gz", CHECKOUT, [n for n in ("data_owner", "protocol", "plumbing") if (CHECKOUT / n).exists()]
)
freeze_manual()
with (
    TemporaryDirectory() as temporary,
    old_client(RELEASE, Path(temporary, "first"), PYTHON) as first,
    old_client(RELEASE, Path(temporary, "second"), PYTHON) as second,
):
    record_exchange(first, Path(temporary, "exchange"))
    for database_kind in archives.DATABASES:
        freeze_projects((first, second), database_kind, Path(temporary, database_kind))
