"""Choosing a proxy makes no connection, so nothing here touches a network."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data_owner.project.network import DIRECT, SYSTEM, checked_choice, proxy_for
from protocol.errors import InputError

pytestmark = pytest.mark.usefixtures("no_proxy_variables")

UNIT = "https://unit.example.org"
PROXY = "http://proxy.example.org:8080"


@pytest.mark.parametrize(
    ("entries", "covered", "not_covered"),
    [
        ("[::1],fd00::/8, [fd00::7]", "https://[fd00::7]:8400", "https://[fd00::8]"),
        ("192.0.2.7", "https://192.0.2.7", "https://192.0.2.70"),
        ("EXAMPLE.org", UNIT, "https://counterexample.org"),
        ("localhost, .example.org", UNIT, "https://example.org.example"),
        ("example.org:8400", f"{UNIT}:8400", UNIT),
    ],
)
def test_no_proxy_takes_names_addresses_and_ports(monkeypatch, entries, covered, not_covered):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", entries)
    assert proxy_for(covered, SYSTEM) is None
    assert proxy_for(not_covered, SYSTEM).url == PROXY


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("ab1:.*/[]%@,; -é?#"), st.sampled_from(["", "http://", "socks5://", "x://"]))
def test_any_variable_gives_a_choice_or_a_clear_error(monkeypatch, text, scheme):
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}me:hunter2@{text}")
    monkeypatch.setenv("NO_PROXY", text)
    try:
        shown = f"{(proxy := proxy_for(UNIT, SYSTEM))} {proxy!r}"
    except InputError as error:
        shown = str(error)
    assert "hunter2" not in shown


def test_a_choice_comes_before_the_variable_of_the_scheme_and_that_before_all_proxy(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://all.example.org:1080/")
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example.org:8080")
    assert str(proxy_for(UNIT, SYSTEM)) == f"the proxy {PROXY} (in HTTPS_PROXY)"
    assert proxy_for("http://unit.example.org", SYSTEM).url == "socks5://all.example.org:1080"
    assert proxy_for(UNIT, DIRECT) is None
    monkeypatch.setenv("NO_PROXY", "*")
    assert proxy_for(UNIT, SYSTEM) is None
    assert proxy_for(UNIT, "http://mine.example.org").url.host == "mine.example.org"


def test_without_variables_the_system_s_proxy_and_exceptions_count(monkeypatch):
    monkeypatch.setattr("urllib.request.getproxies", lambda: {"https": PROXY})
    monkeypatch.setattr("urllib.request.proxy_bypass", lambda host: host == "intranet")
    assert "in the system's settings" in str(proxy_for(UNIT, SYSTEM))
    assert proxy_for("https://intranet", SYSTEM) is None


def test_what_is_meant_for_loopback_stays_on_the_machine(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "nonsense://")
    assert proxy_for("http://localhost:8400", SYSTEM) is None
    assert proxy_for("http://localhost:8400", PROXY) is None


@pytest.mark.parametrize(("typed", "meant"), [("p@ss:é/#?", "p@ss:é/#?"), ("%2F%23%3F", "/#?"), ("50%25%40", "50%@")])
def test_a_password_may_be_escaped_or_not(typed, meant):
    proxy = proxy_for(UNIT, f"http://CLINIC\\anna:{typed}@proxy.example.org:8080")
    assert (proxy.url, proxy.credentials) == (PROXY, ("CLINIC\\anna", meant))


@pytest.mark.parametrize(
    "proxy",
    [
        "",
        "socks4://me:hunter2@a:1",
        "ftp://a",
        "me:hunter2",
        "http://a/proxy.pac",
        "http://a:99999",
        "http://a..b",
    ],
)
def test_an_unusable_proxy_is_refused_and_not_repeated(proxy):
    with pytest.raises(InputError, match="The proxy that you gave") as refusal:
        checked_choice(proxy, no_proxy=False)
    assert "hunter2" not in str(refusal.value)


def test_a_proxy_and_none_contradict_each_other():
    with pytest.raises(InputError, match="both"):
        checked_choice(PROXY, no_proxy=True)
