"""Where the linkage unit is, and how far the way there is trusted."""

import os
from pathlib import Path

import httpx
from pydantic import BaseModel, ConfigDict, Field

from data_owner.client.proxies import SYSTEM, is_loopback
from data_owner.client.trust import read_certificates
from data_owner.reporting import printable
from protocol.errors import InputError


class Address(BaseModel):
    """The linkage unit's URL, whose certificates to trust there, and the way to it."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    url: str
    ca: str | None = Field(None, repr=False, description="PEM certificates to trust in place of the system's.")
    proxy: str = Field(
        SYSTEM, repr=False, exclude_if=lambda proxy: proxy == SYSTEM, description="As `checked_choice` gives it."
    )


def checked_address(url: str, ca_file: str | os.PathLike[str] | None, *, allow_http: bool) -> Address:
    """Refuse a bad or unprotected URL, before any connection is made."""
    parsed = _parse(url.strip())
    address = Address(url=str(parsed).rstrip("/"), ca=read_certificates(Path(ca_file)) if ca_file else None)
    if parsed.scheme == "http" and not (is_loopback(parsed.host) or allow_http):
        raise InputError(
            f"{printable(address.url)} is plain HTTP, so anyone on the way could read tokens and filters.",
            code="plain-http",
        )
    return address


def _parse(url: str) -> httpx.URL:
    advice = InputError(
        "The linkage unit's URL must look like https://linkage.example.org:8400, with no user name, password or query.",
        code="bad-url",
    )
    try:
        parsed = httpx.URL(url)
        host = parsed.host.encode("idna")  # as the socket will, which refuses empty and overlong labels
    except (httpx.InvalidURL, UnicodeError):
        raise advice from None
    if parsed.scheme not in ("http", "https") or not host or not 0 <= (parsed.port or 0) < 2**16:
        raise advice
    if parsed.userinfo or parsed.query or parsed.fragment:
        raise advice
    return parsed
