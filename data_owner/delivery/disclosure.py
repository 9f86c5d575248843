"""Who can learn what under a project's terms. It is docs/threat-model.md in short, and changes with it."""

from collections.abc import Iterator

from protocol.terms import Delivery, Origin, Terms


def who_learns_what(terms: Terms) -> Iterator[tuple[str, str]]:
    """Paragraphs, each with the party that it is about, or with no label where it goes on about the same party."""
    is_study = terms.result is Delivery.KEYS
    unit = [
        "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms and "
        "encodings, how alike any two encodings are, and which people are linked."
    ]
    if terms.parties:
        unit.append("It learns the parties' names.")
    if terms.max_variants > 1:
        unit.append("It sees how many encodings a person has, which shows that their name or address has varied.")
    if terms.calibration:
        unit.append("Three figures in the terms hint at the kinds of fields.")
    if terms.standing:
        unit.append("It sees which pseudonyms each submission adds, corrects or withdraws, and how much each changed.")
    yield "Linkage unit", " ".join(unit)
    yield (
        "",
        "It is not given anybody's name, other values or ID, the fields, the purpose, or the owners' key.",
    )
    yield (
        "",
        "Encodings are pseudonymised data, not anonymous data. A linkage unit with a list of the same population may "
        "recognise some people without the key. One that colludes with an owner can decode the encodings.",
    )
    yield "Each owner", " ".join(_in_a_study(terms) if is_study else _in_pairs(terms))
    if is_study and terms.filters is Origin.PIVOTLINK:
        yield (
            "A recipient",
            "It learns the exported columns, and which rows of the owners' exports are one person. The linkage unit "
            "cannot derive its pseudonyms, and they differ from every other recipient's. Every owner can derive them "
            "for its own people. A recipient may still recognise a person, or a row of another export, by rare values.",
        )
    yield "The network", "With TLS, it learns who calls the linkage unit, when, and roughly how much they send."


def _in_a_study(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the purpose, the fields, a key for each of its own people, which of its own people are taken for "
        "one, who has joined, sent or left, and the estimated share of false links. A key does not show whether "
        "another owner holds that person. Owners who compare their keys learn whom they share."
    )
    if terms.standing:
        yield (
            "It sees when a run follows a submission. A key that changes hints that another owner holds that person, "
            "and a key that comes back when a withdrawn person is sent again shows it."
        )
    yield "It is not given another owner's IDs, encodings or counts."


def _in_pairs(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the fields, which of its own people the other owner holds, the other's pseudonyms for them, the "
        "threshold, and the estimated share of false links. By sending invented records, it can test for given people."
    )
    if terms.grades:
        yield "A link's grade shows roughly how well the two records agree."
    yield "It is not given the other's IDs, encodings, count or unlinked people."
