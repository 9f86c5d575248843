"""Where the linkage unit is, and how far the way there is trusted."""

import ipaddress
import os
import ssl
from pathlib import Path

import httpx
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import BaseModel, ConfigDict, Field

from data_owner.reporting import printable
from protocol.errors import InputError


class Address(BaseModel):
    """The linkage unit's URL, and whose certificates to trust there."""

    model_config = ConfigDict(frozen=True)

    url: str
    ca: str | None = Field(None, repr=False, description="PEM certificates to trust in place of the public ones.")

    @property
    def is_loopback(self) -> bool:
        """Judged by the name alone: a look-up could answer differently the next time."""
        host = httpx.URL(self.url).host
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def tls_context(self) -> ssl.SSLContext:
        """Verifies the server against `ca`, or else against the public authorities."""
        return ssl.create_default_context(cadata=self.ca) if self.ca else httpx.create_ssl_context()


def checked_address(url: str, ca_file: str | os.PathLike[str] | None, *, allow_http: bool) -> Address:
    """Refuse a bad or unprotected URL, before any connection is made."""
    parsed = _parse(url.strip())
    address = Address(url=str(parsed).rstrip("/"), ca=_read_certificates(Path(ca_file)) if ca_file else None)
    if parsed.scheme == "http" and not (address.is_loopback or allow_http):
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


def _read_certificates(path: Path) -> str:
    """Only the certificates are kept, should the file hold a private key as well."""
    try:
        certificates = x509.load_pem_x509_certificates(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read the CA file {path}: {error.strerror}.", code="unreadable-file", path=path
        ) from None
    except ValueError:
        raise InputError(
            f"{path} holds no PEM certificate. Ask the linkage unit's operator for its CA file.",
            code="not-pem",
            path=path,
        ) from None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
