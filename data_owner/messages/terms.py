"""A project's terms, each with what it discloses, for someone who is no cryptographer."""

from protocol.schema import FieldSpec, Schema
from protocol.terms import Delivery, Method, Pairing, Terms

_MATCH_KEYS = (
    "match keys, 1 KB for each person. The linkage unit is told how much each field is assumed to say, its weight, and "
    "whether it is personal, an identifier or required, but no name or value. It learns your number of people, what "
    "strangers score in your file, and which slots any two owners' people share, and so in which fields they agree. "
    "With 100 links or more, every owner is told roughly how often each field agrees"
)


def term_rows(terms: Terms, schema: Schema | None, submissions_left: int | None = None) -> dict[str, str]:
    """Each term by its label."""
    pairs = "one-to-one" if terms.pairs is Pairing.ONE_TO_ONE else "all: a person may have several partners"
    return {
        "Fields": _fields(schema, terms),
        **({"Expected": expected} if schema and (expected := _expectations(schema)) else {}),
        **({"Encoding": _MATCH_KEYS} if terms.match_keys else {}),
        "Threshold": _threshold(terms),
        **(_of_a_study(terms, schema, submissions_left) if terms.result is Delivery.KEYS else {"Pairs": pairs}),
        "Method": _method(terms),
        "Records": f"at most {terms.max_records:,} people from each owner",
        "Variants": _variants(terms),
        "Grades": _grades(terms),
        **({} if terms.match_keys else {"Calibration": _calibration(terms)}),
    }


def _of_a_study(terms: Terms, schema: Schema | None, left: int | None) -> dict[str, str]:
    rows = {
        "Result": "keys: each owner gets a random key for each of its people, matched or not. Nobody is told who else "
        "holds a person, but owners who compare their keys or exports learn it",
        "Standing": "no: each owner sends one file, and the linkage unit erases the encodings after one run",
    }
    if terms.standing:
        rows["Standing"] = (
            f"owners may add, correct and withdraw people. The linkage unit keeps the encodings for up to "
            f"{terms.keep_days:,} days, and sees which change and when. If one of your person keys changes, that "
            "hints that another owner holds the person"
        )
        rows["Submissions"] = (
            f"each owner may send records {terms.max_submissions:,} times, and each time can test for people. "
            f"{'' if left is None else f'You have {left:,} left. '}Withdrawals are always taken"
        )
        if terms.match_keys:
            rows["Top-ups"] = (
                "a file need hold only the changes, but each sends all your people again. The linkage unit sees "
                "which slots have changed, also for people who only share a value with someone who came or went"
            )
    if schema:
        rows["Study key"] = (
            "every party gets the one key of the encoding, and may keep it after leaving. Any party, together with "
            "the linkage unit, could decode everyone's records"
        )
    return rows


def _method(terms: Terms) -> str:
    if terms.match_keys:
        return "a join of the slots"
    return f"lsh: aims to find {terms.recall:.2%} of the pairs" if terms.method is Method.LSH else terms.method


def _variants(terms: Terms) -> str:
    if terms.max_variants == 1:
        return "one for each person, so former names and addresses do not count"
    seen = (
        "They take turns at the person's slots, so the linkage unit is not told how many there are"
        if terms.match_keys
        else "The linkage unit sees how many each person has and how alike they are. Each is one more try at a match"
    )
    return (
        f"up to {terms.max_variants} for each person: former names and addresses, and short forms of a long name. "
        f"{seen}"
    )


def _grades(terms: Terms) -> str:
    if not terms.grades:
        return "none"
    return "each link is marked sure or doubtful, which shows both owners roughly how well the two records agree"


def _calibration(terms: Terms) -> str:
    if not (figures := terms.calibration):
        return "none"
    return (
        f"to allow for blanks and common values, the linkage unit is told that a complete record sets about "
        f"{figures.complete_bits} bits, that a household shares {figures.household_share:.0%} of them, and that close "
        f"relatives differ in {figures.personal_share:.0%}. That hints at the kinds of fields, but at nobody's values"
    )


def _fields(schema: Schema | None, terms: Terms) -> str:
    if not schema:
        return f"none: each owner brings filters of {terms.filter_bits:,} bits, made elsewhere"
    return ", ".join(f"{name} ({_settings(field)})" for name, field in schema.fields.items())


def _settings(field: FieldSpec) -> str:
    weight = "" if field.weight == 1 else f", weight {field.weight:g}"
    return f"{field.kind}{weight}{', required' if field.required else ''}"


def _expectations(schema: Schema) -> str:
    lines = []
    for name, field in schema.fields.items():
        expect = field.expect
        parts = [
            " or ".join(expect.values),
            "{} to {}".format(*expect.years) if expect.years else "",
            f"shaped {' or '.join(expect.shapes)}" if expect.shapes else "",
            "" if expect.max_missing is None else f"at most {expect.max_missing:.0%} missing",
        ]
        if any(parts):
            lines.append(f"{name} {', '.join(filter(None, parts))}")
    return "; ".join(lines)


def _threshold(terms: Terms) -> str:
    if terms.match_keys:
        return "auto: chosen from what strangers score in the owners' own files"
    if terms.threshold == "auto":
        return f"auto: chosen from the data, and no lower than {terms.measure.title()} {terms.floor}"
    return f"{terms.measure.title()} {terms.threshold} or more"
