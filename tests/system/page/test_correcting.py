"""The page records, lists and takes back corrections, and first says what they will do."""

import data_owner
from tests.system.page.test_holding_back import Project


def test_a_faulty_line_is_named_and_a_correction_is_sent_and_taken_back(owner, server, relay):
    study = Project(tab := owner("registry", is_open=False), server, relay, standing=True)
    study.link_both()
    study.open()
    tab.press("Correct…")
    tab.fill({"ID in line 2": "R1", "Other ID in line 2": "nobody"})
    tab.choose("Decision in line 2", "The same person")
    tab.press("Continue")
    tab.sees("set aside: line 2")
    tab.is_usable()
    tab.fill({"Other ID in line 2": "R2"})
    tab.press("Continue")
    tab.sees("Corrections to record: 1")
    tab.press("Send the corrections")
    tab.sees("Corrections recorded: 1")
    assert data_owner.corrections(home=study.home).rows() == [("R1", "R2", "same")]

    for name in ("Correct…", "Take back…", "Continue", "Send the corrections"):
        tab.press(name)
    tab.sees("Taken back: 1")
    assert data_owner.corrections(home=study.home).is_empty()
