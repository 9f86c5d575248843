"""The way to the linkage unit: its address, any proxy, and the certificates that are trusted.

No message here holds a proxy's URL as it was given, since that may have a password.
"""

import ipaddress
import os
import re
import ssl
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import certifi
import httpx
import truststore
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from pydantic import BaseModel, ConfigDict, Field

from data_owner.messages.errors import UnreachableError, printable
from protocol.errors import InputError

# What an owner may choose besides a proxy's URL: no proxy, or whichever the environment or the system names.
DIRECT, SYSTEM = "direct", "system"

# OpenSSL's codes for what X509_V_FLAG_X509_STRICT adds, such as 92: "CA cert does not include key usage extension".
_STRICT_CHECKS = range(80, 95)
# Not yet valid, expired, and for another name or address: OpenSSL's codes, then Windows's, then macOS's.
_WRONG_TIME_OR_NAME = {9, 10, 62, 64, 0x800B0101, 0x800B010F, -67818, -67819, -67602}


class Address(BaseModel):
    """The linkage unit's URL, whose certificates to trust there, and the way to it."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    url: str
    ca: str | None = Field(None, repr=False, description="PEM certificates to trust in place of the system's.")
    proxy: str = Field(SYSTEM, repr=False, description="As `checked_choice` gives it.")


def checked_address(url: str, ca_file: str | os.PathLike[str] | None, *, allow_http: bool) -> Address:
    """Refuse a bad or unprotected URL, before any connection is made."""
    parsed = _parse_url(url.strip())
    address = Address(url=str(parsed).rstrip("/"), ca=read_certificates(Path(ca_file)) if ca_file else None)
    if parsed.scheme == "http" and not (is_loopback(parsed.host) or allow_http):
        raise InputError(
            f"{printable(address.url)} is plain HTTP, so anyone on the way could read tokens and filters.",
            code="plain-http",
        )
    return address


@dataclass(frozen=True)
class Proxy:
    """`url` has no user name or password, and `origin` says where the proxy was named."""

    url: httpx.URL
    origin: str
    credentials: tuple[str, str] | None = field(repr=False)

    def __str__(self) -> str:
        return f"the proxy {self.url} ({self.origin})"


def checked_choice(proxy: str | None, no_proxy: bool) -> str | None:
    """The owner's two options as one choice: a proxy's URL, DIRECT or SYSTEM. None if it gave neither."""
    if proxy is None:
        return DIRECT if no_proxy else None
    if no_proxy:
        raise InputError("A connection cannot both have a proxy and have none.", code="proxy-and-none")
    if (proxy := proxy.strip()) != SYSTEM:
        _parse_proxy(proxy, "that you gave")
    return proxy


def proxy_for(url: str, choice: str) -> Proxy | None:
    """The proxy to reach this URL through, if any. What is meant for loopback must not leave the machine."""
    target = httpx.URL(url)
    if choice == DIRECT:
        return None
    if choice != SYSTEM:
        named = _parse_proxy(choice, "that you gave")
        return None if is_loopback(target.host) and not is_loopback(named.url.host) else named
    if is_loopback(target.host):
        return None

    settings = urllib.request.getproxies()  # the environment's, or else those of Windows or macOS
    kind = next(filter(settings.get, (target.scheme, "all")), None)
    if not kind or urllib.request.proxy_bypass(target.netloc.decode()):
        return None
    is_variable = kind in urllib.request.getproxies_environment()
    return _parse_proxy(settings[kind], f"in {kind.upper()}_PROXY" if is_variable else "in the system's settings")


def is_loopback(host: str) -> bool:
    """Judged by the name alone: a look-up could answer differently the next time."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_proxy(text: str, origin: str) -> Proxy:
    text = text.strip().strip("\"'")  # `set HTTPS_PROXY="..."` in cmd.exe keeps the quotes
    scheme, _, rest = (text if "://" in text else f"http://{text}").partition("://")
    login, _, place = rest.rpartition("@")  # taken out first, since people type a password's /, # and ? as they are
    user, _, password = login.partition(":")
    with suppress(ValueError, httpx.InvalidURL):
        proxy = httpx.Proxy(f"{'socks5' if scheme == 'socks' else scheme}://{place}").url
        if proxy.host.encode("idna") and proxy.raw_path == b"/" and (proxy.port or 0) < 2**16:
            return Proxy(proxy.copy_with(raw_path=b""), origin, (unquote(user), unquote(password)) if login else None)
    raise InputError(
        f"The proxy {origin} must look like http://proxy.example.org:8080 or socks5://USER:PASSWORD@HOST:1080. "
        "A PAC script and SOCKS 4 cannot be used.",
        code="bad-proxy",
    )


def tls_context(ca: str | None = None) -> ssl.SSLContext:
    """Verifies a server against the PEM certificates `ca`, or else against the system's and the public authorities."""
    if ca:
        context = ssl.create_default_context(cadata=ca)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as from Python 3.13: `ca` need not be a root
        return context
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        try:
            return httpx.create_ssl_context()
        except OSError:
            raise InputError(
                "The variable SSL_CERT_FILE does not name a file of PEM certificates. Correct it, or unset it.",
                code="bad-ssl-cert-file",
            ) from None
    system = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    system.load_verify_locations(certifi.where())  # a small container has no store of its own
    return system


def read_certificates(path: Path) -> str:
    """The certificates in a PEM, DER or PKCS #7 file, as PEM. A private key that the file also holds is left out."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the CA file {path}: {error.strerror}.", code="unreadable-file", path=path
        ) from None
    text = re.sub(rb"[^\n -~]", b"", content)  # PEM is ASCII, so this also reads one that was saved as UTF-16
    loaders: tuple[Callable[[], list[x509.Certificate]], ...] = (
        lambda: x509.load_pem_x509_certificates(text),
        lambda: [x509.load_der_x509_certificate(content)],
        lambda: pkcs7.load_pem_pkcs7_certificates(text),
        lambda: pkcs7.load_der_pkcs7_certificates(content),
    )
    for load in loaders:
        with suppress(ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            if certificates := load():
                return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
    raise InputError(
        f"{path} holds no PEM certificate, and no DER one. Ask the linkage unit's operator for its CA file.",
        code="not-pem",
        path=path,
    )


def distrust(server: str, error: ssl.SSLCertVerificationError) -> UnreachableError:
    """The refusal of a server's certificate, with the code of the remedy that fits."""
    # The checks of Windows and macOS do not always give what OpenSSL's does.
    reason, number = getattr(error, "verify_message", str(error)), getattr(error, "verify_code", None)
    cause = f"The certificate of {server} is not trusted ({printable(reason).rstrip('.')})."
    if number in _STRICT_CHECKS:
        return UnreachableError(
            f"{cause} From 3.13 on, Python holds certificates to RFC 5280, which a home-made authority often breaks. "
            "Ask the linkage unit's operator to issue them again as docs/operations.md shows, or use Python 3.12.",
            code="nonconforming-certificate",
        )
    if number in _WRONG_TIME_OR_NAME:
        return UnreachableError(cause, code="invalid-certificate")
    return UnreachableError(cause, code="untrusted-certificate")


def _parse_url(url: str) -> httpx.URL:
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
