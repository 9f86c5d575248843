"""FHIR's Patient resources, in bulk NDJSON."""

import gzip
import json
import tomllib
from itertools import permutations

import polars as pl
import pytest

import data_owner
from data_owner.columns.mapping import MappedTable
from data_owner.reading import ReadOptions, fhir, load_schema, options_for
from data_owner.reading.limits import MAX_ROW_CHARACTERS
from protocol.errors import InputError

NHS, LOCAL = "https://fhir.nhs.uk/Id/nhs-number", "https://leeds.nhs.uk/Id/national-number"
FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "street": "text"}
ANN = {
    "id": "a",
    "identifier": [
        {"system": LOCAL, "value": "7000001"},
        {"system": NHS, "value": "9000000001", "use": "old"},
        {"system": NHS, "value": "9000000009"},
    ],
    "name": [
        {"use": "maiden", "family": "Müller"},
        {"use": "anonymous", "family": "Doe", "given": ["Jane"]},
        {"use": "temp", "given": ["Baby"]},
        {"use": "official", "family": "Berg", "given": ["Ann", None, "Marie"], "_given": [None, {"id": "x"}, None]},
    ],
    "gender": "unknown",
    "birthDate": "1950-03",
    "telecom": [{"use": "home"}, {"system": "email", "value": "a@b.org"}, {"system": "phone", "value": "555 0101"}],
    "address": [
        {"use": "home", "line": ["Hauptstraße 7"], "city": "Ulm", "period": {"end": "2001"}},
        {"use": "work", "line": ["1 Mill Lane"]},
        {"line": ["12 High St", "Flat 3"], "city": "Leeds", "postalCode": 3999},
    ],
    "contact": [{"name": {"family": "Other"}}],
    "resourceType": "Patient",
}


def patient(id, *links, **elements):
    link = [{"type": kind, "other": {"reference": to}} for kind, to in links]
    return {"resourceType": "Patient", "id": id, "link": link, **elements}


def saved(folder, *resources):
    lines = (one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in resources)
    (path := folder / "Patient.ndjson").write_text("\n".join(lines), "utf-8", "surrogateescape")
    return path


def mapped(path, fields=FIELDS, **options):
    return MappedTable(path, load_schema({"fields": fields}), options_for(path, ReadOptions(**options)))


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))])
def test_a_patient_is_one_row_under_its_line_number_with_its_former_forms(tmp_path, pack):
    path = saved(
        tmp_path, {"resourceType": "Organization", "name": "Acme"}, "", ANN, patient("b", name=[{"text": "Li, Wei"}])
    )
    path.write_bytes(pack(path.read_text("utf-8")))
    (batch,) = table = mapped(path)
    assert batch.rows.select("row", "id", "person").rows() == [(3, "a", "a"), (4, "b", "b")]
    assert batch.cells.rows() == [("Ann Marie", "Berg", "1950-03", "12 High St Flat 3"), ("Wei", "Li", None, None)]
    assert batch.former_places.to_list() == [0, 0, 0]
    assert batch.former_cells.select("given_name", "surname", "street").rows() == [
        ("Ann Marie", "Berg", "Hauptstraße 7"),
        ("Ann Marie", "Müller", "12 High St Flat 3"),
        ("Ann Marie", "Müller", "Hauptstraße 7"),
    ]
    assert [note.code for note in table.notes] == ["other-resources"]


def test_fields_under_a_partners_names_need_no_option(tmp_path):
    expected = {
        "forename": ("name", "Ann"),
        "middle_initial": ("category", "M"),
        "last_name": ("name", "Berg"),
        "year_of_birth": ("code", "1950"),
        "gender": ("category", None),
        "street_number": ("code", "12"),
        "address_1": ("text", "High St"),
        "address_2": ("text", "Flat 3"),
        "suburb": ("text", "Leeds"),
        "zip": ("code", "3999"),
        "telephone": ("code", "555 0101"),
        "health_no": ("code", "9000000009"),
    }
    (batch,) = mapped(saved(tmp_path, ANN), {field: kind for field, (kind, _) in expected.items()})
    assert batch.cells.row(0) == tuple(value for _, value in expected.values())


def test_a_local_number_is_read_only_by_naming_its_system(tmp_path):
    local = [{"system": system, "value": "7000001"} for system in (LOCAL, "NHS number")]
    path, fields = saved(tmp_path, ANN | {"identifier": local}), FIELDS | {"nhs_number": "code"}
    drafted = tomllib.loads(data_owner.draft_schema(path))["fields"]
    assert [field for field in drafted if "nhs" in field] == []
    with pytest.raises(InputError) as refusal:
        mapped(path, fields)
    assert refusal.value.facts["parts"][0].code == "no-such-column"
    (batch,) = mapped(path, fields, columns={"nhs_number": [LOCAL]})
    assert batch.cells["nhs_number"].to_list() == ["7000001"]


def test_replaced_resources_are_one_person_with_the_last_of_their_chain(tmp_path):
    by = "replaced-by"
    people = {
        "c": [
            patient("a", (by, "Patient/b/_history/2")),
            patient("b", (by, "https://x.org/fhir/Patient/c")),
            patient("c"),
        ],
        "e": [patient("d"), patient("e", ("replaces", "Patient/d"))],
        "g": [patient("f", (by, "Patient/h")), patient("h", (by, "Patient/g")), patient("g", (by, "Patient/h"))],
        "absent": [patient("i", (by, "urn:uuid:absent"))],
        "mixed": [patient("mixed", (by, "Patient/c"), (by, "Patient/e"))],
        "twin": [patient("twin", ("seealso", "Patient/c"), (by, "RelatedPerson/c"))],
    }
    (batch,) = table = mapped(saved(tmp_path, *(one for group in people.values() for one in group)))
    assert batch.rows["person"].to_list() == [person for person, group in people.items() for _ in group]
    assert [note.code for note in table.notes] == ["replaced", "links-not-followed"]
    for order in permutations([("a", "bc"), ("b", "c"), ("c", "d"), ("d", "c")]):
        assert set(fhir._survivors(dict(order)).values()) == {"c"}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (json.dumps(patient("Secret"))[:-9], "is not a JSON object"),
        ('{"resourceType": "Patient", "id": "Secret\udcff"}', "is not a JSON object"),
        ('["Secret"]', "is not a JSON object"),
        ("[" * 5000, "is not a JSON object"),
        ({"id": "Secret", "resourceType": "patient"}, "has no valid resourceType"),
        (patient("b", name=[{"given": "Secret"}]), "has an element name.given"),
        (patient("Secret" * (MAX_ROW_CHARACTERS // 6)), "is longer than the limit"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("number", [1, 3])
def test_a_bad_line_is_named_by_its_number_and_not_shown(tmp_path, line, said, number):
    path = saved(tmp_path, *[ANN, ANN][: number - 1], line, ANN)
    with pytest.raises(InputError, match=f"^Line {number} of .* {said}") as refusal:
        mapped(path, encoding="utf-8")
    assert "Secret" not in str(refusal.value) + str(refusal.value.facts)
    assert refusal.value.__context__ is None


@pytest.mark.parametrize(("indent", "code"), [(None, "no-patients"), (1, "unreadable-format")])
def test_a_bundle_is_refused(tmp_path, indent, code):
    bundle = json.dumps({"resourceType": "Bundle", "entry": [{"resource": ANN}]}, indent=indent)
    with pytest.raises(InputError) as refusal:
        mapped(saved(tmp_path, bundle))
    assert refusal.value.code == code


def test_a_file_is_read_in_batches_that_keep_each_patient_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(fhir, "BATCH_ROWS", 6)
    batches = list(mapped(saved(tmp_path, *(ANN | {"id": str(number)} for number in range(5)))))
    assert [batch.former_places.to_list() for batch in batches] == [[0, 0, 0, 1, 1, 1]] * 2 + [[0, 0, 0]]
    assert pl.concat(batch.rows["row"] for batch in batches).to_list() == [1, 2, 3, 4, 5]
