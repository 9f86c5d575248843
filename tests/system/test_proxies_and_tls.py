"""A linkage unit that speaks TLS under a private authority, and proxies on the way to it. All are on loopback."""

import logging
import re
import shutil
import ssl
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

import data_owner
from data_owner import InputError, UnreachableError
from tests.data_owner.checks.crowds import run
from tests.system.owners import Owners, finish, read_truth
from tests.system.proxy import HOST, Proxy

pytestmark = pytest.mark.usefixtures("no_proxy_variables")


@pytest.fixture
def owners(tmp_path, task, tls_unit, monkeypatch):
    monkeypatch.setattr("data_owner.project.transport._FIRST_CONTACT_SECONDS", 0.1)
    return Owners(tmp_path, task, tls_unit.url.replace("127.0.0.1", HOST), tls_unit.api_key)


@pytest.fixture
def ca_file(authority):
    return authority / "ca.pem"


@pytest.fixture
def proxy():
    with Proxy() as running:
        yield running


def test_a_private_authority_is_needed_and_remembered(owners, ca_file, tmp_path, task):
    ca_file = shutil.copy(ca_file, tmp_path / "ca.pem")
    with pytest.raises(UnreachableError, match="--ca-file"):
        owners.invite()
    invitation = owners.invite(ca_file=ca_file)
    with pytest.raises(UnreachableError, match="--ca-file"):
        owners.join(invitation)
    owners.join(invitation, ca_file=ca_file)
    ca_file.unlink()
    owners.link()
    assert owners.pairs() == read_truth(task)


@pytest.mark.parametrize(
    "saved",
    [
        lambda ca: ca.public_bytes(Encoding.DER),
        lambda ca: pkcs7.serialize_certificates([ca], Encoding.DER),
        lambda ca: pkcs7.serialize_certificates([ca], Encoding.PEM),
        lambda ca: ca.public_bytes(Encoding.PEM).decode().replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["DER", "PKCS 7", "PKCS 7 as PEM", "UTF-16"],
)
def test_an_authority_is_read_as_windows_exports_it(owners, ca_file, tmp_path, saved):
    (tmp_path / "ca.cer").write_bytes(saved(x509.load_pem_x509_certificate(ca_file.read_bytes())))
    owners.invite(ca_file=tmp_path / "ca.cer")
    assert owners.inviter.saved["address"]["ca"] == ca_file.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the store is no file")
def test_the_system_s_store_is_trusted(owners, ca_file, monkeypatch):
    nowhere = ssl.get_default_verify_paths()._replace(cafile=None, capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: nowhere)
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(ca_file)])
    assert owners.meet().fingerprint


def test_ssl_cert_file_is_honoured_or_named(owners, ca_file, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file.with_name("missing.pem")))
    with pytest.raises(InputError, match="SSL_CERT_FILE"):
        owners.invite()
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    assert owners.meet().fingerprint


def test_the_stricter_check_is_explained_and_the_manual_s_recipe_passes_it(owners, authority, ca_file, monkeypatch):
    def as_from_python_3_13(create=ssl.create_default_context, **trusted):
        context = create(**trusted)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    if sys.version_info < (3, 13):
        monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    with pytest.raises(UnreachableError, match=r"key usage.*3\.13.*operations\.md") as refusal:
        owners.invite(ca_file=authority / "lax.pem")
    assert "--ca-file" not in str(refusal.value)
    assert owners.invite(ca_file=ca_file)


def test_a_certificate_for_another_name_is_not_blamed_on_the_authority(owners, ca_file):
    owners.url = owners.url.replace(HOST, "localhost")
    with pytest.raises(UnreachableError, match=r"mismatch.*Check the URL"):
        owners.invite(ca_file=ca_file)


@pytest.mark.parametrize(("variable", "scheme"), [("HTTPS_PROXY", "http"), ("ALL_PROXY", "socks5")])
def test_a_project_runs_through_the_environment_s_proxy(
    owners, proxy, ca_file, task, monkeypatch, caplog, variable, scheme
):
    caplog.set_level(logging.DEBUG)
    proxy.credentials = "anna:hunter2@#"
    monkeypatch.setenv(variable, f"{scheme}://{proxy.credentials}@{proxy.place}")
    monkeypatch.setenv("NO_PROXY", "[::1],fd00::/8")
    owners.join(owners.invite(ca_file=ca_file), ca_file=ca_file)
    owners.link()
    assert owners.pairs() == read_truth(task)
    assert proxy.connections >= 4
    assert "connect_tcp" in caplog.text
    assert "hunter2" not in f"{caplog.text} {owners.inviter.saved}"


def test_the_home_remembers_the_way_and_any_command_can_change_it(owners, proxy, ca_file, monkeypatch):
    def goes_by_proxy(*arguments):
        before = proxy.connections
        done = run(*arguments, "--home", owners.joiner.home)
        assert done.exit_code == 0, done.output
        assert "hunter2" not in done.output
        return proxy.connections > before

    proxy.credentials = "anna:hunter2"
    url = f"http://anna:hunter2@{proxy.place}"
    (invitation := owners.joiner.folder / "invitation.txt").write_text(owners.invite(ca_file=ca_file, standing=True))
    join = ("join", "--invitation", invitation, "--ca-file", ca_file)
    assert goes_by_proxy(*join, "--proxy", url)
    assert goes_by_proxy(*join)
    assert goes_by_proxy("status")
    assert goes_by_proxy("receipt")  # which asks whether the home or the linkage unit is behind
    monkeypatch.setenv("HTTPS_PROXY", url)
    assert not goes_by_proxy("status", "--no-proxy")
    assert not goes_by_proxy("status")
    assert goes_by_proxy("status", "--proxy", "system")
    assert owners.joiner.saved["address"]["proxy"] == "system"
    monkeypatch.delenv("HTTPS_PROXY")

    owners.inviter.link_until_waiting(proxy=url)
    assert goes_by_proxy("link", owners.joiner.file, "--out", owners.joiner.out, "--proxy", url)
    (ids := owners.joiner.folder / "ids.txt").write_text("R1\r\n", "utf-16")
    assert not goes_by_proxy("withdraw", ids, "--no-proxy")
    assert goes_by_proxy("delete", "--proxy", url)


@pytest.mark.parametrize("way", ["tunnel", "plain", "socks"])
@pytest.mark.parametrize(("given", "words"), [("", "wants a user name"), ("anna:hunter3@", "did not accept")])
def test_a_proxy_s_call_for_a_password_is_named_at_once(owners, server, proxy, ca_file, way, given, words):
    proxy.credentials = "anna:hunter2"
    owners.url = server.url if way == "plain" else owners.url
    with pytest.raises(UnreachableError, match=f"{proxy.place}.*{words}") as refusal:
        owners.invite(ca_file=ca_file, proxy=f"{'socks5' if way == 'socks' else 'http'}://{given}{proxy.place}")
    assert "hunter" not in f"{refusal.value} {refusal.value.facts}"


@pytest.mark.parametrize(
    ("scheme", "refusal", "words"),
    [
        ("http", 403, "barred by the proxy.*--no-proxy"),
        ("http", 502, "through the proxy.*HTTP 502.*--no-proxy"),
        ("https", None, "the proxy .* does not speak TLS"),
        ("socks5", None, "does not answer in SOCKS 5"),
    ],
)
def test_a_proxy_that_fails_is_named(owners, proxy, ca_file, monkeypatch, scheme, refusal, words):
    monkeypatch.setattr("data_owner.project.transport._CONNECT_SECONDS", 0.2)
    proxy.refusal, proxy.speaks_socks = refusal, False
    with pytest.raises(UnreachableError, match=words):
        owners.invite(ca_file=ca_file, proxy=f"{scheme}://{proxy.place}")


def test_plain_http_goes_through_a_proxy_too(owners, server, proxy):
    owners.url = server.url
    owners.invite(proxy=proxy.place)
    assert proxy.connections


def test_without_a_way_to_the_linkage_unit_delete_points_to_local(owners, proxy, ca_file, monkeypatch):
    owners.invite(ca_file=ca_file)
    monkeypatch.setenv("HTTPS_PROXY", proxy.place)
    proxy.refusal = 503
    with pytest.raises(UnreachableError):
        owners.inviter.delete()
    assert owners.inviter.was_told("--local")

    monkeypatch.setenv("HTTPS_PROXY", f"socks4://anna:hunter2@{proxy.place}")
    refused = finish(owners.inviter.start("status"), 1).stderr
    assert re.fullmatch(r"Error: The proxy in HTTPS_PROXY .*SOCKS 4 cannot be used.*--no-proxy\.\n", refused)
    assert data_owner.delete(home=owners.inviter.home, local=True).exists()
    assert not owners.inviter.home.exists()
