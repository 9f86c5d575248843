import json
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from linkage_unit.store import open_store
from tests.linkage_unit import rest
from tests.linkage_unit.conftest import DATABASES, new_database
from tests.servers import Server

YEAR_3000 = 32_503_680_000


def leave_a_project_in_each_state(server):
    left, right = rest.two_sides()
    done, _ = rest.submit(server, left, right)
    done.wait("done")
    matching = rest.StalledJob(server)
    queued, _ = rest.submit(server, left, right)
    uploading, joiner = rest.project(server)
    uploading.put(0, rest.part(left, 0, 30)).raise_for_status()
    joiner.upload(right)
    agreeing, agreeing_joiner = rest.project(server, filters="pivotlink")
    agreeing_joiner.call("PUT", "/handshake/key-share", json=rest.KEY_SHARE).raise_for_status()
    _, invited = rest.invite(server)
    server.kill()
    matching.repair()
    matching.release()
    owners = {
        "invited": invited,
        "agreeing": agreeing,
        "uploading": uploading,
        "queued": queued,
        "matching": matching.inviter,
        "done": done,
    }
    return {
        "api_key": server.command("keys", "add", "registry").stdout.strip(),
        "owners": {state: [owner.project_id, owner.token] for state, owner in owners.items()},
        "last_chunk": rest.as_json(rest.part(left, 30, 60)),
        "pairs": rest.planted_pairs(left, right),
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


for kind in DATABASES:
    with TemporaryDirectory() as scratch, new_database(kind) as url:
        folder = Path(scratch, "store")
        with Server(
            Path(scratch), env={"PIVOTLINK_DATABASE_URL": url, "PIVOTLINK_DATA_DIR": folder / "data"}
        ) as server:
            notes = leave_a_project_in_each_state(server)
        with open_store(server.data_dir, url) as store, store.database.write() as session:
            session.execute(text(f"UPDATE projects SET expires_at = {YEAR_3000}, invitation_expires_at = {YEAR_3000}"))
            session.execute(text("UPDATE projects SET claimable_at = 0 WHERE claimable_at IS NOT NULL"))
        (folder / "notes.json").write_text(json.dumps(notes))
        if url:
            subprocess.run(["pg_dump", "--no-owner", "--inserts", "--file", folder / "dump.sql", url], check=True)
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}-{kind}.tar.gz"), "w:gz") as archive:
            archive.add(folder, ".", filter=anonymous)
