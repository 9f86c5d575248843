"""An amendment is proposed, accepted and put into effect in the page, and a new home takes a lost one's place."""

import polars as pl

import data_owner
from data_owner.api import viewing
from data_owner.project.home import Home
from tests.servers import wait_for
from tests.system.page.test_holding_back import FIRST, Project
from tests.system.page.test_interruptions import PEOPLE


def test_a_lost_home_is_reinvited_and_keeps_its_keys_but_for_those_withdrawn_again(owner, server, relay):
    inviter, joiner = owner("registry", is_open=False), owner("hospital")
    study = Project(inviter, server, relay, standing=True)
    study.link_both()
    keys = dict(data_owner.link(None, home=study.partner).rows.select("id", "person").rows())
    study.open()
    inviter.press("Amend the study")
    inviter.tick("needs a new invitation")
    inviter.fill({"Files that each owner may send": "2"})
    inviter.press("Continue")
    inviter.sees("can only be raised, and is")
    inviter.is_usable()
    inviter.fill({"Files that each owner may send": "200"})
    inviter.press("Continue")
    inviter.sees("Locked out at once")
    inviter.press("Propose it")

    joiner.open_invitation(inviter.download("Save the invitation for joiner"))
    joiner.is_usable()
    joiner.press("Accept and join")
    joiner.sees("Waiting to be let in")
    inviter.sees("I have asked")
    viewing.hold_back(home := Home(study.home))  # which the open page settles by itself, but lets nobody in by that
    wait_for(lambda: not viewing.overview(home).is_held_back)
    with home.locked(wait=60):  # so the page has done all that it would
        assert viewing.overview(home).invitations
    inviter.tick("I have asked")
    assert not data_owner.status(home=joiner.ui.home("Linkage with inviter")).fingerprint
    inviter.is_usable()
    inviter.press("Let them in")

    joiner.press("Give a withdrawal list")
    joiner.fill({"IDs or patient numbers, one on each line": f"id\n{FIRST['id'][0]}"})
    joiner.press("Continue")
    joiner.sees("Withdraw 1 person?")
    joiner.is_usable()
    joiner.press("Withdraw these people")
    joiner.sees("it cannot check the list")
    PEOPLE.head(100).write_csv(joiner.ui.folder / "all.csv")
    for name in ("Choose your file", "all.csv", "Continue"):
        joiner.press(name)
    joiner.tick("We have compared the fingerprint")
    joiner.press("Show what would change")
    joiner.sees("What it would change")
    joiner.is_usable()
    joiner.press("Encode and send")
    del keys[FIRST["id"][0]]
    assert dict(pl.read_csv(joiner.download("Download the result")).select("id", "person").rows()) == keys

    data_owner.amend(home=study.home, keep_days=3000)
    joiner.sees("erased 3,000 days after its creation")
    joiner.press("Accept the amendment")
    inviter.sees("For up to 3,000 days")
