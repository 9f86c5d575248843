"""The choice of encoding changes only when the owner changes it, and is shown before the terms are fixed."""

import pytest
from playwright.sync_api import expect

import data_owner
from tests.system.page.test_interruptions import PEOPLE, SCHEMA

FIELDS = "[fields]\n" + "".join(f'{name} = "{kind}"\n' for name, kind in SCHEMA["fields"].items())
SCHEMAS = {
    "plain.toml": FIELDS,
    "broken.toml": "[fields",
    "folded.toml": f"encoding.fold = true\n{FIELDS}",
    "paper.toml": f'encoding.profile = "paper"\n{FIELDS}',
    "keys.toml": f'encoding.profile = "match-keys"\n{FIELDS}',
}
WARNING = "it could work out who most of them are. Go on only if"
TAGS = "could name hardly more people than by guessing"


@pytest.fixture
def begin(owner):
    """Gives a tab on the fields of a small file."""

    def begin(**settings):
        tab = owner("registry", **settings)
        for name in ("few.csv", "other.csv"):
            PEOPLE.head(60).write_csv(tab.ui.folder / name)
        for name, text in SCHEMAS.items():
            (tab.ui.folder / name).write_text(text)
        tab.press("Start a project")
        choose(tab, "few.csv")
        return tab

    return begin


def radio(tab, title):
    return tab.page.get_by_role("radio", name=title).first


def choose(tab, name):
    """Press something that leads to the fields, and wait for the check."""
    tab.press(name)
    while not tab.page.locator("#verdict").count():
        tab.page.goto(tab.page.url, wait_until="domcontentloaded")


def is_chosen(tab, title):
    expect(radio(tab, title)).to_be_checked()


def started(tab, server, seen):
    """The terms of the project, which showed these words before they were fixed."""
    tab.press("Continue")
    tab.sees(seen)
    tab.press("Back to the fields")
    passphrase = "lantern otter gravel plum"  # without its script, the page insists on an answer to that
    tab.start_project(server, "Study", "Hospital", passphrase=passphrase)
    return data_owner.status(home=tab.ui.home("Study"), passphrase=passphrase)


@pytest.mark.parametrize("has_script", [True, False], ids=["script", "no script"])
def test_filters_stay_chosen_through_errors_other_files_and_back(begin, server, has_script):
    tab = begin(has_script=has_script)
    is_chosen(tab, "Stronger privacy")
    radio(tab, "Bloom filters").check()
    tab.press("Use a schema file")
    tab.press("broken.toml")
    tab.sees("not valid TOML")
    tab.press("Back to the fields")
    is_chosen(tab, "Bloom filters")

    tab.unfold("If it was read wrongly")
    for encoding, verdict in (("utf-9", "cannot be linked as it is"), ("utf-8", "Its 60 rows")):
        tab.fill({"Text encoding": encoding})
        choose(tab, "Check again")
        tab.sees(verdict)
        is_chosen(tab, "Bloom filters")

    tab.press("Choose another file")
    choose(tab, "other.csv")
    is_chosen(tab, "Bloom filters")
    tab.press("Use a schema file")
    choose(tab, "plain.toml")
    is_chosen(tab, "Bloom filters")
    assert started(tab, server, WARNING).terms.encoding == "filters"

    tab.open()
    tab.press("Start a project")
    choose(tab, "few.csv")
    is_chosen(tab, "Stronger privacy")


def test_a_choice_that_was_never_sent_outlasts_the_browsers_back(begin):
    tab = begin()
    with tab.page.expect_response("**/privacy"):
        radio(tab, "Bloom filters").check()
    tab.page.go_back()
    choose(tab, "other.csv")
    is_chosen(tab, "Bloom filters")


def test_a_schema_file_never_overrules_the_owner(begin, server):
    tab = begin()
    tab.press("Use a schema file")
    tab.press("folded.toml")
    tab.sees("only for Bloom filters: fold. Take that out of the schema file. Or, if you would trust")
    choose(tab, "paper.toml")  # the owner has not chosen yet
    is_chosen(tab, "Bloom filters")

    radio(tab, "Stronger privacy").check()
    choose(tab, "Continue")
    tab.sees("The schema names the profile paper, but match-keys was chosen.")
    is_chosen(tab, "Stronger privacy")
    tab.press("Use a schema file")
    tab.press("paper.toml")
    tab.sees("The schema names the profile paper")
    choose(tab, "keys.toml")
    assert started(tab, server, TAGS).terms.encoding == "match-keys"


def test_terms_are_not_fixed_under_another_encoding_than_their_screen_showed(begin, server):
    tab = begin()
    fields = tab.page.url
    tab.press("Continue")
    tab.sees(TAGS)
    first, tab.page = tab.page, tab.window.context.new_page()
    tab.page.goto(fields)
    radio(tab, "Bloom filters").check()
    choose(tab, "Check again")

    tab.page = first
    own = {"Project name": "Study", "Your organisation": "Registry", "Partners": "Hospital"}
    tab.fill(own | {"Address": server.url, "Access code": server.api_key})
    tab.press("Start the project")
    tab.sees("The encoding was changed after that screen was shown.")
    tab.sees(WARNING)
    assert not tab.ui.home("Study").exists()


def test_a_partner_reads_what_the_unit_can_do_before_accepting(owner, server, tmp_path):
    tab = owner("hospital")
    for profile, seen in ((None, TAGS), ("filters", WARNING)):
        home = tmp_path / str(profile)
        tab.paste_invitation(
            data_owner.invite(server.url, home=home, api_key=server.api_key, schema=SCHEMA, profile=profile)
        )
        tab.sees(seen)
        assert data_owner.status(home=home).state == "invited"
