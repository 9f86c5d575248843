"""The passphrase of a project that is yet to be made. It is kept in memory, and never sent back to the browser."""

from data_owner.project.passphrase import refuse_if_weak
from data_owner.web import forms
from data_owner.web.choices import Form
from protocol.errors import InputError


class Protection:
    """A browser empties a passphrase's boxes on every screen, so empty boxes do not mean that none is wanted.

    Once the owner has begun to type one, it `is_wanted` on every form until the page ends. Only a form that says so
    outright then makes a project without one.
    """

    def __init__(self) -> None:
        self.is_wanted = False
        self._kept: dict[str, str] = {}  # by the key of the form's address

    def has(self, key: str) -> bool:
        """Whether an earlier try at this form has left a passphrase."""
        return key in self._kept

    def take(self, key: str, form: Form, present: str | None = None) -> str | None:
        """The passphrase for the project of this form. `present` is the one that its home has already."""
        if form.get("passphrase") or form.get("again"):
            self.is_wanted = True
            self.forget(key)
            refuse_if_weak(typed := forms.new_passphrase(form))
            self._kept[key] = typed
        elif "unprotected" in form:
            self.forget(key)
        # Without its script, the page is not told of what was typed before a reload.
        elif (self.is_wanted or "no_script" in form) and not (self.has(key) or present):
            self.is_wanted = True
            raise InputError(
                "Type the project's passphrase in both boxes, or tick “Do without a passphrase”.",
                code="passphrase-wanted",
            )
        return self._kept.get(key, present)

    def forget(self, key: str) -> None:
        self._kept.pop(key, None)
