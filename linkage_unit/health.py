"""The image's health check, `python -m linkage_unit.health PORT`. It loads nothing but the standard library.

It cannot see the server's flags, so it asks in plain HTTP and then in TLS. The certificate is not checked: that names
the server's public host, and the question goes only to loopback and holds no secret.
"""

import ssl
import sys
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection

_SECONDS = 5


def is_alive(port: int) -> bool:
    """Whether a linkage unit answers on this port of this machine."""
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    for connection in (
        HTTPConnection("127.0.0.1", port, timeout=_SECONDS),
        HTTPSConnection("127.0.0.1", port, timeout=_SECONDS, context=unchecked),
    ):
        with suppress(OSError, HTTPException), closing(connection):
            connection.request("GET", "/healthz")
            return connection.getresponse().status == HTTPStatus.OK
    return False


if __name__ == "__main__":
    sys.exit(0 if is_alive(int(sys.argv[1])) else f"No linkage unit answers on port {sys.argv[1]}.")
