"""Who can learn what under a project's terms. It is docs/threat-model.md in short, and changes with it."""

from collections.abc import Iterator

from protocol.terms import Delivery, Origin, Terms


def who_learns_what(terms: Terms) -> Iterator[tuple[str, str]]:
    """Paragraphs, each with the party that it is about, or with no label where it goes on about the same party."""
    is_study = terms.result is Delivery.KEYS
    yield "Linkage unit", " ".join(_of_match_keys(terms) if terms.match_keys else _of_filters(terms))
    fields = "the fields' names" if terms.match_keys else "the fields"
    yield "", f"It is not given anybody's name, other values or ID, {fields}, the purpose, or the owners' key."
    yield (
        "",
        "Encodings are pseudonymised data, not anonymous data. A linkage unit with a list of the same population may "
        "recognise some people without the key. One that colludes with an owner can decode the encodings.",
    )
    yield "Each owner", " ".join(_in_a_study(terms) if is_study else _in_pairs(terms))
    if terms.match_keys:
        yield "", "With 100 links or more, it learns in what share of them each field agrees, to the nearest 5%."
    if is_study and terms.filters is Origin.PIVOTLINK:
        yield (
            "A recipient",
            "It learns the exported columns, and which rows of the owners' exports are one person. The linkage unit "
            "cannot derive its pseudonyms, and they differ from every other recipient's. Every owner can derive them "
            "for its own people. A recipient may still recognise a person, or a row of another export, by rare values.",
        )
    yield "The network", "With TLS, it learns who calls the linkage unit, when, and roughly how much they send."


def _of_filters(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms and "
        "encodings, how alike any two encodings are, and which people are linked."
    )
    if terms.parties:
        yield "It learns the parties' names."
    if terms.max_variants > 1:
        yield "It sees how many encodings a person has, which shows that their name or address has varied."
    if terms.calibration:
        yield "Three figures in the terms hint at the kinds of fields."
    if terms.standing:
        yield "It sees which pseudonyms each submission adds, corrects or withdraws, and how much each changed."


def _of_match_keys(terms: Terms) -> Iterator[str]:
    yield (
        "It learns the terms, the times and network addresses, how many people each owner sends, their pseudonyms and "
        "encodings, and a histogram of what strangers score in each owner's file. The terms give each field's assumed "
        "entropy and weight, and say which are personal or required, so it can guess what most fields are. "
        "No tag repeats within an upload, except by chance. Across uploads, it sees which people share which slots, "
        "and so which are linked, in which fields they agree, and who may be a relative or a namesake of whom."
    )
    if terms.parties:
        yield "It learns the parties' names."
    if terms.standing:
        yield (
            "It sees which pseudonyms each submission adds or withdraws, and which slots of each have changed. That "
            "shows which fields were corrected, and hints at who shares values with a person who came, changed or went."
        )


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
