"""What Windows does to an owner: code pages, PowerShell's files, Excel, and drives without permissions.

These run on any system. Where it is not Windows, they stand in for what Windows does.
"""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

import data_owner
from data_owner import PivotlinkError
from tests.system.owners import TIMEOUT, read_rows, read_truth, write_rows
from tests.system.relay import Reply


@contextmanager
def open_in_excel(path):
    """The file can be neither replaced nor removed. On Windows, any plain reader has that effect."""
    path.write_text("")  # which any output may replace

    def refusing(function):
        def call(*paths, **options):
            if Path(paths[-1]) == path:
                raise PermissionError(errno.EACCES, "Access is denied", paths[0], None, *paths[1:])
            return function(*paths, **options)

        return call

    with path.open() as held, pytest.MonkeyPatch.context() as patch:
        if sys.platform != "win32":
            patch.setattr(os, "replace", refusing(os.replace))
            patch.setattr(os, "unlink", refusing(os.unlink))
        yield
        assert held.read() == path.read_text() == ""
    assert not list(path.parent.glob("*.partial"))


def test_every_command_writes_utf_8_under_code_page_1252_and_reads_what_powershell_saves(owners):
    owner, name = owners.joiner, "Imię"
    folder, home = owner.folder, ("--home", f"{name}-home")

    def run(*arguments, saved_as=None, status=0):
        settings = os.environ | {"PYTHONIOENCODING": "cp1252", "PIVOTLINK_API_KEY": owners.api_key}
        command = [sys.executable, "-m", "data_owner", *arguments]
        done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, encoding="utf-8", timeout=TIMEOUT)
        assert done.returncode == status, done.stderr
        if saved_as:
            (folder / saved_as).write_text(done.stdout, "utf-16", newline="\r\n")  # as Windows PowerShell's `>` does
        return done.stdout + done.stderr

    write_rows(folder / f"{name}.csv", [{name: row.pop("id"), **row} for row in read_rows(owner.file)])
    file = (f"{name}.csv", "--id-column", name)
    assert name in run("schema", *file, saved_as="schema.toml")
    assert name in run("check", *file, "--schema", "schema.toml")
    assert name in run("check", f"{name}.xlsx", "--schema", "schema.toml", status=1)
    assert name in run("dedupe", *file, "--schema", "schema.toml", "--out", f"{name}-people.csv")
    terms = ("--schema", "schema.toml", "--purpose", name)
    run("invite", "--server", owners.url, *terms, "--home", owners.inviter.home, saved_as="invitation.txt")
    assert name in run("join", "--invitation", "invitation.txt", *home)
    assert name in run("status", *home)
    owners.inviter.link_until_waiting()
    assert name in run("link", *file, "--out", f"{name}-matches.csv", *home)
    assert name in run("receipt", *home)
    assert name in run("delete", "--local", *home)
    assert len(read_rows(folder / f"{name}-matches.csv")) == 30


@pytest.mark.parametrize("has_thin_row", [True, False])
def test_an_open_list_or_result_loses_no_run(owners, task, has_thin_row):
    owner = owners.joiner
    listing = owner.folder / "matches.set-aside.csv"
    rows = read_rows(owner.file)
    write_rows(owner.file, rows + [dict.fromkeys(rows[0], "") | {"id": "thin"}] * has_thin_row)
    owners.meet()
    owners.inviter.link_until_waiting()
    with open_in_excel(listing), open_in_excel(owner.out), pytest.raises(PivotlinkError) as refusal:
        owner.link()
    assert f"{owner.out} is open in another program" in str(refusal.value)
    assert "nothing is lost" in str(refusal.value)
    assert owner.was_told(f"{listing} is open in another program")

    owners.inviter.link()
    owners.inviter.delete()
    owner.link(file=None)
    assert owners.pairs() == read_truth(task)
    assert len(read_rows(listing)) == 1 if has_thin_row else not listing.exists()


def test_open_files_cost_a_study_no_submission_and_put_no_export_on_its_receipt(owners):
    owner = owners.inviter
    write_rows(owner.file, [row | {"ward": "A"} for row in read_rows(owner.file)])
    owners.meet(standing=True)
    owners.link()
    write_rows(owner.file, read_rows(owner.file)[1:])
    for held in (owner.out, owner.folder / "matches.changes.csv"):
        with open_in_excel(held), pytest.raises(PivotlinkError, match="nothing is lost"):
            owner.link(replace=True)
    assert len(owner.link(replace=True).rows) == len(read_rows(owner.out)) == 59
    assert owner.status().submissions == 2

    with open_in_excel(export := owner.folder / "export.csv"), pytest.raises(PivotlinkError, match="Close it"):
        data_owner.export(owner.file, keep="ward", recipient="The team", out=export, home=owner.home)
    assert "The team" not in data_owner.receipt(home=owner.home)


def test_an_export_after_an_open_result_names_the_run_that_its_keys_are_from(owners):
    owner, notes = owners.inviter, []
    write_rows(owner.file, rows := [row | {"ward": "A"} for row in read_rows(owner.file)])
    owners.meet(standing=True)
    owners.link()
    export = partial(data_owner.export, owner.file, keep="ward", recipient="A", home=owner.home, on_note=notes.append)
    write_rows(owner.file, [*rows, rows[0] | {"id": "new", "surname": "Newcomer"}])
    with open_in_excel(owner.out), pytest.raises(PivotlinkError, match="nothing is lost"):
        owner.link()
    assert ((old := export()).run, old.left_out) == (1, 1)
    assert any("keys are from run 1, and the linkage unit has run 2" in note for note in notes)
    assert owner.link().run == 2
    assert ((new := export()).run, new.left_out) == (2, 0)


def test_a_study_of_one_run_has_its_keys_in_the_home_though_the_result_is_open(owners, relay):
    owner = owners.joiner
    owners.meet(result="keys")
    owners.inviter.link_until_waiting()
    with open_in_excel(owner.out), pytest.raises(PivotlinkError, match="nothing is lost"):
        owner.link()
    relay.on("GET /keys", lambda _: Reply(404))
    assert owner.link(file=None).run == 1
    assert len(read_rows(owner.out)) == 60


def test_a_table_that_a_virus_scanner_holds_is_not_erased_as_damaged(owners, monkeypatch):
    owners.meet(standing=True)
    owners.link()
    keys, read_bytes = owners.inviter.home / "pivotlink-table-keys.parquet", Path.read_bytes

    def held(path):
        if path == keys:
            raise PermissionError(errno.EACCES, "Access is denied", str(path))
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", held)
    with pytest.raises(PivotlinkError, match=r"keys\.parquet cannot be read: Access is denied"):
        owners.inviter.link(file=None)
    assert keys.exists()


def test_the_duplicates_are_written_beside_an_open_result(task, tmp_path):
    (tmp_path / "people-2.csv").write_text("mine")
    with open_in_excel(tmp_path / "people.csv"), pytest.raises(PivotlinkError, match=r"result is in .*people-3\.csv"):
        data_owner.dedupe(task / "left.csv", schema=task / "schema.toml", out=tmp_path / "people.csv")
    assert len(read_rows(tmp_path / "people-3.csv")) == 60
    assert (tmp_path / "people-2.csv").read_text() == "mine"


@pytest.mark.parametrize("keeps_permissions", [True, False])
def test_a_drive_without_permissions_gets_a_warning_from_every_writer(owners, monkeypatch, keeps_permissions):
    def as_on_a_stick(name, flags):
        os.fchmod(descriptor := os.open(name, flags), 0o777)
        return descriptor

    if not keeps_permissions and sys.platform == "win32":
        monkeypatch.setattr("plumbing.files.keeps_access_lists", lambda _: False)
    elif not keeps_permissions:
        monkeypatch.setattr("plumbing.files.create_private", as_on_a_stick)
    owner, notes = owners.inviter, []
    write_rows(owner.file, [row | {"ward": "A"} for row in read_rows(owner.file)])
    places = {name: owner.folder / name for name in ("invitations", "keys", "export", "people", "report")}
    for place in places.values():
        place.mkdir()
    told = {"on_note": notes.append}

    invitations = owners.invite(partners="north", result="keys", invitations=places["invitations"], **told)
    owners.join(invitations["north"], **told)
    owners.link(out=None)
    owner.link(out=places["keys"] / "a", **told)
    data_owner.export(owner.file, keep="ward", recipient="A", out=places["export"] / "a", home=owner.home, **told)
    data_owner.dedupe(owner.file, schema=owners.schema, out=places["people"] / "a", **told)
    notes += data_owner.check(owner.file, schema=owners.schema, report=places["report"] / "a").notes

    warned = {note.facts["path"].parent for note in notes if note.startswith("Others may be able to read")}
    assert warned == (set() if keeps_permissions else {*places.values(), owner.home, owners.joiner.home})
