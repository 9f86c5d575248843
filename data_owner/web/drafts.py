"""What has been typed into each form, until the form has done its work. It is kept in memory alone.

A form is known by its screen's address. Every form that is posted comes here, and the page's script sends one as it is
typed. So no error, reload or other screen empties it.
"""

import time
from threading import Lock

from data_owner.web.choices import Form

_NEVER_KEPT = ("passphrase", "again")  # see protection.py


class Drafts:
    """Each is kept with its time, since what the script sends may arrive after the form itself."""

    def __init__(self) -> None:
        self._forms: dict[str, tuple[float, Form]] = {}
        self._lock = Lock()

    def of(self, path: str) -> Form:
        """Empty if nothing has been typed."""
        return self._forms.get(path, (0, Form()))[1]

    def keep(self, path: str, form: Form, typed_at: float | None = None) -> None:
        """`typed_at` is by the browser's clock, which is this computer's."""
        typed_at = min(typed_at or time.time(), time.time())
        kept = Form([(name, value) for name, value in form.multi_items() if name not in _NEVER_KEPT])
        with self._lock:
            if typed_at >= self._forms.get(path, (0, kept))[0]:
                self._forms[path] = typed_at, kept

    def forget(self, path: str) -> None:
        """Empty the form at this address, and those below it."""
        for other in {path, *(other for other in list(self._forms) if other.startswith(f"{path}/"))}:
            self.keep(other, Form())
