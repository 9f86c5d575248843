"""Somebody new finds a way in, loses nothing that they typed, and can use what they get."""

import polars as pl
from playwright.sync_api import expect

import data_owner
from tests.system.page.test_holding_back import FIRST, Project
from tests.system.page.test_interruptions import PEOPLE, SCHEMA


def holds(tab, values):
    for label, value in values.items():
        expect(tab.page.get_by_label(label, exact=True)).to_have_value(value)


def test_the_example_leads_to_a_result_and_leaves_nothing(owner):
    tab = owner("registry")
    tab.is_usable()
    for name in ("Try an example", "Open the invented file"):
        tab.press(name)
    tab.sees("Fields to link on")
    tab.sees("This is practice.")
    tab.press("Continue")
    tab.link()
    assert "Practice" in tab.download("Download the report").read_text("utf-8")
    tab.is_usable()
    result, joined = (pl.read_csv(tab.download(f"Download {what}")) for what in ("the result", "your file"))
    assert joined.height > result.height > 900
    assert set(joined.drop_nulls("pivotlink_ref").select("id", "pivotlink_ref", "pivotlink_partner_ref").rows()) == set(
        result.rows()
    )
    tab.press("End the practice")
    tab.sees("You have no projects yet")
    assert not list(tab.ui.temporary.glob("pivotlink-*"))


def test_what_is_typed_outlasts_errors_other_screens_and_a_changed_file(owner, server):
    tab = owner("registry")
    file, dates = tab.ui.folder / "few.csv", pl.when(pl.int_range(90) < 8).then(pl.lit("soon")).otherwise("birth_date")
    PEOPLE.head(90).with_columns(birth_date=dates).select(list(SCHEMA["fields"])).write_csv(file)
    (unit := tab.ui.folder / "unit").mkdir()
    (unit / "pivotlink.json").write_bytes((server.data_dir / "pivotlink.json").read_bytes())
    tab.open()
    tab.sees("You have no projects yet")
    tab.press("Start a project")
    tab.fill(path := {"Or paste the path of a file or a folder": "fiw.csv"})
    tab.press("Open")
    holds(tab, path)
    tab.is_usable()
    tab.press("few.csv")
    tab.press("Number the rows")
    faults = pl.read_csv(tab.download("Download the list of rows to correct"))
    assert faults.filter(column="birth_date")["row"].to_list() == list(range(2, 10))
    tab.is_usable()

    with tab.page.expect_response("**/drafts/**"):
        tab.choose("Postcode", "None: leave this field out")
    file = file.rename(file.with_name("moved.csv"))
    tab.page.reload()
    tab.press("Choose another file")
    tab.press("moved.csv")
    tab.unfold("If it was read wrongly")
    tab.fill({"Sheet of a workbook": "Sheet1"})
    tab.press("Check again")
    tab.fill({"Sheet of a workbook": ""})
    tab.press("Check again")
    holds(tab, {"Postcode": " "})
    tab.choose("Postcode", "postcode")
    tab.press("Continue")

    form = {
        "Project name": "St Mary’s – Acme Ltd.",
        "Your organisation": "Registry",
        "Partners": "Hospital",
        "Address": server.url,
    }
    tab.fill(form)
    with tab.page.expect_response(lambda reply: server.api_key in (reply.request.post_data or "")):
        tab.fill({"Access code": server.api_key})
    tab.is_usable()
    tab.press("Back to the fields")
    tab.page.go_back()
    holds(tab, form)
    file.write_bytes(file.read_bytes() + b"\n")
    tab.press("Start the project")
    tab.sees("moved.csv has changed")
    tab.press("Continue")
    tab.tick("A standing study")
    tab.press("Start the project")
    tab.sees("your rows are only numbered")
    tab.tick("Matched pairs")
    tab.press("Start the project")
    invitation = tab.download("Save the invitation").read_text()
    assert "postcode" in data_owner.status(home=tab.ui.home("St Mary’s – Acme Ltd")).schema.fields

    tab.type_passphrase("correct horse battery")
    tab.press("Set the passphrase")
    tab.sees("The project is encrypted")
    tab.paste_invitation(invitation[:-9])
    holds(tab, {"Or paste it here": invitation[:-9]})
    tab.paste_invitation(invitation)
    tab.sees("your own")


def test_an_export_offers_every_linked_file_and_reads_another_as_it_is_told(owner, server, relay):
    study = Project(tab := owner("registry", is_open=False), server, relay, standing=True)
    study.link_both()
    study.open()
    PEOPLE[200:250].write_csv(tab.ui.folder / "second.csv")
    for file in ("second.csv", "later.csv"):
        for name in ("Top up", file, "Continue", "Send the top-up", "Show what would change", "Encode and send"):
            tab.press(name)
        tab.sees("Download the report")
    czech = FIRST.select(number="id", ward=pl.lit("Třebíč"))
    (tab.ui.folder / "wards.csv").write_bytes(czech.write_csv().encode("cp1250"))
    for name in ("Export", "Use second.csv"):
        tab.press(name)
    tab.is_usable()
    for name in ("Choose another file", "wards.csv"):
        tab.press(name)
    tab.unfold("If it was read wrongly")
    tab.fill({"Text encoding": "czech", "Recipient": "Team"})
    tab.choose("ID column", "number")
    tab.page.get_by_role("checkbox", name="ward").check()
    tab.press("Export")
    tab.fill({"Text encoding": "windows-1250"})
    tab.press("Read it again")
    tab.press("Export")
    assert pl.read_csv(tab.download("Download a copy"))["ward"].to_list() == ["Třebíč"] * FIRST.height
