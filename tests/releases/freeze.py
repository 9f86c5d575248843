"""Makes a release's fixtures, with that release's own server and client. The package's docstring says how to run it."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from linkage_bench.processes import clean_environment
from tests import servers
from tests.linkage_unit.conftest import new_database
from tests.releases import archives
from tests.releases.owners import PAGE_HOMES, READING, ROLES, OldClientError, link, link_both, linked_ids, old_client
from tests.releases.studies import EXPORTING, Study
from tests.system.page import browsing

RELEASE, CHECKOUT = Path(__file__).with_name(sys.argv[1]), Path(sys.argv[2]).resolve()
INPUTS = RELEASE / "inputs"
PYTHON = own if (own := CHECKOUT / ".venv/bin/python").exists() else sys.executable
os.environ["PYTHONPATH"] = str(CHECKOUT)  # so that every child process runs the release

# The release's server, whose jobs a file in its folder can stop as a crash would. This, the next script and the
# page's forms are all that knows a release from the inside.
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
# The release's own models write the dates, and so give each row its checksum. A standing study ends a fixed time after
# its creation, so that moves too.
NEVER_EXPIRE = """
import pathlib, sys
from linkage_unit.store import open_store
from linkage_unit.store.models import Project

YEAR_3000 = 32_503_680_000
with open_store(pathlib.Path(sys.argv[1]), sys.argv[2] or None) as store, store.database.write() as session:
    for project in session.query(Project):
        project.expires_at = YEAR_3000
        if project.agreed.standing:
            project.created_at = YEAR_3000 - project.agreed.keep_days * 86_400
        for party in project.parties:
            party.invitation_expires_at = party.invitation_expires_at and YEAR_3000
        for run in project.runs:
            run.claimable_at = run.claimable_at and 0
"""

PLAIN = {"schema": INPUTS / "schemas/plain.toml"}
# Many unrelated people lie near this threshold, so that a small change to a filter changes the pairs.
TOUCHY = PLAIN | {"threshold": 0.4, "pairs": "all"}
FILTERS, MATCH_KEYS = ({"schema": INPUTS / f"study/{name}.toml"} for name in ("filters", "match-keys"))
STANDING = {"standing": True}
PEOPLE, PATIENTS = ("left.csv", "right.csv"), ("study/north.csv", "study/south.csv")
# A project's name, its last step, its terms and its files. Those from `matching` on must be last: it holds the server.
PROJECTS = [
    ("invited", "invited", PLAIN, PEOPLE),
    ("study-invited", "invited", FILTERS | STANDING, PATIENTS),
    ("joined", "joined", TOUCHY, PEOPLE),
    ("agreed", "agreed", TOUCHY, PEOPLE),
    ("part-uploaded", "part-uploaded", TOUCHY, PEOPLE),
    ("match-keys-part-uploaded", "part-uploaded", MATCH_KEYS, PATIENTS),
    ("one-sealed", "one-sealed", TOUCHY, PEOPLE),
    ("variants-one-sealed", "one-sealed", FILTERS | {"grades": True}, PATIENTS),
    ("match-keys-one-sealed", "one-sealed", MATCH_KEYS, PATIENTS),
    ("external", "one-sealed", {"external_bits": 512, "threshold": 0.65, "pairs": "all"}, ("left.json", "right.json")),
    # Both owners have the same file, and a record links only if the second owner's filter is the first's, bit for bit.
    *(
        (f"schema-{path.stem}", "one-sealed", {"schema": path, "threshold": 1}, ("left.csv", "left.csv"))
        for path in sorted(INPUTS.glob("schemas/*.toml"))
    ),
    ("done", "ended", PLAIN, PEOPLE),
    ("downloaded", "downloaded", PLAIN, PEOPLE),
    ("match-keys-downloaded", "downloaded", MATCH_KEYS, PATIENTS),
    ("failed", "ended", TOUCHY | {"threshold": 0.01}, PEOPLE),
    ("decided", "both-sealed", PLAIN, PEOPLE),
    ("matching", "both-sealed", PLAIN, PEOPLE),
    ("queued", "both-sealed", TOUCHY | {"measure": "jaccard", "threshold": 0.25}, PEOPLE),
    ("match-keys-queued", "both-sealed", MATCH_KEYS, PATIENTS),
]
# A study's terms, and each owner's passphrase. In `pending`, north's later top-up is in its home, unsent.
STUDIES = {
    "filters": (FILTERS | STANDING, {"north": None, "south": None, "west": None}),
    "filters-passphrase": (FILTERS | STANDING, {"north": "x", "south": None}),
    "match-keys": (MATCH_KEYS | STANDING, {"north": None, "south": None}),
    "match-keys-passphrase": (MATCH_KEYS | STANDING, {"north": "fjörd lantern café plough", "south": None}),
    "pending": (FILTERS | STANDING, {"north": None, "south": None}),
    "not-standing": (FILTERS | {"result": "keys"}, {"north": None, "south": None}),
}
# What sets these apart is in the homes, so one kind of database is enough for them.
SQLITE_ALONE = {
    *("study-invited", "agreed", "match-keys-part-uploaded", "variants-one-sealed"),
    *("filters-passphrase", "match-keys-passphrase", "pending"),
}
FRAMES = ("rows", "set_aside_rows", "changes")  # of a result, which the notes do without

OUTPUTS = """
north="--id-column Admission --person-column Patient --column surname=Family"
owner check north.csv $north --schema filters.toml --report check.html
owner check north.csv $north --schema filters.toml --report check-shareable.html --shareable
owner dedupe north.csv --id-column Admission --column surname=Family --schema filters.toml --out people.csv

owner invite --server $SERVER --schema filters.toml --home plain/north > invitation.txt
owner join --invitation invitation.txt --home plain/south
owner link south.csv --out plain/south.csv --home plain/south &
owner link north.csv $north --out matches.csv --report link.html --home plain/north
wait $!

owner invite --server $SERVER --schema filters.toml --grades --home graded/north | owner join --home graded/south
owner link south.csv --out graded-matches.csv --home graded/south &
owner link north.csv $north --out graded/north.csv --home graded/north
wait $!

owner invite --server $SERVER --schema filters.toml --standing --name north --partner south --home study/north
owner join --invitation invitations/south.txt --home study/south
owner link south.csv --out study/south.csv --home study/south &
owner link north.csv $north --out keys.csv --home study/north
wait $!
owner link north-top-up.csv --out study/north.csv --home study/north
owner withdraw withdrawn.txt --home study/north
owner link north.csv --out keys.csv --home study/north
owner export north.csv --keep diagnosis year --for "Survival team" --out export.csv --home study/north
owner receipt --home study/north > receipt.txt
cp invitations/south.txt study-invitation.txt
"""


def release_server(folder, env=None):
    folder.mkdir(exist_ok=True)
    script = folder / "serve"
    script.write_text(f"#!{PYTHON}{HALTING_SERVER}")
    script.chmod(0o700)
    settings = {"PIVOTLINK_LEASE_SECONDS": 3600, "PIVOTLINK_MAX_PAIRS": 900}
    return servers.Server(folder, env=settings | (env or {}), installed=script)


def take_steps(client, folder, url, api_key, terms, files):
    """A project's course, which pauses after each step and names it."""
    inviter, joiner = ((client, folder, role, INPUTS / file) for role, file in zip(ROLES, files, strict=True))
    invitation = client.invite(url, home=folder / "inviter", api_key=api_key, **terms)
    (folder / "invitation.txt").write_text(archives.readdress_invitation(invitation, archives.STORED_URL, url))
    yield "invited"
    client.join(invitation, home=folder / "joiner")
    yield "joined"
    for role in ROLES:
        client.status(home=folder / role)
    yield "agreed"
    link(*inviter, until="Uploading")
    yield "part-uploaded"
    link(*inviter, until="Waiting")
    yield "one-sealed"
    with suppress(OldClientError):  # the project that fails may have done so already
        link(*joiner, until="Waiting")
    yield "both-sealed"
    servers.wait_for(lambda: client.status(home=folder / "inviter")["state"] in ("done", "failed"))
    yield "ended"
    link(*inviter), link(*joiner)
    yield "downloaded"


def store_home(home, server, passphrase=None):
    def timeless(state):
        state = re.sub(r'(expires_at": ?")[^"]+', r"\g<1>3000-01-01T00:00:00Z", state)
        return archives.readdress(state, archives.STORED_URL, server.url)

    archives.edit_home(home, timeless, passphrase)


def leave_projects(client, server, store, left_out):
    api_key, revoked_key = (server.command("keys", "add", name).stdout.strip() for name in ("registry", "lapsed"))
    server.command("keys", "revoke", "lapsed").check_returncode()
    projects = {}
    for name, last_step, terms, files in PROJECTS:
        if name in left_out:
            continue
        folder, flag = store / "owners" / name, server.log.with_name(name)
        if name in ("decided", "matching"):
            flag.touch()
        assert last_step in take_steps(client, folder, server.url, api_key, terms, files)  # which stops at that step
        servers.wait_for(lambda flag=flag: not flag.exists())
        projects[name] = {"files": files}
    for name, project in projects.items():
        homes = [home for role in ROLES if (home := store / "owners" / name / role).exists()]
        project["stored"] = client.status(home=homes[-1]) | {"expires_at": None, "server": archives.STORED_URL}
        assert name != "done" or not list(homes[-1].glob("*matches*")), "the match outran the joiner: run this again"
        for home in homes:
            store_home(home, server)
    return {"api_key": api_key, "revoked_key": revoked_key, "audit": archives.audit_trail(server), "projects": projects}


def leave_study(client, server, study, terms):
    """Takes a study through the course that `studies.py` describes, and returns its notes."""
    inputs, (north, *partners) = INPUTS / "study", study.owners
    invitations = client.invite(
        server.url, api_key=server.api_key, name=north, partners=partners, **terms, **study.access(north)
    )
    for owner in partners:
        client.join(invitations[owner], **study.access(owner))
    for owner in study.owners:
        client.status(**study.access(owner))
    for owner in study.owners:
        client.link(inputs / f"{owner}.csv", until="Waiting", **READING.get(f"{owner}.csv", {}), **study.access(owner))
    for owner in study.owners:
        client.link(None, out=study.folder / f"{owner}-keys.csv", **study.access(owner))
    people = {(key, id_[1:3]) for owner in study.owners for id_, key in study.stored_keys(owner).items()}
    assert len(people) == len(dict(people)), "strangers were linked by chance: run this again"
    if study.standing:
        client.link(inputs / "north-top-up.csv", **study.access(north))
        client.withdraw(inputs / "withdrawn.txt", **study.access(north))
        client.link(None, out=study.folder / "north-keys.csv", **study.access(north))
    for owner in study.owners:
        file, out = inputs / study.file_to_export(owner), study.folder / f"{owner}-export.csv"
        check_code = client.export(file, out=out, **EXPORTING, **study.access(owner))["check_code"]
    if pending := north if study.folder.name == "pending" else None:
        assert not client.link(inputs / "north-later.csv", until_route="/chunks/", **study.access(north))

    status = {owner: client.status(**study.access(owner)) for owner in study.owners}
    for owner, passphrase in study.passphrases.items():
        del status[owner]["server"], status[owner]["expires_at"]
        store_home(study.folder / owner, server, passphrase)
    notes = {"standing": study.standing, "pending": pending, "check_code": check_code}
    return notes | {"passphrases": study.passphrases, "status": status}


def leave_page(client, server, folder):
    """The joiner chooses its file and columns in the page, starts the link, and closes the page while that waits."""
    inviter, joiner = (folder / home for home in PAGE_HOMES)
    client.join(client.invite(server.url, home=inviter, api_key=server.api_key, **PLAIN), home=joiner)
    for name in PEOPLE:
        os.utime(shutil.copy(INPUTS / name, folder), (0, 0))  # the memo has the file's time, and the archive keeps none
    headers = (INPUTS / "right.csv").read_text("utf-8-sig").partition("\n")[0].split(";")
    fields = tomllib.loads(PLAIN["schema"].read_text())["fields"]
    choices = dict(zip(["id_column", *(f"column:{field}" for field in fields)], headers, strict=True))

    browsing.DATA_OWNER = Path(PYTHON).with_name("data-owner")
    with browsing.Ui(folder) as ui, httpx.Client(trust_env=False, timeout=120) as http:

        def post(path, **form):
            """Returns the path that the page leads on to."""
            return http.post(ui.origin + path, data=form).headers["location"]

        project = post(f"/{ui.token}/choose/home", file=str(joiner))
        checking = post(f"/{ui.token}/choose/link?key={project.rpartition('/')[2]}", file=str(folder / "right.csv"))
        servers.wait_for(lambda: post(checking, action="continue", **choices) == project)
        post(f"{project}/link", file=hashlib.sha256((folder / "right.csv").read_bytes()).hexdigest(), compared="on")
        post(f"/{ui.token}/choose/home", file=str(inviter))
        ui.process.terminate()
        ui.process.wait()
    ui.log.unlink()
    ui.temporary.rmdir()
    assert not client.status(home=joiner)["sealed"]
    archives.move_page(folder, folder, archives.STORED_FOLDER)
    for home in (inviter, joiner):
        store_home(home, server)


def freeze_store(clients, kind, scratch):
    store, archive, notes = scratch / "store", RELEASE / f"projects-{kind}.tar.gz", {"studies": {}}
    left_out = set() if kind == "sqlite" else SQLITE_ALONE
    with new_database(kind) as url:
        with release_server(scratch, {"PIVOTLINK_DATABASE_URL": url, "PIVOTLINK_DATA_DIR": store / "data"}) as server:
            for name, (terms, passphrases) in STUDIES.items():
                if name not in left_out:
                    study = Study(store / "studies" / name, passphrases, "standing" in terms)
                    notes["studies"][name] = leave_study(clients[0], server, study, terms)
            if kind == "sqlite":
                leave_page(clients[0], server, store / "page")
                notes["page"] = True
            notes |= leave_projects(clients[0], server, store, left_out)
        subprocess.run([PYTHON, "-P", "-c", NEVER_EXPIRE, store / "data", url or ""], check=True)
        if url:
            subprocess.run(["pg_dump", "--no-owner", "--inserts", "--file", store / "dump.sql", url], check=True)
    for result in store.glob("owners/*/*.csv"):
        result.unlink()
    write_json(store / "notes.json", notes)
    pack(archive, store, ["."])

    # The release finishes a copy of each project, and what it gives is what later releases must give.
    with archives.restored_server(archive, kind, scratch / "copy", release_server) as (server, _, copy):
        for name, project in notes["projects"].items():
            folder = copy / "owners" / name
            archives.resume(clients[1], folder, server.url)
            if name != "failed":
                result = link_both(clients, folder, [INPUTS / file for file in project["files"]])[0]
                project["result"] = {key: value for key, value in result.items() if key not in FRAMES}
                project["pairs"] = linked_ids(folder)
                project["written"] = {role: (folder / f"{role}.csv").read_bytes().decode() for role in ROLES}
    write_json(store / "notes.json", notes)
    pack(archive, store, ["."])


def freeze_projects(scratch):
    with old_client(CHECKOUT, PYTHON) as first, old_client(CHECKOUT, PYTHON) as second:
        for kind in archives.DATABASES:
            freeze_store((first, second), kind, scratch / kind)


def freeze_outputs(scratch):
    """Every kind of file that the commands write, beside the files that it was made from."""
    work, outputs = scratch / "work", RELEASE / "outputs"
    shutil.copytree(INPUTS / "study", work, ignore=lambda _, names: [name for name in names if name not in OUTPUTS])
    with release_server(scratch) as server:
        settings = clean_environment() | {"PIVOTLINK_API_KEY": server.api_key}
        script = f'owner() {{ {shlex.quote(str(PYTHON))} -P -m data_owner "$@"; }}{OUTPUTS}'
        subprocess.run(["sh", "-eu", "-c", script], cwd=work, env=settings | {"SERVER": server.url}, check=True)
    outputs.mkdir()
    for file in filter(Path.is_file, work.iterdir()):
        content = file.read_bytes().decode().replace(server.url, archives.STORED_URL)
        if "invitation" in file.name:
            content = archives.readdress_invitation(content.strip(), archives.STORED_URL, server.url) + "\n"
        (outputs / file.name).write_bytes(content.encode())


def freeze_manual(_scratch):
    for page, heading, name in (("rest", "Walk-through", "walk-through"), ("python", "Example", "example")):
        section = (CHECKOUT / f"docs/{page}.md").read_text().partition(f"## {heading}")[2].partition("\n## ")[0]
        (RELEASE / f"{name}.md").write_text(f"# {heading}{section}")
    command = [PYTHON, "-P", Path(__file__).with_name("interface.py")]
    interface = json.loads(subprocess.check_output(command))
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


PARTS = {"projects": freeze_projects, "outputs": freeze_outputs, "manual": freeze_manual}
for part in sys.argv[3:]:
    with TemporaryDirectory() as temporary:
        PARTS[part](Path(temporary))
