"""People, variants and grades, from two owners' files to their results."""

from collections import Counter

import pytest

from data_owner import MismatchError
from protocol.pairs import PAIR_BYTES, PackedPairs, pack_page, unpack_page
from protocol.wire import unpack
from tests.system.owners import TIMEOUT, in_background, read_rows, read_truth, write_rows
from tests.system.relay import Reply


def admit_three_times(owner):
    """Each person gets a first row under a former surname, a row as it was, and one with nothing but its number."""
    rows = [row | {"patient": row["id"]} for row in read_rows(owner.file)]
    former = [row | {"id": f"={row['id']}", "surname": row["surname"][::-1] + "sen"} for row in rows]
    thin = [dict.fromkeys(row, "") | {"id": f"{row['id']}-thin", "patient": row["id"]} for row in rows]
    write_rows(owner.file, [*former, *rows, *thin, dict.fromkeys(rows[0], "") | {"id": "alone"}])


def test_every_row_of_a_linked_person_is_returned_with_its_grade(owners, relay, task, monkeypatch):
    terms = owners.meet(profile="filters", threshold=0.9, grades=True, max_records=60, max_variants=4).terms
    monkeypatch.setattr("data_owner.project.parts.CHUNK_BYTES", 25 * (16 + terms.filter_bytes))
    inviter, joiner = owners
    admit_three_times(inviter)
    waiting = in_background(joiner.link)
    result = inviter.link(out=None, person_column="patient")
    waiting.result(TIMEOUT)

    partners = {row["ref"]: row["id"] for row in read_rows(joiner.out)}
    expected = {(form.format(left), right) for left, right in read_truth(task) for form in ("{}", "={}", "{}-thin")}
    assert sorted((own, partners[other]) for own, _, other, *_ in result.rows.rows()) == sorted(expected)
    assert (
        result.rows.columns
        == list(read_rows(joiner.out)[0])
        == ["id", "ref", "partner_ref", "grade", "probability", "differs"]
    )
    assert (result.rows_read, result.records_sent, result.rows_linked, result.people_linked) == (181, 60, 90, 30)
    assert (result.pairs, result.doubtful) == (30, Counter(row["grade"] for row in read_rows(joiner.out))["doubtful"])
    assert result.set_aside_rows.rows() == [(182, "too little to link on")]
    assert not inviter.out.exists()
    assert "-thin" not in repr(result)

    chunks = [unpack(request.body, terms) for request in relay.requests if "PUT /chunks" in request.route]
    variants = [count for chunk in chunks for count in Counter(map(bytes, chunk.refs)).values()]
    assert len(chunks) > 6
    assert len(variants) == 120  # so no person is cut between two chunks
    assert 2 <= max(variants) <= 4

    assert inviter.link(file=None) == result
    assert len(read_rows(inviter.out)) == 90
    assert read_rows(inviter.out.with_suffix(".set-aside.csv"))[0]["row"] == "182"
    inviter.delete()
    assert not inviter.home.exists()


def test_the_commands_show_the_terms_and_count_rows_people_and_doubtful_links(owners, relay):
    invitation = owners.inviter.run(
        *("invite", "--server", owners.url, "--schema", owners.schema),
        *("--grades", "--max-variants", 3, "--profile", "filters", "--threshold", 0.9),
        api_key=owners.api_key,
    ).stdout
    shown = owners.joiner.run("join", stdin=invitation).stderr
    assert all(words in shown for words in ("up to 3 for each person", "sure or doubtful", "a household shares"))
    inviter, joiner = owners
    write_rows(inviter.file, read_rows(inviter.file) * 2)
    inviter.link_until_waiting(person_column="id")

    def regraded(grade):
        def reply(request):
            pairs, more = unpack_page(relay.forward(request).body)
            rows = (pairs.content[at : at + pairs.width] for at in range(0, len(pairs.content), pairs.width))
            lines = (row[:PAIR_BYTES] + (grade and grade + row[PAIR_BYTES + 1 :]) for row in rows)
            return Reply(200, pack_page(PackedPairs(b"".join(lines), bool(grade), bool(grade)), more))

        return reply

    relay.hide_sums()
    relay.on("GET /pairs", regraded(b""))
    with pytest.raises(MismatchError, match="grades are not as the terms ask"):
        joiner.link()
    relay.on("GET /pairs", regraded(b"="))
    told = inviter.run("link", inviter.file, "--person-column", "id", "--out", inviter.out).stderr
    assert "Rows read: 120. Rows set aside: 0. People sent: 60.\nRows linked: 60. People linked: 30." in told
    assert "Doubtful pairs: 30." in told
    assert "Filters do not show which fields differ" in told
    assert [row["grade"] for row in read_rows(inviter.out)] == ["doubtful"] * 30


def test_no_links_get_no_estimate_whatever_the_unit_says_but_a_hint(owners, relay):
    def as_release_1_stored_it(status):
        if status["outcome"]:
            status["outcome"].update(basis="estimated", false_link_share=0)

    owners.meet()
    inviter, joiner = owners
    rows = read_rows(inviter.file)
    write_rows(inviter.file, rows[:30])
    write_rows(joiner.file, rows[30:])
    relay.edit_replies("GET /", as_release_1_stored_it)
    assert [(result.pairs, result.outcome.false_link_share) for result in owners.link()] == [(0, None)] * 2
    assert inviter.status().outcome.false_link_share is None
    told = inviter.run("link", "--out", inviter.out).stderr
    assert "Estimated" not in told
    assert "Nobody was linked" in told
    assert inviter.out.read_text() == "id,ref,partner_ref\n"
