"""No command replaces a file, unless that is its own earlier output or it is told to."""

import shutil

import pytest

import data_owner
from data_owner import InputError
from tests import ROOT
from tests.data_owner.checks.crowds import run
from tests.releases.studies import EXPORTING, unpack_study
from tests.system.owners import TIMEOUT, Owners, in_background

RELEASE_2 = ROOT / "tests/releases/2/outputs"
# Each command's earlier outputs, and files that are nobody's.
OUTPUTS = {
    "link": ["matches.csv", "graded-matches.csv", "keys.csv"],
    "link --report": ["link.html"],
    "check --report": ["check.html", "check-shareable.html"],
    "dedupe": ["people.csv"],
    "export": [],
    None: ["north.csv", "export.csv", "keys.changes.csv", "invitation.txt", "receipt.txt"],
}
COMMANDS = list(filter(None, OUTPUTS))
_KEYS = (RELEASE_2 / "keys.csv").read_text()
LOOK_ALIKES = [
    "id,person\nA1,P20347142\nA2,P78030625\n",
    _KEYS.replace("\n", ",checked\n"),
    _KEYS + "a note to myself\n",
    "person,diagnosis\nAnna Berg,C50\n",
    "<!doctype html><title>Report on the links</title>",
]


@pytest.fixture(scope="module")
def study(server, task, tmp_path_factory):
    owners = Owners(tmp_path_factory.mktemp("outputs"), task, server.url, server.api_key)
    owners.meet(standing=True)
    owners.link()
    return owners


def command(name, study, out, *flags):
    file, home = study.inviter.file, ("--home", study.inviter.home)
    arguments = {
        "link": ("link", file, *home, "--out"),
        "link --report": ("link", file, *home, "--out", out.parent / "result.csv", "--report"),
        "check --report": ("check", file, *home, "--report"),
        "dedupe": ("dedupe", file, "--schema", study.schema, "--out"),
        "export": ("export", file, *home, "--keep", "street", "--disclose", "street", "--for", "a team", "--out"),
    }
    assert run(*arguments[name], out, *flags).exit_code == 0


def refusal(name, study, out, *flags):
    before = {path: path.read_bytes() for path in out.parent.iterdir() if path.is_file()}
    with pytest.raises(InputError) as refused:
        command(name, study, out, *flags)
    assert {path: path.read_bytes() for path in out.parent.iterdir() if path.is_file()} == before
    return refused.value


@pytest.mark.parametrize("name", COMMANDS)
def test_only_the_commands_own_earlier_output_is_replaced(study, name, tmp_path):
    out = tmp_path / "out"
    others = [(RELEASE_2 / file).read_text() for other in OUTPUTS if other != name for file in OUTPUTS[other]]
    for content in (*others, *LOOK_ALIKES):
        out.write_text(content)
        refused = refusal(name, study, out)
        assert (refused.code, "--overwrite" in str(refused)) == ("out-exists", True)
    command(name, study, out, "--overwrite")
    assert out.read_text() != content
    command(name, study, out)
    for content in (b"", *((RELEASE_2 / file).read_bytes() for file in OUTPUTS[name])):
        out.write_bytes(content)
        command(name, study, out)
        assert out.read_bytes() != content


@pytest.mark.parametrize("name", COMMANDS)
def test_no_flag_replaces_the_input_or_any_homes_file(study, name, tmp_path):
    (link := tmp_path / "innocent.csv").symlink_to(study.joiner.home / "pivotlink.json")
    for out in (
        study.inviter.file,
        link,
        *study.joiner.home.iterdir(),
        study.joiner.home / "PIVOTLINK-table-new.parquet",
    ):
        assert refusal(name, study, out, "--overwrite").code == "out-would-overwrite"


@pytest.mark.parametrize("beside", ["keys.changes.csv", "keys.set-aside.csv"])
def test_the_lists_beside_a_result_spare_other_files(study, beside, tmp_path):
    (tmp_path / beside).write_text("what,when\nmoved house,2024\n")
    assert refusal("link", study, tmp_path / "keys.csv").facts["path"].name == beside
    command("link", study, tmp_path / "keys.csv", "--overwrite")  # there is nothing to list, and so nothing to replace
    assert (tmp_path / beside).read_text() == "what,when\nmoved house,2024\n"
    shutil.copy(RELEASE_2 / beside, tmp_path)
    command("link", study, tmp_path / "keys.csv")
    assert not (tmp_path / beside).exists()


def test_an_export_is_replaced_as_its_home_wrote_it_and_not_once_it_has_been_added_to(server, tmp_path):
    stored = unpack_study("filters", tmp_path, server.url)
    out = tmp_path / "for the team.csv"

    def export(**options):
        data_owner.export(stored.folder / stored.file_to_export("north"), out=out, **stored.access("north"), **options)

    shutil.copy(RELEASE_2 / "export.csv", out)
    export(**EXPORTING)
    export(**EXPORTING | {"keep": "year"})
    for edited in (out.read_text().replace("\n", ",checked\n"), out.read_text().replace(",20", ",19", 1)):
        out.write_text(edited)
        with pytest.raises(InputError, match="is there already"):
            export(**EXPORTING | {"keep": "year"})
        assert out.read_text() == edited


def test_link_checks_before_it_sends_and_again_before_it_writes(owners):
    inviter, joiner = owners
    owners.meet()
    inviter.out.write_text("id,name\n1,Anna\n")
    with pytest.raises(InputError, match="is there already"):
        inviter.link()
    assert not any((inviter.saved["ledger"]["pending"], inviter.saved["sealed"]))

    inviter.out.unlink()
    linking = in_background(joiner.link)
    with pytest.raises(InputError, match="is there already"):
        inviter.link(on_progress=lambda *_: inviter.out.write_text("saved meanwhile"))
    linking.result(TIMEOUT)
    assert inviter.out.read_text() == "saved meanwhile"


def test_the_report_of_a_check_has_no_value_unless_asked(study, tmp_path):
    command("check --report", study, tmp_path / "plain.html")
    command("check --report", study, tmp_path / "values.html", "--with-values")
    assert "can be passed on" in (tmp_path / "plain.html").read_text()
    assert "shows values from the file" in (tmp_path / "values.html").read_text()
