"""The parts that several forms have."""

from pathlib import Path
from typing import Any

from data_owner.project.network import SYSTEM
from data_owner.web.choices import Form
from data_owner.web.folders import typed_path
from protocol.errors import InputError


def lines(form: Form, name: str) -> list[str]:
    """The lines of a text box, without the blank ones."""
    return [line for line in form.get(name, "").splitlines() if line.strip()]


def number(form: Form, name: str) -> int | None:
    """A whole number, or None if the box is empty."""
    try:
        return int(text) if (text := form.get(name, "").strip()) else None
    except ValueError:
        raise InputError("Give the days and the number of files as whole numbers.", code="bad-number") from None


def refuse_if_stale(form: Form, *sha256s: str) -> None:
    """An answer counts only for the file that its screen showed, and another tab may have chosen another."""
    if form.get("file") not in sha256s:
        raise InputError("Another file has been chosen since that screen was shown, so nothing was done.", code="stale")


def new_passphrase(form: Form) -> str:
    """A passphrase that was typed twice."""
    if form.get("passphrase", "") != form.get("again", ""):
        raise InputError("The two passphrases differ. Type them again.", code="passphrases-differ")
    return form.get("passphrase", "")


def proxy(form: Form) -> dict[str, Any]:
    """The way to the linkage unit, as keyword arguments of the API."""
    if form.get("route") == "direct":
        return {"no_proxy": True}
    return {"proxy": form.get("proxy", "") if form.get("route") == "proxy" else SYSTEM}


def network(form: Form) -> dict[str, Any]:
    """The same, with whom to trust on that way."""
    authority = form.get("ca_file", "").strip()
    return {
        **proxy(form),
        "ca_file": typed_path(authority, Path.cwd()) if authority else None,
        "allow_http": "allow_http" in form,
    }
