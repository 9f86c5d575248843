import inspect

import data_owner
from tests import ROOT

MANUAL = (ROOT / "docs/python.md").read_text()


def test_the_public_names_are_these_and_all_are_documented():
    public = {name for name, value in vars(data_owner).items() if name[0] != "_" and not inspect.ismodule(value)}
    assert public == set(data_owner.__all__)
    assert public == {
        *("invite", "join", "link", "status", "delete", "set_passphrase", "Project", "Result"),
        *("check", "draft_schema", "Findings", "Draft"),
        *("dedupe", "Duplicates"),
        *("correct", "corrections", "Corrected"),
        *("export", "Export", "receipt"),
        *("withdraw", "Withdrawal", "undo", "Undone", "Plan"),
        *("amend", "accept", "Amendment"),
        *(
            "PivotlinkError",
            "InputError",
            "RefusedError",
            "StoppedError",
            "NotYetError",
            "UnreachableError",
            "MismatchError",
            "ProjectEndedError",
        ),
    }
    assert not [name for name in public if f"`{name}" not in MANUAL]


def test_every_argument_and_attribute_is_documented():
    for name in data_owner.__all__:
        value = getattr(data_owner, name)
        if name.endswith("Error"):
            assert issubclass(value, data_owner.PivotlinkError)
        else:
            assert not [part for part in inspect.signature(value).parameters if f"`{part}`" not in MANUAL], name
