"""Who gets in."""

import datetime
import ipaddress
import ssl

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from linkage_unit.api import ROUTERS
from linkage_unit.service.api_keys import add_first_key
from linkage_unit.store import open_store
from tests.linkage_unit import rest, studies
from tests.servers import Server

OPEN_ROUTES = {"/healthz", "/readyz", "/docs", "/openapi.json"}


def guarded_routes():
    """From the routers themselves, so that a route which the OpenAPI file leaves out is tested too."""
    found = {(method, route.path) for router in ROUTERS for route in router.routes for method in route.methods}
    return sorted((method, path) for method, path in found if path not in OPEN_ROUTES)


def test_every_route_opens_to_its_own_kind_of_token_alone(any_server):
    server = any_server
    tokens, project_ids = {"none": None, "made up": "x" * 43, "API key": server.api_key}, {}
    for name, invite in {"v1": rest.invite, "v2": studies.invite}.items():
        for project in (name, f"other {name}"):
            inviter, invited, *third = invite(server)
            project_ids[project] = inviter.project_id
            tokens |= {f"{project} inviter": inviter.token, f"{project} join": invited.token}
            tokens[f"{project} joiner"] = rest.join(invited).token
            if third and project == name:
                leaver = rest.join(third[0])
                leaver.leave()
                tokens |= {"leaver": leaver.token, "leaver's join": third[0].token}
    routes, paths = guarded_routes(), rest.http.get(f"{server.url}/openapi.json").json()["paths"]
    assert set(routes) == {(method.upper(), path) for path in paths.keys() - OPEN_ROUTES for method in paths[path]}
    if "PIVOTLINK_DATABASE_URL" in server.env:  # each kind of token has one query, so a route of each kind will do
        routes = [(method, path) for method, path in routes if path.endswith(("projects", "{project_id}", "/join"))]

    def call(method, path, token, project_id):
        url = server.url + path.format(project_id=project_id, number=0, serial=1, position=1)
        return rest.http.request(method, url, headers=rest.bearer(token) if token else {})

    for method, path in routes:
        version, by_key = "v2" if path.startswith("/v2") else "v1", "{project_id}" not in path
        holders = ["join"] if path.endswith("/join") else ["inviter", "joiner"]
        allowed = {"API key"} if by_key else {f"{version} {holder}" for holder in holders}
        unknown = [call(method, path, tokens[f"{version} inviter"], project_id) for project_id in ("0" * 32, "%00")]
        for kind, token in tokens.items():
            if kind in allowed and method == "DELETE" and path.endswith("{project_id}"):
                continue  # the tests of forgetting and of leaving do this
            if kind.startswith("other") and version not in kind:
                continue  # the other version's first project stands for its second
            response = call(method, path, token, project_ids[version])
            if kind in allowed:
                assert response.status_code not in (401, 404), (method, path, kind)
            elif token is None:
                assert rest.refusal(response) == "no-token"
            else:
                assert rest.refusal(response) == ("wrong-api-key" if by_key else "wrong-project-or-token")
                assert {(r.status_code, r.text) for r in unknown} == {(response.status_code, response.text)}
        if not by_key:
            other = "v1" if version == "v2" else "v2"
            response = call(method, path, tokens[f"{other} {holders[0]}"], project_ids[other])
            assert rest.refusal(response) == "wrong-version"

    everything = rest.stored_bytes(server) + server.log.read_bytes()
    assert [kind for kind, token in tokens.items() if token and token.encode() in everything] == []


def test_an_invitation_works_once_but_the_join_can_be_repeated(server):
    inviter, invited = rest.invite(server)
    for taken in (invited.token, inviter.token):
        assert rest.refusal(invited.call("POST", "/join", json={"token": taken})) == "invalid"
    for _ in range(2):
        assert invited.call("POST", "/join", json={"token": "a" * 43}).json()["token"] == "a" * 43
    assert rest.refusal(invited.call("POST", "/join", json={"token": "b" * 43})) == "invitation-used"
    assert rest.refusal(invited.call("POST", "/join")) == "invitation-used"


def test_keys_are_added_listed_and_revoked_while_the_server_runs(server):
    key = rest.operate(server, "keys", "add", "registry").strip()
    assert rest.create(server, key).status_code == 201
    assert server.command("keys", "revoke", "registry").returncode == 0
    assert rest.refusal(rest.create(server, key)) == "wrong-api-key"
    name, created, revoked = rest.operate(server, "keys", "list").splitlines()[1].split()
    assert name == "registry"
    assert created <= revoked
    assert key.encode() not in rest.stored_bytes(server)


def test_a_preset_key_lapses_with_its_variable_and_a_made_key_is_shown_once(tmp_path):
    server = Server(tmp_path, env={"PIVOTLINK_API_KEY": "test"})
    with server:
        assert rest.create(server, "test").status_code == 201
    assert server.events("weak-api-key")
    assert server.output.read_text() == ""

    server.env["PIVOTLINK_API_KEY"] = None
    with server:
        assert rest.refusal(rest.create(server, "test")) == "wrong-api-key"
        _, key = server.output.read_text().split("PIVOTLINK_API_KEY=")
        assert rest.create(server, key.strip()).status_code == 201
    with open_store(server.data_dir, None) as store:
        assert add_first_key(store) is None
    assert key.strip() not in server.log.read_text()


def test_the_server_speaks_tls_itself(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=linkage unit")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    with Server(tmp_path, "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem") as server:
        trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        assert server.url.startswith("https://")
        assert httpx.get(f"{server.url}/healthz", verify=trust, trust_env=False, timeout=60).is_success
        with pytest.raises(httpx.TransportError):
            rest.http.get(server.url.replace("https", "http") + "/healthz")
