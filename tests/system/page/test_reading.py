"""Where a file can be read in two ways, each screen that reads it stops and offers both."""

import openpyxl
import polars as pl

import data_owner
from tests.data_owner.checks.crowds import admissions
from tests.data_owner.checks.test_contents import EXCHANGED, people_of
from tests.system.owners import TIMEOUT, in_background
from tests.system.page.test_interruptions import PEOPLE, SCHEMA

ROWS = PEOPLE.head(200).select("id", *SCHEMA["fields"], ward=pl.lit("North"))


def write_filtered(path):
    """The last fifty rows are hidden."""
    book = openpyxl.Workbook()
    for row in (ROWS.columns, *ROWS.rows()):
        book.active.append(row)
    for number in range(152, 202):
        book.active.row_dimensions[number].hidden = True
    book.save(path)


def write_with_a_stray_quote(path):
    """The other cells of its column are quoted, so the file may also be CSV with a fault."""
    wards = pl.when(pl.int_range(pl.len()) == 100).then(pl.lit('"North')).otherwise(pl.lit('"North"'))
    ROWS.with_columns(ward=wards).write_csv(path, quote_style="never")


def test_hidden_rows_and_stray_quotes_are_settled_for_a_link_and_for_an_export(owner, server):
    tab = owner("registry")
    folder, partner = tab.ui.folder, tab.ui.folder.with_name("partner")
    for name in ("filtered.xlsx", "other.xlsx"):
        write_filtered(folder / name)
    write_with_a_stray_quote(folder / "quoted.csv")
    tab.press("Start a project")
    tab.press("quoted.csv")
    tab.press("Read quotation marks as ordinary characters")
    tab.sees("Its 200 rows")

    tab.press("Choose another file")
    tab.press("filtered.xlsx")
    tab.sees("This file cannot be linked as it is.")
    tab.press("Leave the hidden rows out")
    tab.sees("Its 150 rows")
    tab.choose("Rows that a sheet hides", "Read the hidden rows too")
    tab.press("Check again")
    tab.sees("Its 200 rows")
    tab.start_project(server, "Study", "Hospital", "Person keys")
    data_owner.join(tab.download("Save the invitation").read_text(), home=partner)
    theirs = in_background(data_owner.link, file=ROWS.head(100), home=partner)
    tab.link()
    tab.sees("Download the result")
    theirs.result(TIMEOUT)
    assert "--hidden-rows read" in tab.page.locator("#command").text_content()

    def exported(name):
        tab.fill({"Recipient": "Team"})
        tab.page.get_by_role("checkbox", name="ward").check()
        tab.press("Export")
        tab.press("Back to Study")
        return pl.read_csv(folder / f"{name}-export.csv").height

    tab.press("Export")
    assert exported("filtered") == 200
    for file, remedy, rows in (
        ("other.xlsx", "Leave the hidden rows out", 150),
        ("quoted.csv", "Read quotation marks as ordinary characters", 200),
    ):
        for name in ("Export", "Choose another file", file, remedy):
            tab.press(name)
        assert exported(file.partition(".")[0]) == rows

    stranger = PEOPLE.tail(1).with_columns(id=pl.lit(ROWS["id"][0]), ward=pl.lit("North"))
    pl.concat([stranger.select(ROWS.columns), ROWS.tail(-1)]).write_csv(folder / "mixed.csv")
    for name in ("Export", "Choose another file", "mixed.csv"):
        tab.press(name)
    tab.fill({"Recipient": "Team"})
    tab.page.get_by_role("checkbox", name="ward").check()
    tab.press("Export")
    tab.tick("Leave out the rows that may be somebody else's")
    assert exported("mixed") == 199


def test_wrong_columns_are_put_right_or_kept_with_a_button(owner):
    tab = owner("registry")
    admissions(people_of("en_US")).with_columns(**EXCHANGED).write_csv(tab.ui.folder / "stays.csv")
    for name in ("Start a project", "stays.csv", "Read given name from “surname” and surname from “given_name”"):
        tab.press(name)
    tab.sees("Its 750 rows")
    tab.page.locator("[name=person_column]").select_option("id")
    tab.press("Check again")
    tab.sees("gives one person several values")
    for name in ("Keep person column as it is", "Check again", "Continue"):
        tab.press(name)
