"""`link`, through the Python API, against a real linkage unit."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from data_owner import InputError, ProjectEndedError
from protocol.wire import unpack
from tests import ROOT
from tests.system.owners import TIMEOUT, Owners, in_background, read_rows, read_truth, write_rows


def test_the_inviter_may_link_before_the_other_has_joined(owners, task):
    invitation = owners.invite()
    early = in_background(owners.inviter.link)
    owners.inviter.wait_until_told("Waiting for the other owner to join")
    owners.join(invitation)
    late = owners.joiner.link()
    assert early.result(TIMEOUT).fingerprint == late.fingerprint
    assert owners.pairs() == read_truth(task)


def test_the_owners_need_never_be_there_at_the_same_time(owners, task):
    owners.meet(profile="filters", threshold=0.9)
    owners.joiner.link_until_waiting()
    owners.inviter.link_until_waiting()
    result = owners.joiner.link()
    owners.inviter.link()
    assert owners.pairs() == read_truth(task)
    assert (result.pairs, result.records_sent, result.set_aside) == (30, 60, 0)
    assert (result.outcome.threshold, result.outcome.basis) == (0.9, "terms")


def test_the_file_is_encoded_once_when_the_key_is_agreed(owners):
    owners.meet(profile="filters")
    steps = set()
    owners.link(on_progress=lambda step, share: steps.add(step))
    assert steps == {"Encoding", "Uploading", "Matching"}


def test_records_go_in_the_order_of_refs_that_differ_between_owners(owners, relay):
    terms = owners.meet().terms
    write_rows(owners.joiner.file, read_rows(owners.inviter.file))
    owners.link()
    chunks = [unpack(request.body, terms) for request in relay.requests if request.route == "PUT /chunks/0"]
    one, other = ([ref.tobytes() for ref in chunk.refs] for chunk in chunks)
    assert (one, other) == (sorted(one), sorted(other))
    assert not set(one) & set(other)


def without_surname(rows):
    return [{name: cell for name, cell in row.items() if name != "surname"} for row in rows]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (without_surname, "surname"),
        (lambda rows: [*rows, rows[0]], "repeated ID"),
        (lambda rows: [row | {"birth_date": "03/04/1950"} for row in rows], "--date-order"),
        (lambda rows: [dict.fromkeys(rows[0], "")], "no records"),
        (lambda rows: [*rows, rows[0] | {"id": "one too many"}], "--max-records"),
    ],
)
@pytest.mark.parametrize("has_joined", [False, True])
def test_a_bad_file_is_found_before_any_wait_and_the_corrected_one_links(owners, relay, task, spoil, cause, has_joined):
    invitation = owners.invite(max_records=60)
    if has_joined:
        owners.join(invitation)
    rows = read_rows(owners.inviter.file)
    write_rows(owners.inviter.file, spoil(rows))
    relay.requests.clear()
    with pytest.raises(InputError, match=cause):
        owners.inviter.link_until_waiting()
    assert all(route.startswith("GET") for route in relay.routes)

    write_rows(owners.inviter.file, rows)
    owners.join(invitation)
    owners.link()
    assert owners.pairs() == read_truth(task)


def test_reading_options_reach_the_reader(owners, task):
    owners.meet()
    for owner in owners:
        renamed = {"id": "Patient", "surname": "Nachname"}
        write_rows(owner.file, [{renamed.get(key, key): row[key] for key in row} for row in read_rows(owner.file)])
    owners.link(id_column="Patient", columns={"surname": "Nachname"}, date_order="dmy")
    assert owners.pairs() == read_truth(task)


def test_an_unusable_destination_is_found_before_any_call(owners, relay):
    owners.meet()
    owner = owners.inviter
    os.link(owner.file, alias := owner.folder / "alias.csv")
    relay.requests.clear()
    for out, cause in [
        (owner.file, "would overwrite"),
        (alias, "would overwrite"),
        (owner.home / "pivotlink.json", "would overwrite"),
        (owner.folder, "ordinary file"),
        (owner.folder / "missing" / "matches.csv", "does not exist"),
    ]:
        with pytest.raises(InputError, match=cause):
            owner.link(out=out)
    assert not relay.requests


def test_ids_come_back_as_given_and_formulas_are_disarmed(owners):
    odd = ["007", "7", "-5", "a,b", 'say "x"', "Łukasz 李", "1e3", "N/A", "=1+1"]
    rows = read_rows(owners.inviter.file)[: len(odd)]
    write_rows(owners.joiner.file, rows)
    write_rows(owners.inviter.file, [row | {"id": given} for row, given in zip(rows, odd, strict=True)])
    owners.meet()
    owners.link()
    assert owners.pairs() == set(zip([*odd[:-1], "'=1+1"], (row["id"] for row in rows), strict=True))
    assert owners.inviter.was_told("formula: 1.")
    assert not owners.joiner.was_told("formula")


def test_rows_set_aside_are_listed_by_number_and_reason(owners, task):
    rows = read_rows(owners.inviter.file)
    write_rows(owners.inviter.file, [dict.fromkeys(rows[0], "") | {"id": "thin", "surname": "Lee"}, *rows])
    owners.meet()
    result, _ = owners.link()
    listing = owners.inviter.folder / "matches.set-aside.csv"
    assert read_rows(listing) == [{"row": "2", "reason": "too little to link on"}]
    assert result.set_aside == 1
    assert owners.inviter.was_told(str(listing))
    assert not (owners.joiner.folder / listing.name).exists()
    assert owners.pairs() == read_truth(task)


def test_without_shared_people_the_result_is_a_header(owners):
    rows = read_rows(owners.inviter.file)
    write_rows(owners.inviter.file, rows[:30])
    write_rows(owners.joiner.file, rows[30:])
    owners.meet()
    owners.link()
    assert owners.inviter.out.read_text() == "id,ref,partner_ref\n"


def test_all_pairs_are_gathered_over_many_pages(owners, relay):
    rows = read_rows(owners.inviter.file)[:3]
    for owner in owners:
        write_rows(owner.file, [row | {"id": f"{person}{copy}"} for person, row in enumerate(rows) for copy in "ab"])
    relay.on("GET /pairs", lambda request: relay.forward(replace(request, path=request.path.replace("=50000", "=5"))))
    owners.meet(pairs="all")
    owners.link()
    assert owners.pairs() == {(f"{n}{one}", f"{n}{other}") for n in range(3) for one in "ab" for other in "ab"}
    assert relay.routes.count("GET /pairs") == 2 * 3


def test_the_result_is_written_again_even_when_the_project_is_gone(owners):
    owners.meet()
    first, _ = owners.link()
    written = owners.inviter.out.read_bytes()
    owners.inviter.out.unlink()
    owners.joiner.delete()
    with pytest.raises(ProjectEndedError, match="still in your home"):
        owners.inviter.status()
    assert owners.inviter.link() == first
    assert owners.inviter.out.read_bytes() == written


def test_after_the_seal_another_file_is_refused_and_none_is_needed(owners, task):
    owners.meet()
    with pytest.raises(InputError, match="not been sent"):
        owners.inviter.link(file=None)
    owners.inviter.link_until_waiting()
    with pytest.raises(InputError, match="already sealed"):
        owners.inviter.link(id_column="surname")
    write_rows(owners.inviter.file, read_rows(owners.inviter.file)[1:])
    with pytest.raises(InputError, match="already sealed"):
        owners.inviter.link()
    owners.joiner.link()
    owners.inviter.link(file=None)
    assert owners.pairs() == read_truth(task)


def test_each_secret_is_erased_when_its_step_is_behind(owners):
    def is_in_home(secret):
        return any(secret.encode() in path.read_bytes() for path in owners.inviter.home.iterdir())

    invitation = owners.invite()
    early = owners.inviter.saved
    early |= early["seats"]["joiner"]
    owners.join(invitation)
    owners.inviter.status()
    assert not any(map(is_in_home, (early["invitation"]["secret"], early["private_key"])))

    keys = owners.inviter.saved["master"], early["ref_key"]
    assert all(map(is_in_home, keys))
    owners.inviter.link_until_waiting()
    assert not any(map(is_in_home, keys))

    owners.link()
    kept = {path.name for path in owners.inviter.home.iterdir()} - {"pivotlink.lock"}
    assert kept == {"pivotlink.json", "pivotlink-matches.parquet"}


def test_the_python_example_in_the_manual_runs(server, task, tmp_path, monkeypatch):
    manual = (ROOT / "docs/python.md").read_text()
    example = re.search(r"```python\n(.+?)```", manual, re.DOTALL)[1]
    monkeypatch.chdir(shutil.copytree(task, tmp_path / "task"))
    monkeypatch.setenv("PIVOTLINK_API_KEY", server.api_key)
    exec(example.replace("http://127.0.0.1:8400", server.url), {})
    assert {row["id"] for row in read_rows(Path("left-matches.csv"))} >= {left for left, _ in read_truth(task)}


@pytest.mark.parametrize("pairs", ["all", "one-to-one"])
def test_clkhash_filters_give_the_pairs_that_anonlink_found(tmp_path, server, relay, pairs):
    """No record here has two equally good partners: anonlink would choose by row, and the linkage unit by ref."""
    stored = Path(__file__).parent / "clkhash"
    anonlink = json.loads((stored / "anonlink.json").read_text())
    owners = Owners(tmp_path, stored, relay.url, server.api_key, ".json")
    owners.meet(external_bits=anonlink["bits"], threshold=anonlink["dice"], pairs=pairs)
    result, _ = owners.link()
    assert owners.pairs() == {(str(left), str(right)) for left, right in anonlink[pairs]}
    assert result.fingerprint is None
    assert not any("handshake" in route for route in relay.routes)


def test_an_owner_is_told_of_records_that_cannot_be_told_apart(owners):
    rows = read_rows(owners.inviter.file)
    write_rows(owners.inviter.file, [*rows, rows[0] | {"id": "again"}])
    owners.invite()
    owners.inviter.link_until_waiting()
    assert owners.inviter.was_told("equal to another in every field: 2.")
