"""Bringing back what a release stored: a linkage unit from its backup, and homes and invitations that point to it."""

import base64
import hashlib
import io
import json
import re
import secrets
import tarfile
import zlib
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.linkage_unit.conftest import new_database
from tests.servers import Server

DATABASES = ["sqlite", "postgresql"]
# The address in every stored home and invitation. It is replaced before any is used.
STORED_URL = "http://127.0.0.1:8400"
# The user's folder in every path that the page has stored.
STORED_FOLDER = "/home/owner"
# From release 2, a file of a home ends with its length and CRC-32. Both are of the file with zeros in their place.
_STAMP, _BLANK_STAMP = re.compile(rb"pivotlink-crc32-1:[0-9a-f]{24}"), b"pivotlink-crc32-1:" + b"0" * 24


class Restored(NamedTuple):
    server: Server
    notes: dict
    folder: Path


def unpack(path, folder):
    with tarfile.open(path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(folder)
    return folder


def stored_notes(release, kind="sqlite"):
    """What `freeze.py` noted of the projects in an archive."""
    with tarfile.open(release / f"projects-{kind}.tar.gz") as archive:
        return json.load(archive.extractfile("./notes.json"))


@contextmanager
def restored_server(archive, kind, folder, start=Server):
    """Restores a backup as docs/operations.md says, and serves it."""
    unpack(archive, folder)
    with new_database(kind) as url:
        if url:
            import psycopg

            with psycopg.connect(url) as connection:  # the lines with a backslash are for psql
                connection.execute(re.sub(r"(?m)^\\.*", "", (folder / "dump.sql").read_text()))
        with start(folder, env={"PIVOTLINK_DATABASE_URL": url}) as server:
            yield Restored(server, json.loads((folder / "notes.json").read_text()), folder)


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


def readdress_home(home, url, old=STORED_URL, passphrase=None):
    edit_home(home, lambda state: readdress(state, url, old), passphrase)


def edit_home(home, change, passphrase=None):
    """Changes the text of a home's state, and leaves it encrypted as its release would have."""
    saved = home / "pivotlink.json"
    text = saved.read_text("utf-8")
    if passphrase:
        envelope, name = json.loads(text), saved.name.encode()
        salt, stored = bytes.fromhex(envelope["salt"]), base64.urlsafe_b64decode(envelope["state"])
        cipher = AESGCM(hashlib.scrypt(passphrase.encode(), salt=salt, n=2**17, r=8, p=1, dklen=32, maxmem=2**28))
        state, nonce = change(cipher.decrypt(stored[:12], stored[12:], name).decode()), secrets.token_bytes(12)
        encrypted = base64.urlsafe_b64encode(nonce + cipher.encrypt(nonce, state.encode(), name))
        text = text.replace(envelope["state"], encrypted.decode())
    else:
        text = change(text)
    saved.write_bytes(restamped(text.encode()))


def move_page(folder, old, new):
    """Changes the user's folder in the paths that the page keeps: of its other homes, and of each memo's file."""
    others = folder / "Pivotlink/other-homes.json"
    others.write_text(others.read_text().replace(str(old), str(new)))
    for table in folder.rglob("pivotlink-table-page.parquet"):
        memo, packed = pl.read_parquet(table.read_bytes()), io.BytesIO()
        moved = memo.select(pl.col("json").str.replace_all(str(old), str(new), literal=True))
        moved.write_parquet(packed, compression="lz4", metadata={"checksum": _BLANK_STAMP.decode()})
        table.write_bytes(restamped(packed.getvalue()))


def restamped(content):
    blank = _STAMP.sub(_BLANK_STAMP, content)
    return _STAMP.sub(b"pivotlink-crc32-1:%016x%08x" % (len(blank), zlib.crc32(blank)), blank)


def readdress_invitation(invitation, url, old=STORED_URL):
    """Follows docs/spec/protocol.md, and changes nothing but the address."""
    version, payload, _ = invitation.split(".")
    content = zlib.decompress(base64.b32decode(payload.upper() + "=" * (-len(payload) % 8))).decode()
    packed = base64.b32encode(zlib.compress(readdress(content, url, old).encode(), 9))
    body = f"{version}.{packed.decode().lower().rstrip('=')}"
    return f"{body}.{hashlib.sha256(body.encode()).hexdigest()[:16]}"


def readdress(text, url, old=STORED_URL):
    assert f'"{old}"' in text
    return text.replace(f'"{old}"', f'"{url}"')
