"""The proxy on the way to the linkage unit: the one that the owner named, or the environment's, or the system's.

No message here holds a proxy's URL as it was given, since that may have a password.
"""

import ipaddress
import re
import urllib.request
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import unquote

import httpx

from protocol.errors import InputError

# What an owner may choose besides a proxy's URL: no proxy, or whichever the environment or the system names.
DIRECT, SYSTEM = "direct", "system"

_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5"}
_SOCKS_CREDENTIAL_BYTES = 255  # RFC 1929 gives each length one byte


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
        _parse(proxy, "that you gave")
    return proxy


def proxy_for(url: str, choice: str) -> Proxy | None:
    """The proxy to reach this URL through, if any. What is meant for loopback must not leave the machine."""
    target = httpx.URL(url)
    if choice == DIRECT:
        return None
    if choice != SYSTEM:
        named = _parse(choice, "that you gave")
        return None if is_loopback(target.host) and not is_loopback(named.url.host) else named
    if is_loopback(target.host):
        return None

    variables = urllib.request.getproxies_environment()
    settings = variables or urllib.request.getproxies()  # of Windows or macOS
    if not (kind := next(filter(settings.get, (target.scheme, "all")), None)):
        return None
    if not variables:
        return None if urllib.request.proxy_bypass(target.host) else _parse(settings[kind], "in the system's settings")
    if any(_covers(entry, target) for entry in re.findall(r"[^,;\s\"']+", variables.get("no", "").lower())):
        return None
    return _parse(variables[kind], f"in {kind.upper()}_PROXY")


def is_loopback(host: str) -> bool:
    """Judged by the name alone: a look-up could answer differently the next time."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _covers(entry: str, target: httpx.URL) -> bool:
    """Whether one entry of NO_PROXY names this host. httpx fails on some entries, and takes no range of addresses."""
    scheme, _, entry = entry.rstrip("/").rpartition("://")
    if scheme not in ("", "all", target.scheme):
        return False
    if with_port := re.fullmatch(r"(\[.+]|[^:]+):([0-9]{1,5})", entry):
        if int(with_port[2]) != (target.port or (443 if target.scheme == "https" else 80)):
            return False
        entry = with_port[1]
    entry = entry.replace("[", "").replace("]", "")
    try:
        return ipaddress.ip_address(target.host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        name = entry.removeprefix("*.").strip(".")
        return fnmatchcase(target.host, name) or target.host.endswith(f".{name}")


def _parse(text: str, origin: str) -> Proxy:
    """The password is cut off first, so it may hold `#`, `/` or `@` as it stands."""
    parts = re.fullmatch(r"(?:(\w+)://)?(?:(.*)@)?([^@]*)", text.strip().strip("\"'"), re.DOTALL)
    assert parts
    scheme, credentials, place = (parts[1] or "http").lower(), parts[2], parts[3]
    if scheme.startswith("socks4"):
        raise InputError(f"The proxy {origin} speaks SOCKS 4, and only HTTP and SOCKS 5 will do.", code="bad-proxy")
    malformed = InputError(
        f"The proxy {origin} must look like http://proxy.example.org:8080 or socks5://USER:PASSWORD@HOST:1080. "
        "A PAC script cannot be used.",
        code="bad-proxy",
    )
    user, _, password = (credentials or "").partition(":")
    user, password = unquote(user), unquote(password)
    try:
        url = httpx.URL(f"{_SCHEMES[scheme]}://{place.rstrip('/')}")
        host = url.host.encode("idna")  # as the socket will, which refuses empty and overlong labels
        longest = max(len(user.encode()), len(password.encode()))
    except (KeyError, httpx.InvalidURL, UnicodeError):
        raise malformed from None
    if not host or url.raw_path != b"/" or url.fragment or not 0 <= (url.port or 0) < 2**16:
        raise malformed
    if url.scheme == "socks5" and longest > _SOCKS_CREDENTIAL_BYTES:
        raise malformed
    return Proxy(url, origin, (user, password) if credentials else None)
