"""Exports from a real study, and the receipts of projects of pairs."""

import hashlib
import re
import shutil

import polars as pl
import pytest

import data_owner
from data_owner import InputError
from tests import ROOT
from tests.data_owner.checks.crowds import run
from tests.system.owners import TIMEOUT, Owners, in_background, read_rows, read_truth
from tests.system.relay import Relay, Reply


def refusal_of(function, *arguments, **options):
    with pytest.raises(InputError) as refusal:
        function(*arguments, **options)
    return refusal.value.code


def test_row_numbers_stand_for_ids_only_in_the_one_file_that_was_linked(owners, task, tmp_path):
    (inviter, joiner), numbered = owners, {"id_column": "(row number)"}
    left = pl.read_csv(inviter.file, infer_schema=False)
    rows = left.select(pl.exclude("id"), mark=pl.int_range(pl.len()) % 3)
    inviter.file.write_text(rows.write_csv() + ",".join(rows.columns) + "\n")
    owners.invite(home=tmp_path / "standing", standing=True)
    assert (
        refusal_of(data_owner.check, inviter.file, home=tmp_path / "standing", **numbered) == "row-numbers-in-standing"
    )
    assert (
        refusal_of(data_owner.link, inviter.file, home=tmp_path / "standing", **numbered) == "row-numbers-in-standing"
    )

    owners.meet(result="keys")
    with pytest.raises(InputError, match=r'--id-column "\(row number\)"'):
        inviter.link()
    linking = in_background(inviter.link, **numbered)
    theirs = joiner.link().rows
    result = linking.result(TIMEOUT)
    assert result.set_aside_rows.rows() == [(62, "repeats the header")]
    linked = [(int(row) - 2, other) for row, _, other in result.rows.join(theirs, on="person").rows()]
    assert {(left["id"][at], other) for at, other in linked} == read_truth(task)

    options = {"keep": "mark", "recipient": "A Team"}
    assert data_owner.export(inviter.file, home=inviter.home, **options).people == 60
    rows.sort("surname").write_csv(inviter.file)
    assert refusal_of(data_owner.export, inviter.file, home=inviter.home, yes=True, **options) == "other-file-numbered"
    assert refusal_of(data_owner.export, joiner.file, home=joiner.home, **options, **numbered) == "not-numbered"


def test_exports_join_for_one_recipient_with_or_without_the_linkage_unit(server, task, tmp_path):
    left, right = (pl.read_csv(task / f"{side}.csv", infer_schema=False) for side in ("left", "right"))
    left = left.with_columns(mark=pl.int_range(100, 100 + pl.len()).shuffle(1)).rename({"id": "no", "street": "where"})
    right = right.with_columns(mark=pl.int_range(100, 100 + pl.len()).shuffle(2))
    notes = []

    def export(file, owner, **options):
        notes.clear()
        options = {"keep": "mark", "recipient": "A Team", "on_note": notes.append} | options
        return data_owner.export(file, home=owner.home, **options)

    with Relay(server.url) as relay:
        inviter, joiner = owners = Owners(tmp_path, task, relay.url, server.api_key)
        owners.meet(standing=True)
        assert refusal_of(export, right, joiner) == "no-keys-yet"
        linking = in_background(inviter.link, file=left.head(50), id_column="no", columns={"street": "where"})
        joiner.link(file=right)
        linking.result(TIMEOUT)
        assert export(left, inviter).left_out == 10
        inviter.link(file=left.rename({"postcode": "area"}), columns={"postcode": "area"})
        for header in ("no", "where", "area"):
            file = left.rename({"postcode": "area"}).select(*{"no", header})
            assert refusal_of(export, file, inviter, keep=header) == "column-identifies"

        export(right, joiner)
        assert [note.code for note in notes] == ["later-run"]
        joiner.link(file=None)
        ours, theirs = export(left, inviter), export(right, joiner, recipient=" a  team")
        assert (ours.check_code, ours.run, notes) == (theirs.check_code, theirs.run, [])
        left_ids, right_ids = dict(left.select("mark", "no").rows()), dict(right.select("mark", "id").rows())
        joined = ours.rows.join(theirs.rows, on="person").rows()
        assert {(left_ids[int(one)], right_ids[int(other)]) for _, one, other in joined} == read_truth(task)
        assert export(right, joiner, recipient="B Team").rows.join(theirs.rows, on="person").is_empty()

        # A withdrawal that the linkage unit has yet to hear of counts all the same.
        relay.on("PUT /submissions/2/withdrawals/0", lambda _: Reply(503))
        with pytest.raises(data_owner.UnreachableError):
            data_owner.withdraw([right["id"][0]], home=joiner.home, retry_for=0)

    data_owner.set_passphrase("open sesame, please", home=joiner.home)
    right.write_parquet(file := tmp_path / "right.parquet")
    for precious in (file, *joiner.home.iterdir(), joiner.home / "pivotlink-table-later.parquet"):
        assert (
            refusal_of(export, file, joiner, out=precious, overwrite=True, passphrase="open sesame, please")
            == "out-would-overwrite"
        )
    away = export(file, joiner, out=tmp_path / "export.csv", yes=True, passphrase="open sesame, please")
    assert [tuple(row.values()) for row in read_rows(tmp_path / "export.csv")] == away.rows.rows()
    assert away.rows.equals(theirs.rows.filter(pl.col("mark") != str(right["mark"][0])))
    assert "could not be asked" in notes[0]
    assert "for B Team" in data_owner.receipt(home=joiner.home, passphrase="open sesame, please")


@pytest.mark.parametrize("terms", [{"result": "keys"}, {"standing": True}], ids=["one-off", "standing"])
def test_a_study_keeps_what_its_exports_are_checked_against(server, task, terms, tmp_path):
    owners = Owners(tmp_path, task, server.url, server.api_key)
    owners.meet(**terms)
    people = pl.read_csv(owners.inviter.file, infer_schema=False)
    people = people.with_columns(mrn=pl.format("7{}3", pl.int_range(1000, 1060)), mark=pl.int_range(60).shuffle(1))
    people.rename({"surname": "Family"}).write_csv(owners.inviter.file)
    linking = in_background(owners.inviter.link, person_column="mrn", columns={"surname": "Family"})
    owners.joiner.link()
    linking.result(TIMEOUT)
    file, out = tmp_path / "clinical.csv", tmp_path / "export.csv"
    arguments = ("export", file, "--for", "a team", "--out", out, "--keep")

    people.select("id", "mark", PAT_LNM="surname", PID="mrn").write_csv(file)
    with pytest.raises(InputError, match=r"'PAT_LNM' holds its own person's surname .* 'PID' holds .* person value"):
        run(*arguments, "mark", "PAT_LNM", "PID", "--home", owners.inviter.home)
    people.select(pl.col("id").shift(), "mark", Family="surname").write_csv(file)
    assert "would be put on other people" in owners.inviter.run(*arguments, "mark", "--yes", expected=3).stderr
    assert not out.exists()
    people.select("id", "mark").write_csv(file)
    assert "could not be checked" in run(*arguments, "mark", "--home", owners.inviter.home).stderr

    kept = b"".join(path.read_bytes() for path in owners.inviter.home.iterdir()).lower()
    assert not [name for name in people["surname"] if len(name) > 6 and name.lower().encode() in kept]


def test_a_project_of_pairs_has_a_receipt_and_no_export(owners):
    inviter, joiner = owners
    owners.meet(purpose="Audit\x1b[2J", name="north")
    owners.link()
    with pytest.raises(InputError, match="`data-owner invite` with --result keys"):
        run("export", inviter.file, "--keep", "a", "--for", "b", "--out", inviter.out, "--home", inviter.home)

    receipt = run("receipt", "--home", inviter.home).stdout
    facts = ["north", "Audit\\x1b[2J", "people sent: 60", hashlib.sha256(inviter.file.read_bytes()).hexdigest()]
    assert not [fact for fact in (*facts, inviter.saved["fingerprint"]) if fact not in receipt]
    assert re.search(r"Submission 1: +sealed \d{4}-", receipt)

    (inviter.folder / "home-receipt.txt").write_text("earlier")
    inviter.delete()
    assert not inviter.home.exists()
    assert inviter.was_told("home-receipt-2.txt")
    assert (inviter.folder / "home-receipt.txt").read_text() == "earlier"
    assert "deleted the project" in (inviter.folder / "home-receipt-2.txt").read_text()

    (joiner.folder / ".home-receipt.txt.partial").mkdir()  # which stops even root from writing the receipt
    joiner.delete()
    assert not joiner.home.exists()
    assert joiner.was_told("Who can learn what")


@pytest.mark.parametrize(
    ("stage", "words"), [("invited", "nothing was sealed"), ("sealed", "time was not kept"), ("done", "fetched")]
)
def test_a_home_of_release_1_gives_what_it_knows(stage, words, tmp_path):
    home = shutil.copytree(ROOT / "tests/releases/1/stored_homes" / stage, tmp_path / "home")
    receipt = data_owner.receipt(home=home)
    assert words in receipt
    secrets = re.findall(r'"(?:\w*token|\w+_key|secret|master)": "(.+?)"', (home / "pivotlink.json").read_text())
    assert secrets
    assert not [secret for secret in secrets if secret in receipt]
    assert "did not tell the linkage unit" in data_owner.delete(home=home, local=True).read_text()
