"""Whose certificates an owner trusts, and why one was turned down."""

import os
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import certifi
import httpx
import truststore
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from data_owner.errors import UnreachableError
from data_owner.reporting import printable
from protocol.errors import InputError

# OpenSSL's codes for what X509_V_FLAG_X509_STRICT adds, such as 92: "CA cert does not include key usage extension".
_STRICT_CHECKS = range(80, 95)
# Not yet valid, expired, and for another name or address: OpenSSL's codes, then Windows's, then macOS's.
_WRONG_TIME_OR_NAME = {9, 10, 62, 64, 0x800B0101, 0x800B010F, -67818, -67819, -67602}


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
            "Ask the linkage unit's operator to issue them again as docs/networks.md shows, or use Python 3.12.",
            code="nonconforming-certificate",
        )
    if number in _WRONG_TIME_OR_NAME:
        return UnreachableError(
            f"{cause} Check the URL and this machine's clock, and then tell the linkage unit's operator.",
            code="invalid-certificate",
        )
    return UnreachableError(cause, code="untrusted-certificate")
