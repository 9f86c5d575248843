"""Two owners do all their work in the page, in a real browser."""

import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import polars as pl
import pytest

import data_owner
from linkage_bench.people.region import read_keys
from tests.data_owner.checks.crowds import crowd, run
from tests.servers import Server, wait_for

HOSPITAL = {
    "id_column": "AdmissionNo",
    "person_column": "MRN",
    "columns": {"given_name": "PatientName", "surname": "PatientName", "birth_date": "DOB"},
    "recode": ["sex:1=M", "sex:2=F"],
}


def table(path, **how):
    return pl.read_csv(path, infer_schema=False, **how)


def check_own_file(registry):
    registry.press("Start a project")
    registry.press("registry.csv")
    registry.sees("This file is ready to link.")


def test_raw_exports_become_links_through_a_wrong_column_an_absent_server_and_a_restart(
    owner, server, relay, exports, tmp_path
):
    registry, hospital = owner("registry"), owner("hospital")
    registry.sees("You have no projects yet")
    check_own_file(registry)
    assert registry.page.get_by_label("Person column").input_value() == "patient_no"
    relay.behaviour = lambda _: None
    registry.start_project(SimpleNamespace(url=relay.url, api_key=server.api_key), "Admissions", "Hospital")
    registry.sees("Cannot reach the linkage unit")
    assert not registry.ui.home("Admissions").exists()
    relay.behave()
    registry.press("Start the project")

    hospital.open_invitation(registry.download("Save the invitation"))
    hospital.sees("You are invited to link with Registry")
    assert data_owner.status(home=registry.ui.home("Admissions")).state == "invited"
    hospital.press("Accept and join")
    hospital.press("Choose your file")
    hospital.press("hospital.csv")
    hospital.sees("This file cannot be linked as it is.")
    assert not hospital.control("Continue").count()
    hospital.choose("Birth date", "AdmissionDate")
    hospital.press("Read 1 as M and 2 as F")
    hospital.sees("so they are not births")
    hospital.press("Read birth date from “DOB”")
    hospital.sees("This file is ready to link.")
    hospital.press("Continue")

    (fingerprint,) = {tab.page.locator("#fingerprint").inner_text() for tab in (registry, hospital)}
    assert fingerprint == data_owner.status(home=registry.ui.home("Admissions")).fingerprint
    hospital.link()
    hospital.sees("Waiting for the other owner")
    hospital.page.reload()
    hospital.sees("Waiting for the other owner")
    relay.behaviour = lambda _: None
    hospital.sees("The linkage unit cannot be reached")
    hospital.ui.kill()
    hospital.sees("Pivotlink is no longer running")
    hospital.ui.start()
    relay.behave()
    registry.link()
    registry.sees("Nearly all of these links are probably right.")
    hospital.open()
    hospital.sees("Linked")
    hospital.press("Linkage with Registry")
    results = [tab.download("Download the result") for tab in (registry, hospital)]
    assert not hospital.control("Get the current person keys").count()

    hospital.unfold("Add link rates")
    hospital.tick("Ward")
    hospital.press("Make the report again")
    report = hospital.download("Download the report").read_text("utf-8")
    assert all(words in report for words in ("Oncology", "Decade of birth", "Simulation"))
    assert fingerprint in hospital.download("Download the receipt").read_text()

    home = hospital.ui.home("Linkage with Registry")
    data_owner.link(None, out=tmp_path / "by-command.csv", home=home)
    assert (tmp_path / "by-command.csv").read_bytes() == results[1].read_bytes()
    left_behind = [path for path in (*home.parent.rglob("*"), *hospital.ui.temporary.rglob("*")) if path.is_file()]
    name = table(exports / "hospital.csv", separator=";")["PatientName"][0].encode()
    assert {path.parent for path in left_behind} == {home}
    assert not [path for path in (*left_behind, hospital.ui.log) if name in path.read_bytes()]

    hospital.press("Delete the project")
    hospital.sees("What will be lost")
    hospital.is_usable()
    hospital.tick("I understand")
    hospital.press("Delete the project")
    hospital.page.reload()
    assert "This owner deleted the project" in hospital.download("Download it").read_text()
    assert not home.exists()

    truth = read_keys(exports / "truth.csv")
    pairs = table(results[0]).join(table(results[1]), left_on="ref", right_on="partner_ref").select("id", "id_right")
    linked = {(truth[ours], truth[theirs]) for ours, theirs in pairs.rows()}
    shared = {person for id_, person in truth.items() if id_[0] == "T"} & {p for i, p in truth.items() if i[0] == "A"}
    right = sum(one == other for one, other in linked)
    assert right >= 0.95 * len(shared)
    assert right >= 0.95 * len(linked)


def test_a_standing_study_is_topped_up_undone_withdrawn_from_exported_and_left(owner, server, exports, tmp_path):
    registry, partner = owner("registry"), tmp_path / "partner"
    rows, folder = table(exports / "registry.csv"), registry.ui.folder
    rows.head(-40).write_csv(folder / "registry.csv")
    rows.tail(40).write_csv(folder / "later.csv")
    check_own_file(registry)
    registry.tick("Stronger privacy")
    registry.press("Check again")
    registry.start_project(server, "Study", "Hospital", "A standing study", passphrase="correct horse")
    invitation = registry.download("Save the invitation").read_text()
    assert data_owner.join(invitation, home=partner).terms.match_keys
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(data_owner.link, exports / "hospital.csv", home=partner, **HOSPITAL)
        registry.link()
        assert (first := table(registry.download("Download the result"))).height == rows.height - 40
        theirs.result()
    assert "does not know who was\nmatched" in registry.download("Download the report").read_text("utf-8")

    registry.ui.kill()
    registry.ui.start()
    registry.open()
    registry.sees("Locked")
    registry.press("Study")
    for passphrase, answer in (("wrong horse", "That is not the passphrase"), ("correct horse", "Result of run 1")):
        registry.fill({"Passphrase": passphrase})
        registry.press("Unlock")
        registry.sees(answer)

    registry.press("Top up")
    registry.press("later.csv")
    registry.press("Continue")
    registry.press("Send the top-up")
    registry.tick("All my rows")
    registry.press("Show what would change")
    registry.sees("This looks like a wrong file")
    registry.tick("I have checked the file")
    registry.press("Encode and send")
    assert table(registry.download("Download the result")).height == 40
    registry.press("Undo")
    registry.sees("Take back later.csv?")
    registry.press("Take it back")
    assert table(registry.download("Download the result")).equals(first)

    for name in ("Top up", "later.csv", "Continue", "Send the top-up", "Show what would change"):
        registry.press(name)
    registry.sees("0 are dropped")
    registry.press("Encode and send")
    registry.sees("Result of run 4")
    assert set(table(registry.download("Download the result"))["id"]) == set(rows["tumour_no"])

    registry.press("Withdraw people")
    registry.fill({"IDs or patient numbers, one on each line": "\n".join(rows["tumour_no"][:2])})
    registry.press("Continue")
    registry.sees("What will be lost")
    registry.press("Withdraw these people")
    registry.sees("People withdrawn: 2.")
    keys = table(registry.download("Download the result"))
    assert not set(keys["id"]) & set(rows["tumour_no"][:2])

    registry.press("Export")
    registry.fill({"Recipient": "Survival team"})
    registry.press("Choose another file")
    registry.press("registry.csv")
    for header in ("site", "surname"):
        registry.tick(re.compile(f"^\\s*{header}"))
    registry.press("Export")
    registry.sees("Nothing was exported")
    registry.page.get_by_label(re.compile(r"^\s*surname")).uncheck()
    registry.press("Export")
    data_owner.link(None, home=partner)
    code = data_owner.export(exports / "hospital.csv", keep="Ward", recipient="Survival team", home=partner).check_code
    registry.page.reload()
    registry.sees(code)
    assert table(folder / "registry-export.csv").columns == ["person", "site"]

    registry.press("Back to Study")
    registry.press("Leave the study")
    registry.tick("I understand")
    registry.press("Leave the study")
    registry.sees("You have no projects yet")
    assert data_owner.status(home=partner).departed == ("Registry",)


def test_the_page_carries_on_from_the_commands_and_keeps_cells_as_text(owner, server, exports, tmp_path, monkeypatch):
    registry = owner("registry")
    home, hostile = tmp_path / "elsewhere" / "by-hand", "<img src=x onerror=alert(1)>"
    rows = table(exports / "registry.csv").rename({"site": hostile}).with_columns(pl.lit(hostile).alias(hostile))
    rows.write_csv(registry.ui.folder / "registry.csv")
    draft = data_owner.draft_schema(exports / "registry.csv")
    invitation = data_owner.invite(server.url, home=home, api_key=server.api_key, schema=draft, purpose=hostile)
    data_owner.join(invitation, home=tmp_path / "partner")

    registry.press("Add a project from another folder")
    registry.fill({"Or paste the path of a file or a folder": f'"{home}"'})
    with registry.page.expect_navigation():
        registry.page.keyboard.press("Enter")
    registry.sees(hostile)
    registry.press("Choose your file")
    registry.press("registry.csv")
    registry.sees("Fields to link on")
    registry.sees(hostile)
    assert not registry.page.locator("main img").count()
    registry.press("Continue")
    registry.link()
    registry.sees("Waiting for")
    registry.press("Stop for now")

    _, *arguments = shlex.split(registry.page.locator("#command").text_content())
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(data_owner.link, exports / "hospital.csv", home=tmp_path / "partner", **HOSPITAL)
        said = run(*arguments).stderr
        assert f"Matched pairs: {theirs.result().pairs}." in said
    registry.sees("Download the result")
    registry.press("Make the report")
    assert "Decade of birth" in registry.download("Download the report").read_text("utf-8")


def test_a_damaged_or_expired_invitation_is_explained_and_leaves_nothing(owner, exports, tmp_path):
    hospital = owner("hospital")
    with Server(tmp_path / "unit", "--invitation-days", 5 / 86400) as server:  # which the shared unit cannot have
        home, draft = tmp_path / "inviter", data_owner.draft_schema(exports / "registry.csv")
        invitation = data_owner.invite(server.url, home=home, api_key=server.api_key, schema=draft)
        deadline = time.time() + 5  # which is no earlier than the unit's
        hospital.press("Join a project")
        for text, answer in ((invitation[:-30], "damaged or cut short"), (invitation, "Your answer")):
            hospital.fill({"Or paste it here": text})
            hospital.press("Read the terms")
            hospital.sees(answer)

        wait_for(lambda: time.time() > deadline)
        with pytest.raises(data_owner.ProjectEndedError):
            data_owner.status(home=home)
        hospital.page.reload()
        hospital.sees(re.compile("expired"))
        hospital.press("Accept and join")
        hospital.sees("You have not joined")
    assert not list(hospital.ui.folder.glob("Pivotlink/*"))


def test_a_study_with_grades_and_a_gold_field_shows_its_measure_and_exports_certainties(owner, server, tmp_path):
    registry, partner, people = owner("registry"), tmp_path / "partner", crowd(150)
    ours = people.drop("admitted").with_columns(ward=pl.int_range(150) % 3)
    ours.write_csv(registry.ui.folder / "registry.csv")
    (registry.ui.folder / "schema.toml").write_text(
        '[fields]\ngiven_name = "name"\nsurname = "name"\nbirth_date = "date"\npostcode = "code"\n'
        'health_no = { kind = "code", gold = true }\n'
    )
    check_own_file(registry)
    registry.press("Use a schema file")
    registry.press("schema.toml")
    registry.sees("Only to measure the links")
    registry.press("Continue")
    registry.fill({"Project name": "Gold", "Your organisation": "Registry", "Partners": "Hospital"})
    registry.fill({"Address": server.url, "Access code": server.api_key})
    registry.tick("Person keys")
    registry.unfold("More terms")
    registry.tick("Say how sure")
    registry.press("Start the project")
    registry.sees("which plays no part in linking")
    data_owner.join(registry.download("Save the invitation").read_text(), home=partner)
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(data_owner.link, people, home=partner)
        registry.link()
        registry.sees("Measured recall: 100.0%")
        theirs.result()

    registry.press("Export")
    registry.fill({"Recipient": "Survival team"})
    for header in ("ward", "certainty"):
        registry.tick(re.compile(f"^\\s*{header}"))
    registry.press("Export")
    assert table(registry.download("Download a copy")).columns == ["person", "ward", "certainty"]
