import pytest

from linkage_unit.service import api_keys
from protocol.errors import InputError


def test_key_names_are_checked(store):
    api_keys.add_key(store, "registry")
    for name in ("registry", "preset", "", "two words", "\x1b[2J"):
        with pytest.raises(InputError):
            api_keys.add_key(store, name)
    for name in ("unknown", "preset"):
        with pytest.raises(InputError):
            api_keys.revoke_key(store, name)
