"""`link --report`: what it says of real links, and what it must not say."""

import html
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import data_owner
from tests.data_owner.checks.crowds import crowd, every, run, saved

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category", "postcode": "code"}
# The partner has everybody from the coast and the hills, and half of those from the <plain>. Five are from the island.
AREAS = ["coast", "hills", "<plain>"] * 400 + ["island"] * 5
PEOPLE = crowd(len(AREAS)).with_columns(area=pl.Series(AREAS))
THEIRS = PEOPLE.filter((pl.col("area") != "<plain>") | every(2))


def words_of(path):
    page = re.sub(r"(?s)<style.*</style>|<svg.*?</svg>", "", path.read_text("utf-8"))
    assert not re.search(r"<script|<plain|src=|href=", page)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


@pytest.fixture
def link(server, tmp_path):
    def both(*flags, profile="match-keys", theirs=THEIRS, fields=FIELDS, **terms):
        schema = {"fields": fields, "encoding": {"profile": profile}}
        invitation = data_owner.invite(server.url, home=tmp_path / "a", api_key=server.api_key, schema=schema, **terms)
        data_owner.join(invitation, home=tmp_path / "b")
        file = saved(tmp_path, PEOPLE.with_columns(pl.when(pl.int_range(pl.len()) != 7).then("id")))
        with ThreadPoolExecutor() as pool:
            other = pool.submit(data_owner.link, theirs, home=tmp_path / "b")
            done = run(
                "link", file, "--out", tmp_path / "out.csv", "--home", tmp_path / "a", "--report", report, *flags
            )
            other.result()
        assert f"The report is in {report}." in done.stderr
        return words_of(report)

    report = tmp_path / "report.html"
    return both


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_it_gives_a_verdict_and_shows_the_group_that_was_linked_less(link, tmp_path, profile):
    said = link("--report-by", "area", "--report-by", "surname", profile=profile, grades=True)
    assert said.index("Nearly all of these links are probably right.") < said.index("1,205 rows read")
    linked = pl.read_csv(tmp_path / "out.csv").height
    assert f"fewer than 10 rows set aside about 1,200 people sent {linked:,} people linked" in said
    assert "<plain> (lower) 400 50.0% 45.1% to 54.9% coast 400 over 97.5% withheld" in said
    assert "less often than others: <plain> (Column “area”)." in said
    assert "Column “surname” has no table" in said
    assert all(part in said for part in ("Female", "1950s", "Sure", "Estimated share of false links", "Simulation"))
    assert f"No cut {round(linked, -1):,}" in said
    assert ("Agreeing counts for" in said) == (profile == "match-keys")
    cells = {"island", *PEOPLE["surname"], *PEOPLE["birth_date"], *PEOPLE["id"], *PEOPLE["health_no"]}
    assert not {cell.lower() for cell in cells} & set(said.lower().split())
    assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600

    data_owner.link(None, home=tmp_path / "a", report=tmp_path / "later.html")
    assert "made without the file that was linked" in words_of(tmp_path / "later.html")


def test_match_keys_add_each_field_s_agreement_and_a_field_that_never_agrees_spoils_the_verdict(link):
    said = link(theirs=THEIRS.with_columns(pl.col("postcode").shuffle(1)))
    assert re.search(r"surname 100% .*postcode [05]%", said)
    assert "Check these links before you rely on them." in said
    assert all(way in said for way in ("--grades", "gold = true"))


def test_it_gives_what_a_gold_field_measured_and_how_often_each_field_differs(link):
    strangers = crowd(THEIRS.height, seed=9)
    theirs = THEIRS.with_columns(
        *(pl.when(every(10)).then(strangers[name]).otherwise(name).alias(name) for name in FIELDS)
    ).with_columns(pl.when(pl.int_range(pl.len()) % 10 == 1).then(strangers["postcode"]).otherwise("postcode"))
    said = link(theirs=theirs, fields=FIELDS | {"health_no": {"kind": "code", "gold": True}}, grades=True)
    assert "Some people may have been missed." in said
    assert re.search(r"Precision: links that are true 100.0% .* were found (89|90)\.\d% 8\d\.\d% to 9\d", said)
    assert re.search(r"surname 100% under 1.1% −\d.*postcode 90% 1[01]\.\d% −\d+\.\d \+\d", said)


def test_a_study_s_report_has_no_link_rates_and_says_why(link):
    said = link("--report-by", "area", result="keys", grades=True)
    assert "does not know who was matched" in said
    assert not re.search(r"people linked|People Linked|\(lower\)", said)
    real, simulated = said.split("Rehearsal Simulation")
    assert all(part in real for part in ("Female", "coast 400 under 2.5%", "counts under each", "Mean certainty"))
    assert "No cut 1,200" in real
    assert "cannot show that a linkage is fair" in simulated
    assert "Female" not in simulated


def test_no_links_are_never_called_good(link):
    assert "Nobody was linked." in link(theirs=crowd(500, seed=9))


def test_a_bad_column_or_path_is_refused_before_anything_is_sent(server, tmp_path):
    home, file = tmp_path / "a", saved(tmp_path, PEOPLE)
    data_owner.invite(server.url, home=home, api_key=server.api_key, schema={"fields": FIELDS})
    out, report = tmp_path / "out.csv", tmp_path / "report.html"
    for code, given, wrong in (
        ("no-column-to-report-by", file, {"report": report, "report_by": "ethnicity"}),
        ("report-needs-file", None, {"report": report, "report_by": "area"}),
        ("no-report-asked", file, {"report_by": "area"}),
        ("out-would-overwrite", file, {"report": file}),
        ("out-would-overwrite", file, {"report": out}),
        ("out-folder-missing", file, {"report": tmp_path / "nowhere" / "report.html"}),
    ):
        with pytest.raises(data_owner.InputError) as refused:
            data_owner.link(given, out=out, home=home, **wrong)
        assert refused.value.code == code
