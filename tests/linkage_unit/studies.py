"""Parties of a study that speak plain REST."""

from dataclasses import dataclass

from linkage_unit.service import access, projects
from protocol.messages import Join
from protocol.terms import Terms
from protocol.wire import PACKED_MEDIA_TYPE, pack
from tests.linkage_unit import rest
from tests.servers import wait_for

NAMES = ["registry", "St Anne's", "deaths"]
TERMS = {
    "filter_bits": 256,
    "filters": "external",
    "threshold": 0.8,
    "result": "keys",
    "parties": NAMES,
    "standing": True,
}
WRAPPED_KEY = {"wrapped": "6" * 80}


@dataclass
class Party(rest.Owner):
    version = "v2"

    def put(self, serial, number, chunk):
        path = f"/submissions/{serial}/chunks/{number}"
        return self.call("PUT", path, {"Content-Type": PACKED_MEDIA_TYPE}, content=pack(chunk, self.terms))

    def withdraw(self, serial, number, refs, **kind):
        return self.call("PUT", f"/submissions/{serial}/withdrawals/{number}", json={"refs": rest.hexes(refs), **kind})

    def note(self, serial, number, content):
        return self.call("PUT", f"/submissions/{serial}/notes/{number}", content=content)

    def claim(self, serial, status, keys):
        """Claims the keys that were served when the study had that status."""
        claims = [{"ref": ref, "person": key} for ref, key in keys.items()]
        body = {"run": status["run"], "run_id": status["run_id"], "keys": claims}
        return self.call("PUT", f"/submissions/{serial}/claims/0", json=body)

    def seal(self, serial, chunks=0, records=0, **lists):
        return self.call("POST", f"/submissions/{serial}/seal", json={"chunks": chunks, "records": records, **lists})

    def send(self, records=None, withdrawn=(), dropped=()):
        """Sends the next submission, and returns the arguments of its seal."""
        counts = {"serial": self.status()["sealed"] + 1}
        if records is not None:
            self.put(counts["serial"], 0, records).raise_for_status()
            counts |= {"chunks": 1, "records": len(set(rest.hexes(records.refs)))}
        if len(withdrawn):
            self.withdraw(counts["serial"], 0, withdrawn).raise_for_status()
            counts |= {"lists": 1, "withdrawals": len(withdrawn)}
        if len(dropped):
            self.withdraw(counts["serial"], counts.get("lists", 0), dropped, dropped=True).raise_for_status()
            counts |= {"lists": counts.get("lists", 0) + 1, "withdrawals": len(withdrawn) + len(dropped)}
        return counts

    def submit(self, records=None, withdrawn=(), dropped=(), **seal):
        return self.seal(**self.send(records, withdrawn, dropped), **seal).raise_for_status().json()

    def mail(self, position, kind, body):
        return self.call("PUT", f"/handshake/{position}/{kind}", json=body)

    def keys(self, **query):
        """Each ref's key, once no run is pending."""
        status = wait_for(lambda: (status := self.status())["state"] in ("done", "failed") and status)
        assert status["run"], status["failure"]
        keys, offset = {}, 0
        while offset is not None:
            page = self.call("GET", "/keys", params={"offset": offset, **query}).raise_for_status().json()
            keys |= {key["ref"]: key["person"] for key in page["keys"]}
            offset = page["next_offset"]
        return keys

    def leave(self):
        self.call("DELETE").raise_for_status()


def create(server, key=None, **terms):
    return rest.http.post(f"{server.url}/v2/projects", headers=rest.bearer(key or server.api_key), json=TERMS | terms)


def invite(server, **terms):
    """The inviter, and the holder of each join token."""
    founded = create(server, **terms).raise_for_status().json()
    tokens = [founded["token"], *founded["join_tokens"].values()]
    return [Party(server.url, founded["project_id"], token, Terms(**TERMS | terms)) for token in tokens]


def study(server, **terms):
    inviter, *invited = invite(server, **terms)
    return [inviter, *map(rest.join, invited)]


def joined_callers(unit, founded):
    """Every party of a new project, for calls of the service without a server."""
    invitees = [access.identify_invitee(unit.store, founded.project_id, each) for each in founded.join_tokens.values()]
    tokens = [founded.token, *(projects.join(unit, invitee, Join()).token for invitee in invitees)]
    return [access.identify_owner(unit.store, founded.project_id, token) for token in tokens]


def files(seed=0):
    """Three files of 30 people, whose first ten rows are the same people, each with another bit wrong."""
    made = [rest.records(30, 100 + 3 * seed + position) for position in range(3)]
    for position, records in enumerate(made):
        records.filters[:10] = rest.records(10, 1000 + seed).filters
        records.filters[:, position] ^= 1
    return made


def running_study(server, seed=0, **terms):
    """Three parties that have each sealed one of the `files`, and those files."""
    parties, sent = study(server, **terms), files(seed)
    for party, records in zip(parties, sent, strict=True):
        party.submit(records)
    return parties, sent


def in_order(keys, records):
    return [keys[ref] for ref in rest.hexes(records.refs)]


def traces(server, *arrays):
    """How many of the arrays' rows, which are refs or filters, are anywhere in the data folder."""
    stored = rest.stored_bytes(server)
    return sum(row.tobytes() in stored for array in arrays for row in array)
