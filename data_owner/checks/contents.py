"""Signs that a field holds something else than its name says. They need no expectations, and no list of names.

The evidence is the form of the values, the headers, and what goes with what in the file: a given name with a sex, a
surname with an address, and an address with a postcode. No message holds a value of the file.
"""

from collections.abc import Iterator
from math import lgamma, log
from typing import NamedTuple

import polars as pl

from data_owner.checks.sample import SEX, Sample, field_with, street_field
from data_owner.cleaning.evidence import SLIPS
from data_owner.cleaning.words import clean_category
from data_owner.columns.headers import CLINICAL, NAME, PLACE, Attribute, attributes_of, means, topic_of, topics_of
from data_owner.columns.vocabulary import SEX_SYNONYMS
from data_owner.messages.errors import Caution, Note
from protocol.schema import Kind, Schema
from protocol.text import header_key

_JUDGED = 2_000  # values, taken evenly from the sample
_MANY, _MOST = 0.3, 0.6  # of the values. Scanning errors put one digit into fewer than most, and two into few
_SOME_DIGESTS, _NEARLY_ALL = 0.05, 0.9

# The patterns are for cleaned values, which are lower-case words.
_NUMBERED = r"\b([a-z]{3,})[0-9]+\b"  # Anna974, as generated patients are called
_MIXED = r"(?:[0-9] ?[a-z].*){2}"  # digits all through it
_CODES = r"^(?:[a-z]{0,3}(?:[0-9][a-z]{0,3})+(?: |$))+$|^[a-z][0-9]{2} "  # c50 9, 250 00, and c50 9 before its words
_HOUSE_NUMBER = r"\b[0-9]+[a-z]?\b"
_ROUNDED = r"^[1-9][0-9]{2,5}0{4,}$"  # 4.73E+09, as a narrow column shows it
_SHORTEST_DIGEST = 16  # characters
# The Greek and Latin that medicine has in most languages, and the commonest English of diagnoses.
_DISEASE = (
    r"cancer|[ck]ar[czt]+inom|neoplas|malign|melanom|l[iy]m(?:ph|f)om|leu[ck](?:a|e|ae)mi|sar[ck]om|tumou?r|diabet"
    r"|[hg][iy]perten[sz]|[hg][iy]perton|pne[uv]mon|neumon|infar[ck]?t|fra[ckt]tur|\basth?m[ae]\b|sepsis"
    r"|infe[ckz]|insuf+i[cz]|s[iy]ndrom|ch?ronic|chronisch|\ba[ck]ute?\b|fibril|arthr|bron[ck]h?it|appendi|\bangina"
    r"|depres|demen[tcz]|epilep|\banae?mi|disease|disorder|failure|injury|stroke\b|unspecified|\bpain\b|\bcopd\b"
)

# Two people drawn by chance have one diagnosis more often than this, and one street or one long name less often.
_CONCENTRATED = 0.01
_PHRASE = 14  # characters on average. Common names are shorter, even as Nguyen Thi
_ENOUGH_PEOPLE, _ENOUGH_PAIRS = 50, 20
_UNRELATED = 0.05  # of the way from chance to always, as Cohen's kappa counts

_NAME_WITH_SEX, _ENDING_WITH_SEX = 0.7, 0.3  # how far a given name, and its last letter, settle the sex
_PEOPLE_A_NAME = 6  # at most are counted, so that Singh and Kaur do not speak for all surnames
_SURE = log(3_000)  # odds
_STEM = 4  # letters, in which Ivanov and Ivanova agree
_ONE_SUFFIX = 0.05  # the chance that two different names end in the same three letters
_FAR_MORE = 4  # times

_ONE_SEX = 0.95  # of the values. The others may be slips, or neither
_SECOND_SEX = 0.05


class Sign(NamedTuple):
    """What looks wrong, and whether it stops the run."""

    caution: Note
    stops: bool


def of_contents(name: str, schema: Schema, sample: Sample) -> Iterator[Sign]:
    """What shows that a name or a street address is read from a column of something else."""
    attribute, values = attributes_of(schema)[name], sample.values[name].drop_nulls()
    values = values.gather_every(1 + len(values) // _JUDGED)
    if values.is_empty():
        return
    if schema.fields[name].kind is Kind.NAME and (attribute is not Attribute.FULL_NAME or topic_of(name) is NAME):
        yield from _not_names(name, values, sample)
    elif name == street_field(schema):
        yield from _not_addresses(name, values, schema, sample)


def _exceed(marks: pl.Series, share: float) -> bool:
    return marks.sum() > max(SLIPS, share * len(marks))


def _holds(name: str, what: str) -> Sign:
    return Sign(Caution(f"{name}: {what}.", code="wrong-contents", field=name), stops=True)


def _digests(values: pl.Series) -> pl.Series:
    """Hexadecimal, base64, UUIDs or random letters. Short ones are stopped as codes.

    A Chinese address is letters and digits in one word too, but digests have one length.
    """
    lengths = values.str.len_bytes().cast(pl.Int32)
    is_long = lengths >= _SHORTEST_DIGEST
    if _exceed(is_plain := is_long & ~values.str.contains(" ") & (lengths == lengths.median()), _NEARLY_ALL):
        return is_plain
    is_mixed = is_long & values.str.contains(_MIXED)
    is_usual = is_mixed & ((lengths - (lengths.filter(is_mixed).median() or 0)).abs() <= 1)
    return is_usual & _exceed(is_usual.filter(is_mixed), _NEARLY_ALL)


def _not_names(name: str, values: pl.Series, sample: Sample) -> Iterator[Sign]:
    bare = values.str.replace_all(_NUMBERED, "$1")
    digits, has_number = bare.str.count_matches("[0-9]"), bare.str.contains(_HOUSE_NUMBER)
    if _exceed(digests := _digests(values), _SOME_DIGESTS):
        cause = f"{name}: {digests.sum() / len(values):.0%} of the values look like digests, and not like names."
        yield Sign(Caution(cause, code="names-are-digests", field=name), stops=_exceed(digests, _MANY))
    is_of_one_length = _exceed(values.str.len_bytes() == values.str.len_bytes().median(), _MOST)
    if _exceed((digits > 1) | has_number, _MANY) or _exceed(digits > 0, _MANY if is_of_one_length else _MOST):
        is_address = _exceed(has_number & bare.str.contains(r"\b[a-z]{4,}\b"), _MANY)
        like = "addresses" if is_address else "codes, such as diagnoses, IDs or short digests"
        yield _holds(name, f"the values look like {like}, and not like names")
    if _exceed(values.str.contains(_DISEASE), _MANY):
        yield _holds(name, "the values look like diagnoses, and not like names")
    for header in sample.columns.headers_of(name):
        topics = topics_of(header)
        if header_key(header) != header_key(name) and NAME not in topics and {PLACE, CLINICAL}.intersection(topics):
            yield _holds(name, f"it is read from the column {header!r}, whose header is no name's")
    surname_and_given = tuple(field_with(sample.schema, each) for each in (Attribute.SURNAME, Attribute.GIVEN_NAME))
    for other, spec in sample.schema.fields.items():
        # A former surname is mostly the present one, but a given name is not.
        is_unlike = spec.kind is not Kind.NAME or (name, other) == surname_and_given
        if is_unlike and _exceed(sample.values[name] == sample.values[other], _MOST):
            yield _holds(name, f"most of the values are the same as those of {other}")
    if values.str.len_bytes().sum() >= _PHRASE * len(values) and _is_concentrated(sample.people[name]):
        yield _holds(name, "many people share a few long phrases, as they do diagnoses or wards")


def _not_addresses(name: str, values: pl.Series, schema: Schema, sample: Sample) -> Iterator[Sign]:
    if _exceed(values.str.contains(_CODES) | _digests(values), _MOST):
        yield _holds(name, "the values look like codes, such as diagnoses, and not like addresses")
    if _exceed(values.str.contains(_HOUSE_NUMBER), _MOST):
        return
    topics = [topic for header in sample.columns.headers_of(name) for topic in topics_of(header)]
    if _exceed(values.str.contains(_DISEASE), _MANY) or (CLINICAL in topics and PLACE not in topics):
        yield _holds(name, "the values look like diagnoses, and not like addresses")
    # Villages and care homes are shared too, but they go with their postcodes, and people stay in them.
    if _is_concentrated(sample.people[name]):
        few = "a few values without house numbers are shared by many people"
        postcode = field_with(schema, Attribute.POSTCODE)
        if sample.changes_within_people(name):
            yield _holds(name, f"{few}, and change from one row of a person to the next")
        elif postcode and _are_unrelated(sample.people.select(name, postcode).drop_nulls()):
            yield _holds(name, f"{few}, and have nothing to do with {postcode}")


def of_personal_numbers(name: str, values: pl.Series) -> Iterator[Sign]:
    """What shows that these are not numbers of which each person has their own."""
    values = values.drop_nulls()
    if _exceed(values.str.contains(_ROUNDED), _MOST):
        cause = f"{name}: most of the numbers end in zeros, and a spreadsheet has probably rounded them."
        yield Sign(Caution(cause, code="rounded-numbers", field=name), stops=True)
    if _exceed(~values.str.contains("[0-9]") & (values.str.len_bytes() < _PHRASE), _MOST):
        yield _holds(name, "the values look like words, and not like personal numbers")


def _chance(values: pl.Series) -> float:
    """That two of these people have the same value."""
    counts = values.drop_nulls().unique_counts().cast(pl.Float64)
    people = float(counts.sum())
    return float((counts * (counts - 1)).sum()) / (people * (people - 1)) if people > 1 else 1


def _is_concentrated(values: pl.Series) -> bool:
    return values.count() >= _ENOUGH_PEOPLE and _chance(values) > _CONCENTRATED


def _agreements(people: pl.DataFrame, shared: str, compared: str) -> pl.Series:
    """For each person, whether the one before with the same `shared` value has the same `compared` value too."""
    ordered = people.sort(shared, maintain_order=True)
    return (ordered[compared] == ordered[compared].shift()).filter(ordered[shared] == ordered[shared].shift())


def _are_unrelated(people: pl.DataFrame) -> bool:
    """Whether neither of two columns says anything of the other, where the file has enough to show it."""
    judged = []
    for shared, compared in (people.columns, people.columns[::-1]):
        agreements, chance = _agreements(people, shared, compared), _chance(people[compared])
        if chance > 0.5:
            return False
        if len(agreements) >= _ENOUGH_PAIRS:
            spread = 3 * (chance / len(agreements)) ** 0.5
            judged.append(agreements.sum() / len(agreements) < chance + _UNRELATED * (1 - chance) + spread)
    return bool(judged) and all(judged)


def of_exchanged_names(name: str, schema: Schema, sample: Sample) -> Iterator[Sign]:
    """For the given name's field. The values overrule the headers, since to cross those is the remedy."""
    given, surname = field_with(schema, Attribute.GIVEN_NAME), field_with(schema, Attribute.SURNAME)
    if name != given or not surname or surname in sample.columns.accepted:
        return
    ours, theirs = ("+".join(sample.columns.headers_of(field)) for field in (given, surname))
    people = sample.people.drop_nulls([given, surname]).unique([given, surname], keep="first", maintain_order=True)
    people = people.filter(pl.min_horizontal(pl.col(given, surname).str.len_bytes()) > 1)  # initials show nothing
    by_sex, by_home = _by_sex(people, given, surname), _by_household(people, given, surname, schema)
    if by_sex > 0:
        why = f"the values of {surname} go with people's sex as given names do, and those of {given} do not"
    elif by_home > 0 and not by_sex:
        why = f"people at one address share their {given}, and not their {surname}"
    elif _is_headed(ours, Attribute.SURNAME) and _is_headed(theirs, Attribute.GIVEN_NAME) and not (by_sex or by_home):
        why = f"they are read from the columns {ours!r} and {theirs!r}"
    else:
        return
    crossed = f"{given}={theirs}\n{surname}={ours}" if ours != theirs else None
    cause = f"{given} and {surname} seem to be exchanged: {why}."
    yield Sign(Caution(cause, code="names-exchanged", field=given, columns=crossed), stops=True)


def _is_headed(header: str, attribute: Attribute) -> bool:
    return means(header_key(header), attribute)


def _by_sex(people: pl.DataFrame, given: str, surname: str) -> int:
    """1 if the surnames go with sex as given names do, -1 if the given names do, and 0 if the file does not show."""
    if SEX not in people.columns or _chance(people[SEX]) >= _ONE_SEX:
        return 0
    people = people.drop_nulls(SEX).with_columns(pl.col(SEX) == people[SEX].drop_nulls().mode().min())
    share, odds, suffixes = int(people[SEX].sum()) / people.height, [], []
    for field in (given, surname):
        rank = pl.int_range(pl.len()).over(field)
        by_name = people.filter(rank < _PEOPLE_A_NAME).select(field, SEX)
        names = people.filter(rank == 0).select(pl.col(field).str.strip_chars_end("0123456789"), SEX)
        by_ending = names.with_columns(pl.col(field).str.tail(1))
        suffixes.append(_chance(names[field].str.tail(3)) if names.height >= _ENOUGH_PEOPLE else None)
        odds.append(_odds(by_name, share, _NAME_WITH_SEX) + _odds(by_ending, share, _ENDING_WITH_SEX))
    if min(odds) > _SURE and suffixes[0] is not None and suffixes[1] is not None:
        # Where surnames have a form for each sex, they also have a few suffixes, such as -ova.
        return _outnumbers(suffixes[0], suffixes[1], _ONE_SUFFIX)
    return (odds[1] > _SURE and odds[0] <= 0) - (odds[0] > _SURE and odds[1] <= 0)


def _outnumbers(one: float, other: float, least: float) -> int:
    """1 if the first is far greater than the second, -1 if it is the other way round, and else 0."""
    return (one > max(least, _FAR_MORE * other)) - (other > max(least, _FAR_MORE * one))


def _odds(people: pl.DataFrame, share: float, correlation: float) -> float:
    """The log odds that each value of the first column has its own share of one sex, against all having `share`.

    That is a beta-binomial model against a binomial one. `correlation` is that of two people with the same value.
    """
    groups = people.group_by(people.columns[0]).agg(size=pl.len(), of_sex=pl.sum(SEX)).group_by("size", "of_sex").len()
    weight = 1 / correlation - 1

    def rising(start: float, steps: int) -> float:
        return lgamma(start + steps) - lgamma(start)

    total = 0.0
    for size, of_sex, count in groups.iter_rows():
        parts = ((share, of_sex), (1 - share, size - of_sex))
        total += count * (sum(rising(weight * p, n) - n * log(p) for p, n in parts) - rising(weight, size))
    return total


def _by_household(people: pl.DataFrame, given: str, surname: str, schema: Schema) -> int:
    """1 if those who live together share their given names, -1 if their surnames, and 0 if the file does not show."""
    if not (street := street_field(schema)):
        return 0
    home = pl.concat_str(street, *filter(None, [field_with(schema, Attribute.POSTCODE)]), ignore_nulls=True)
    stems = people.drop_nulls(street).select(pl.col(given, surname).str.head(_STEM), home.alias(street))
    givens, surnames = (_agreements(stems, street, field) for field in (given, surname))
    only_given, only_surname = int((givens & ~surnames).sum()), int((surnames & ~givens).sum())
    return _outnumbers(only_given, only_surname, max(_ENOUGH_PAIRS, _MANY * len(givens)))


def of_one_sex(name: str, counts: dict[str, int], sample: Sample) -> Iterator[Sign]:
    """A maternity ward has one sex too. So it stops the run only where a column of the file shows a second."""
    commonest = max(counts, key=lambda value: counts[value])
    if counts[commonest] < _ONE_SEX * sum(counts.values()):
        return
    for header in sample.cells:
        if header in sample.columns.headers_of(name) or means(header_key(header), Attribute.SEX):
            cells = sample.cells[header]
            cells = cells.filter(sample.values[name].head(len(cells)) == commonest).drop_nulls()
            cells = cells.sample(min(len(cells), _JUDGED), seed=0)
            codes = pl.Series([clean_category(cell, SEX_SYNONYMS) for cell in cells], dtype=pl.String)
            others = codes.filter(~codes.is_in(["", "u", "9", "unknown"])).unique_counts().sort()[:-1]
            if others.sum() > max(SLIPS, _SECOND_SEX * len(codes)):
                cause = f"{name}: nearly everybody is given one sex, though the column {header!r} has several codes."
                yield Sign(Caution(cause, code="sexes-merged", field=name, header=header), stops=True)
    if counts[commonest] >= _ENOUGH_PEOPLE:
        cause = f"{name}: nearly everybody has the same sex. If that is not true of these people, links will be lost."
        yield Sign(Note(cause, code="one-sex", field=name), stops=False)
