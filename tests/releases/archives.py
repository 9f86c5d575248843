"""Bringing back what a release stored: a linkage unit from its backup, and homes and invitations that point to it."""

import base64
import hashlib
import json
import re
import tarfile
import zlib
from contextlib import contextmanager

from tests.linkage_unit.conftest import new_database
from tests.servers import Server

DATABASES = ["sqlite", "postgresql"]
# The address in every stored home and invitation. It is replaced before any is used.
STORED_URL = "http://127.0.0.1:8400"


def unpack(path, folder):
    with tarfile.open(path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(folder)
    return folder


@contextmanager
def restored_server(archive, kind, folder, start=Server):
    """Restores a backup as docs/operations.md says, and serves it. Gives the server, and the archive's notes."""
    unpack(archive, folder)
    with new_database(kind) as url:
        if url:
            import psycopg

            with psycopg.connect(url) as connection:  # the lines with a backslash are for psql
                connection.execute(re.sub(r"(?m)^\\.*", "", (folder / "dump.sql").read_text()))
        with start(folder, env={"PIVOTLINK_DATABASE_URL": url}) as server:
            yield server, json.loads((folder / "notes.json").read_text())


def audit_trail(server, *subject):
    listing = server.command("audit", *subject)
    assert listing.returncode == 0, listing.stderr
    return [json.loads(line) for line in listing.stdout.splitlines()]


def resume(client, folder, url):
    """Points a stored project's homes to the server. If nobody has joined yet, `client` does."""
    for saved in folder.glob("*/pivotlink.json"):
        readdress_home(saved.parent, url)
    if not (folder / "joiner").exists():
        client.join(readdress_invitation((folder / "invitation.txt").read_text(), url), home=folder / "joiner")


def readdress_home(home, url, old=STORED_URL):
    saved = home / "pivotlink.json"
    saved.write_text(readdress(saved.read_text("utf-8"), url, old), "utf-8")


def readdress_invitation(invitation, url, old=STORED_URL):
    """Follows docs/protocol.md, and changes nothing but the address."""
    version, payload, _ = invitation.split(".")
    content = zlib.decompress(base64.b32decode(payload.upper() + "=" * (-len(payload) % 8))).decode()
    packed = base64.b32encode(zlib.compress(readdress(content, url, old).encode(), 9))
    body = f"{version}.{packed.decode().lower().rstrip('=')}"
    return f"{body}.{hashlib.sha256(body.encode()).hexdigest()[:16]}"


def readdress(text, url, old=STORED_URL):
    assert f'"{old}"' in text
    return text.replace(f'"{old}"', f'"{url}"')
