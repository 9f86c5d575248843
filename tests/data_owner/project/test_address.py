"""Checking an address makes no connection, so nothing here touches a network."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.project.network import checked_address
from protocol.errors import InputError


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:8400", "http://localhost:8400", "http://[::1]:8400", "https://unit.example/pivotlink"]
)
def test_loopback_and_tls_are_accepted(url):
    assert checked_address(f" {url}/ ", None, allow_http=False).url == url


@pytest.mark.parametrize("host", ["unit.example", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_plain_http_elsewhere_needs_consent(host):
    with pytest.raises(InputError, match="--allow-http"), COMMAND_LINE.advising():
        checked_address(f"http://{host}", None, allow_http=False)
    assert checked_address(f"http://{host}", None, allow_http=True).url == f"http://{host}"


@pytest.mark.parametrize(
    "url",
    [
        *(
            "",
            "unit.example:8400",
            "ftp://unit.example",
            "https://",
            "https://a..example",
            "https://unit.example:99999",
        ),
        *("https://me:hunter2@unit.example", "https://unit.example/?key=hunter2", "https://unit.example/\x1b[2J"),
    ],
)
def test_a_malformed_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="must look like") as refusal:
        checked_address(url, None, allow_http=True)
    assert "hunter2" not in str(refusal.value)


@given(st.text() | st.text("ab1.:[]%@/-é\u202e ").map("https://{}".format))
def test_any_text_is_a_printable_address_or_a_clear_error(url):
    try:
        shown = checked_address(url, None, allow_http=False).url
    except InputError as error:
        shown = str(error)
    assert shown.isprintable()


def test_an_unusable_ca_file_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot read the CA file"):
        checked_address("https://unit.example", tmp_path / "ca.pem", allow_http=False)
    (tmp_path / "ca.pem").write_text("hello")
    with pytest.raises(InputError, match="no PEM certificate"):
        checked_address("https://unit.example", tmp_path / "ca.pem", allow_http=False)
