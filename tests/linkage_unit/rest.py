"""Owners that speak plain REST, and records whose pairs are known."""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from sqlalchemy import NullPool, create_engine, text
from typer.testing import CliRunner

from linkage_unit.cli import app
from protocol.terms import Terms
from protocol.wire import PACKED_MEDIA_TYPE, Chunk, pack
from tests.servers import wait_for

TERMS = {"filter_bits": 256, "filters": "external", "threshold": 0.8, "pairs": "all"}
KEY_SHARE = {"public_key": "1" * 64, "tag": "2" * 64}
CONFIRMATION = {"key": "3" * 64, "terms": "4" * 64, "encoder": "5" * 64}

# One client for all: making one takes longer than most requests. No connection is kept, since servers get killed.
http = httpx.Client(timeout=120, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def refusal(response):
    """The code of a well-formed problem reply."""
    assert response.headers.get("content-type") == "application/problem+json", response
    assert response.json()["status"] == response.status_code >= 400
    return response.json()["code"]


@dataclass
class Owner:
    url: str
    project_id: str
    token: str
    terms: Terms
    version = "v1"

    def call(self, method, path="", headers=None, **options):
        url = f"{self.url}/{self.version}/projects/{self.project_id}{path}"
        return http.request(method, url, headers=bearer(self.token) | (headers or {}), **options)

    def status(self):
        return self.call("GET").raise_for_status().json()

    def put_bytes(self, number, content, media_type=PACKED_MEDIA_TYPE):
        return self.call("PUT", f"/chunks/{number}", {"Content-Type": media_type}, content=content)

    def put(self, number, chunk):
        return self.put_bytes(number, pack(chunk, self.terms))

    def seal(self, chunks, records):
        return self.call("POST", "/seal", json={"chunks": chunks, "records": records})

    def upload(self, records, size=50_000):
        starts = range(0, len(records), size)
        for number, start in enumerate(starts):
            self.put(number, part(records, start, start + size)).raise_for_status()
        self.seal(len(starts), len(records)).raise_for_status()

    def wait(self, *states):
        return wait_for(lambda: (status := self.status())["state"] in (states or ("done", "failed")) and status)

    def pairs(self, **query):
        status = self.wait()
        assert status["state"] == "done", status["failure"]
        pairs, offset = [], 0
        while offset is not None:
            page = self.call("GET", "/pairs", params={"offset": offset, **query}).raise_for_status().json()
            pairs += [(pair["ref"], pair["partner_ref"]) for pair in page["pairs"]]
            offset = page["next_offset"]
        return pairs


def create(server, key=None, **terms):
    return http.post(f"{server.url}/v1/projects", headers=bearer(key or server.api_key), json=TERMS | terms)


def invite(server, **terms):
    """The inviter, and the holder of the join token."""
    created = create(server, **terms).raise_for_status().json()
    agreed = Terms(**TERMS | terms)
    return [Owner(server.url, created["project_id"], created[name], agreed) for name in ("token", "join_token")]


def join(invited):
    token = invited.call("POST", "/join").raise_for_status().json()["token"]
    return type(invited)(invited.url, invited.project_id, token, invited.terms)


def project(server, **terms):
    inviter, invited = invite(server, **terms)
    return inviter, join(invited)


def submit(server, left, right, **terms):
    inviter, joiner = project(server, **terms)
    inviter.upload(left)
    joiner.upload(right)
    return inviter, joiner


def records(count, seed=0, bits=256):
    random = np.random.default_rng(seed)
    return Chunk(random.integers(0, 256, (count, 16), np.uint8), random.integers(0, 256, (count, bits // 8), np.uint8))


def two_sides(left=60, right=40, seed=0, bits=256):
    """Random filters, but half of the right side are near copies of the left's first rows, in reverse."""
    a, b = records(left, 2 * seed, bits), records(right, 2 * seed + 1, bits)
    b.filters[: right // 2] = a.filters[: right // 2][::-1]
    b.filters[:, 0] ^= 0b101
    return a, b


def planted_pairs(left, right):
    """Two random filters are never near Dice 0.8, so these are all the pairs of `two_sides`."""
    half = len(right) // 2
    return sorted(zip(hexes(left.refs[:half][::-1]), hexes(right.refs[:half]), strict=True))


def part(chunk, start, stop):
    return Chunk(chunk.refs[start:stop], chunk.filters[start:stop])


def hexes(refs):
    return [ref.tobytes().hex() for ref in refs]


def as_json(chunk):
    filters = [base64.b64encode(row.tobytes()).decode() for row in chunk.filters]
    return {"records": [{"ref": ref, "filter": bits} for ref, bits in zip(hexes(chunk.refs), filters, strict=True)]}


def operate(server, *arguments):
    """What an operator's command prints about the server's store. It runs in this process, which is much quicker."""
    env = {
        "PIVOTLINK_DATA_DIR": str(server.data_dir),
        "PIVOTLINK_DATABASE_URL": server.env.get("PIVOTLINK_DATABASE_URL"),
    }
    done = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def stored_bytes(server):
    """Everything in the data folder, of a server that may be deleting as we read."""
    content = b""
    for folder, _, names in os.walk(server.data_dir):
        for name in names:
            with suppress(FileNotFoundError):
                content += Path(folder, name).read_bytes()
    return content


def project_folder(server, owner):
    return server.data_dir / "projects" / owner.project_id


def database(server):
    """An engine that keeps no connection open."""
    url = server.env.get("PIVOTLINK_DATABASE_URL") or f"sqlite:///{server.data_dir}/pivotlink.sqlite"
    return create_engine(url, poolclass=NullPool)


def sql(server, statement, owner):
    """Runs a statement in which :id is the owner's project, and returns the first column."""
    with database(server).begin() as connection:
        result = connection.execute(text(statement), {"id": owner.project_id})
        return result.scalars().all() if result.returns_rows else None


def actions(server, owner):
    return sql(server, "SELECT action FROM audit WHERE subject = :id ORDER BY id", owner)


def events(server, name, owner):
    return [event for event in server.events(name) if event.get("project") == owner.project_id]


class StalledJob:
    """A submitted job that hangs as on a stalled disk, because a chunk's file has been swapped for a pipe."""

    def __init__(self, server, seed=0):
        left, right = two_sides(seed=seed)
        self.expected = planted_pairs(left, right)
        self.inviter, self.joiner = project(server)
        self.inviter.upload(left)
        self._path = project_folder(server, self.inviter) / "work" / "inviter" / "0.chunk"
        self._content = self._path.read_bytes()
        self._pipe = server.log.with_name(f"{self.inviter.project_id}.pipe")
        os.mkfifo(self._pipe)
        self._path.unlink()
        self._path.symlink_to(self._pipe)
        self.joiner.upload(right)
        self._writer = self._pipe.open("wb")  # returns once the job is reading

    def repair(self):
        """Later attempts find the file. The present one hangs on."""
        self._path.unlink()
        self._path.write_bytes(self._content)

    def release(self):
        with suppress(BrokenPipeError), self._writer:
            self._writer.write(self._content)
