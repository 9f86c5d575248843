import pytest

from linkage_unit.service import access
from protocol.errors import InputError


def test_key_names_are_checked(store):
    access.add_key(store, "registry")
    for name in ("registry", "preset", "", "two words", "\x1b[2J"):
        with pytest.raises(InputError):
            access.add_key(store, name)
    for name in ("unknown", "preset"):
        with pytest.raises(InputError):
            access.revoke_key(store, name)
