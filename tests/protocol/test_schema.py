import pytest

from protocol.errors import InputError
from protocol.schema import Kind, Schema, parse_schema


def faults(text):
    with pytest.raises(InputError) as caught:
        parse_schema(text)
    return str(caught.value)


def test_a_field_is_a_kind_or_a_table():
    schema = parse_schema(
        '[fields]\nsurname = { kind = "name", weight = 2 }\n"Date of birth" = "date"\n"Straße" = "text"'
    )
    assert [(field.kind, field.weight) for field in schema.fields.values()] == [
        (Kind.NAME, 2),
        (Kind.DATE, 1),
        (Kind.TEXT, 1),
    ]
    assert Schema.model_validate_json(schema.model_dump_json()) == schema


@pytest.mark.parametrize(
    ("profile", "encoding", "bits"),
    [("filters", "", 1024), ("filters", "fold = true", 512), ("paper", "", 1000), ("paper", "fold = true", 500)],
)
def test_filter_length(profile, encoding, bits):
    assert parse_schema(f'[encoding]\n{encoding}\n[fields]\na = "name"', profile).filter_bits == bits


def test_markers_of_missing_values_need_no_quotes_or_brackets():
    schema = parse_schema('missing = "unknown"\n[fields]\nborn = { kind = "date", missing = [1900-01-01, -99] }')
    assert schema.missing == ("unknown",)
    assert schema.fields["born"].missing == ("1900-01-01", "-99")


def test_faults_are_reported_together():
    message = faults('[fields]\nID = "code"\nborn = "dat"\nsurname = { kind = "name", wieght = 2 }\nsex = 3')
    assert "fields.ID: `id` is each owner's own row ID" in message
    assert "fields.born.kind: should be 'name', 'date'" in message
    assert "fields.surname.wieght: there is no such setting" in message
    assert "fields.sex: write a kind in quotes" in message


def test_conflicts_are_reported_together():
    message = faults(
        '[encoding]\nprofile = "paper"\nsalt = "year"\n'
        '[fields]\nbirth_date = "date"\nBirthDate = { kind = "date", weight = 2 }'
    )
    assert "fields.BirthDate: this would read the same column as birth_date" in message
    assert "encoding.salt: should be the name of one of the fields" in message
    assert "the paper's profile has no weights" in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[fields]\na = name", "not valid TOML"),
        ("", "fields: this is missing"),
        ("fields = 3", "fields: should be a table"),
        ("[fields]", "between 1 and 50 fields"),
        ("[fields]\n" + "".join(f'f{n} = "code"\n' for n in range(51)), "between 1 and 50 fields"),
        ('encoding.profile = "paper"\n[fields]\n' + "".join(f'f{n} = "code"\n' for n in range(11)), "at most 10"),
        ('encoding = "paper"\n[fields]\na = "name"', "encoding: should be a table"),
        ('version = 3\n[fields]\na = "name"', "version: should be 1 or 2"),
        ('version = 2\nencoding.profile = "paper"\n[fields]\na = "name"', "belongs to version 1"),
        ('[fields]\n"a=b" = "name"', "name a field with"),
        ('[fields]\n"Íd" = "code"', "own row ID"),
        ('[fields]\n"__" = "name"', "name a field with"),
        ('[fields]\na = { kind = "name", weight = 0 }', "weight: should be at least 0.01"),
        ('[fields]\na = { kind = "name", weight = nan }', "weight: should be a finite number"),
        ('[fields]\na = { kind = "name", weight = true }', "weight: should be a number"),
        ("missing = " + "[" * 5000 + "]" * 5000, "limit of 20 levels"),
        ("missing = " + "[" * 30 + "]" * 30, "limit of 20 levels"),
        ("fields = " + "{ a = " * 5000, "limit of 20 levels"),
        ("a" + " . 'b c'.d" * 20_000 + " = 1", "limit of 20 levels"),
        ('fields.a = { kind = "name", weight = ' + "9" * 9000 + " }", "limit of 100 digits"),
        ("missing = [0x" + "f" * 9000 + "]", "limit of 100 digits"),
        ("".join(f"k{n} = 1\n" for n in range(1000)), ", and more"),
        ('[fields]\na = { kind = "date", tolerance = 3 }', 'only a field of the kind "number"'),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_names_its_cause(text, cause):
    assert cause in faults(text)
