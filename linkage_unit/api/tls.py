"""The server's side of TLS, from a certificate chain and a key that may be encrypted."""

import ssl
from collections.abc import Callable
from pathlib import Path

from protocol.errors import InputError


def server_context(certificate: Path, key: Path | None, ask_passphrase: Callable[[], str | None]) -> ssl.SSLContext:
    """Without a `key`, it is in the certificate's file. `ask_passphrase` is called only if it is encrypted."""
    is_encrypted = False

    def passphrase() -> str:
        nonlocal is_encrypted
        is_encrypted = True
        if not (given := ask_passphrase()):
            raise InputError("The TLS key is encrypted, and no passphrase was given.", code="no-tls-passphrase")
        return given

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, passphrase)
    except (OSError, ValueError) as error:
        if is_encrypted and getattr(error, "reason", None) != "KEY_VALUES_MISMATCH":
            raise InputError("That is not the passphrase of the TLS key.", code="wrong-tls-passphrase") from None
        raise InputError(
            "The TLS certificate or its key cannot be used.",
            code="unusable-tls-files",
            certificate=certificate,
            key=key,
        ) from None
    return context
