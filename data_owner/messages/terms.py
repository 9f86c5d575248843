"""A project's terms and who can learn what under them, for someone who is no cryptographer."""

from collections.abc import Iterator

from pydantic import ValidationError

from data_owner.messages.deliveries import delivery_words
from data_owner.messages.encodings import Line, encoding_words
from data_owner.messages.errors import Caution, Note
from protocol.amendments import Amendment
from protocol.errors import InputError, plain_faults
from protocol.schema import FieldSpec, Schema
from protocol.terms import Delivery, Origin, Pairing, Terms

# What an owner can choose, where the term's own name does not say it.
_SUBJECTS = {
    "filter_bits": "the length of the filters",
    "keep_days": "the number of days to keep the study",
    "max_records": "the most people that an owner may send",
    "max_submissions": "the cap on submissions",
    "max_variants": "the most names and addresses of one person",
    "pairs": "the choice of pairs",
    "standing": "the choice of a standing study",
    **dict.fromkeys(("parties", "add", "reinvite", "remove"), "the list of owners"),
}


def refusal_of_terms(error: ValidationError) -> InputError:
    """Why the terms or the amendment that an owner has chosen cannot be, in sentences."""
    sentences = []
    for fault, words in plain_faults(error.errors()):
        term, *entry = fault["loc"] or [""]
        subject = term and _SUBJECTS.get(term, f"the {term.replace('_', ' ')}")
        sentence = f"{'a name in ' if entry else ''}{subject} {words}".strip()
        sentences.append(f"{sentence[0].upper()}{sentence[1:]}.")
    return InputError(" ".join(dict.fromkeys(sentences)), code="terms-faults")


def term_rows(terms: Terms, schema: Schema | None, submissions_left: int | None = None) -> dict[str, str]:
    """Each term by its label, with what it discloses."""
    encoding = encoding_words(terms)
    pairs = "one-to-one" if terms.pairs is Pairing.ONE_TO_ONE else "all: a person may have several partners"
    rows = {
        "Fields": _fields(schema, terms),
        "Gold field": _gold(schema),
        "Expected": _expectations(schema) if schema else "",
        "Encoding": encoding.description,
        "Threshold": encoding.threshold(),
        **(_of_a_study(terms, schema, submissions_left) if terms.result is Delivery.KEYS else {"Pairs": pairs}),
        "Method": encoding.method(),
        "Records": f"at most {terms.max_records:,} people from each owner",
        "Variants": _variants(terms),
        "Grades": _grades(terms),
        "Calibration": encoding.calibration(),
    }
    return {label: text for label, text in rows.items() if text}


def changes_of(amendment: Amendment, before: Terms | None = None) -> tuple[str, ...]:
    """A sentence for each thing that an amendment does. One that is still open is compared with the terms `before`."""
    cap, days, shift = amendment.max_submissions, amendment.keep_days, ""
    if days and before and before.keep_days and (gain := days - before.keep_days):
        shift = f", which is {_days(abs(gain))} {'later' if gain > 0 else 'sooner'} than was agreed"
    return (
        *(f"{name} joins the study, and gets the owners' secret." for name in amendment.add),
        *(f"The home of {name} is locked out, and a new one gets the owners' secret." for name in amendment.reinvite),
        *(f"{name} is removed, and its records are erased at the linkage unit." for name in amendment.remove),
        *([f"Each owner may send records {cap:,} times."] if cap else []),
        *([f"The study is erased {_days(days)} after its creation{shift}."] if days else []),
    )


def _days(count: int) -> str:
    return "1 day" if count == 1 else f"{count:,} days"


def what_the_unit_can_do(terms: Terms) -> Note:
    """What every owner is told before it invites or joins."""
    encoding = encoding_words(terms)
    return (Caution if encoding.needs_trust else Note)(encoding.sent_as, code="sent-as")


def who_learns_what(terms: Terms) -> Iterator[Line]:
    """Paragraphs, labelled by the party that they are about. It is docs/threat-model.md in short."""
    encoding = encoding_words(terms)
    names = ["It learns the parties' names."] if terms.parties else []
    gold = ["It sees who has a gold number, and which owners' people have the same one."] if terms.gold else []
    yield "Linkage unit", " ".join([*encoding.unit_learns(), *names, *encoding.unit_also_learns(), *gold])
    fields = encoding.hidden_of_the_fields
    yield "", f"It is not given anybody's name, other values or ID, {fields}, the purpose, or the owners' secret."
    yield (
        "",
        f"Encodings are pseudonymised data, not anonymous data. {encoding.without_the_key} One that colludes with an "
        "owner can decode the encodings.",
    )
    yield "Each owner", " ".join(_owner_learns(terms))
    if encoding.owner_learns:
        yield "", encoding.owner_learns
    if terms.result is Delivery.KEYS and terms.filters is Origin.PIVOTLINK:
        yield (
            "A recipient",
            "It learns the exported columns, and which rows of the owners' exports are one person. The linkage unit "
            "cannot derive its pseudonyms, and they differ from every other recipient's. Every owner can derive them "
            "for its own people. A recipient may still recognise a person, or a row of another export, by rare values.",
        )
    yield "The network", "With TLS, it learns who calls the linkage unit, when, and roughly how much they send."


def _owner_learns(terms: Terms) -> Iterator[str]:
    delivery = delivery_words(terms)
    yield delivery.owner_learns
    if terms.standing:
        yield (
            "It sees when a run follows a submission. A person key that changes hints that another owner holds that "
            "person, and so does one that comes back when a withdrawn person is let back in."
        )
    if terms.grades or terms.probabilities:
        yield f"With grades, {_grades(terms)}."
    if terms.gold:
        yield "It learns the precision and recall that the gold numbers measure, if each rests on 100 people or more."
    yield f"It is not given {delivery.owner_is_not_given}."


def _of_a_study(terms: Terms, schema: Schema | None, left: int | None) -> dict[str, str]:
    rows = {
        "Result": "person keys: each owner gets a random one for each of its people, matched or not. Nobody is told "
        "who else holds a person, but owners who compare their person keys or exports learn it",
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
        rows["Top-ups"] = encoding_words(terms).top_ups
    if schema:
        rows["Secret"] = (
            "every party gets the one secret of the encoding, and may keep it after leaving. Any party, together with "
            "the linkage unit, could decode everyone's records"
        )
    return rows


def _variants(terms: Terms) -> str:
    if terms.max_variants == 1:
        return "one for each person, so former names and addresses do not count"
    return (
        f"up to {terms.max_variants} for each person: former names and addresses, and short forms of a long name. "
        f"{encoding_words(terms).variants_seen}"
    )


def _grades(terms: Terms) -> str:
    if terms.probabilities and terms.result is Delivery.KEYS:
        if not terms.match_keys:
            return "none, and the column certainty is blank, since with filters it would show who was linked"
        return (
            "each person key comes with its certainty, the chance that it is right. One below 1 shows that another "
            "owner holds somebody similar, or this very person, and so does one that changes between runs"
        )
    if terms.probabilities:
        return (
            "each link is marked sure or doubtful, and has its probability, which shows both owners how well the two "
            f"records agree. {encoding_words(terms).differs_shows.removesuffix('.')}"
        )
    if terms.grades:
        return "each link is marked sure or doubtful, which shows both owners roughly how well the two records agree"
    return "none"


def _fields(schema: Schema | None, terms: Terms) -> str:
    if not schema:
        return f"none: each owner brings filters of {terms.filter_bits:,} bits, made elsewhere"
    return ", ".join(f"{name} ({_settings(field)})" for name, field in schema.fields.items())


def _gold(schema: Schema | None) -> str:
    if not (schema and schema.gold):
        return ""
    return (
        f"{', '.join(schema.gold)}, which measures the links and plays no part in making them. The linkage unit gets "
        "a keyed tag of each number, so it sees who has one, and which owners' people have the same. Every owner is "
        "told the precision and recall, if each rests on 100 people or more"
    )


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
