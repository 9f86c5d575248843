"""A file's figures, each beside the range that a sound file has, and the verdict on the file."""

from collections.abc import Iterator
from typing import NamedTuple

from data_owner.records.inspection import Examination
from data_owner.records.inspection.contradictions import often_missing
from data_owner.records.inspection.coverage import MANY, Coverage
from data_owner.records.schemes.v2.attributes import attributes_of
from data_owner.reports.groups import SMALL, told
from data_owner.reports.rehearsal import FEWEST_PEOPLE, Rehearsal
from data_owner.reports.rendering import Tone, Verdict

SET_ASIDE = 0.02  # of the rows; more than a few footers and unknown patients
_MISREAD = 0.05  # of a field's cells; a typing error in every tenth date makes fewer impossible
_REPEATED = 0.05  # of the filters; a sound register has fewer people under a second number
_FILL = 0.15, 0.5  # a complete record sets 27% of a filter, and one of the paper's profile about 36%
_GINI = 0.5  # of the bit frequencies; the public tasks of docs/quality.md have far less
_RECALL = 0.95  # in the rehearsal at the usual error rate; five fields give about 0.99


class Figure(NamedTuple):
    """One line of the table of figures, and what it usually means if it is outside its range."""

    name: str
    value: str
    good_range: str
    is_good: bool
    meaning: str


def figures_of(found: Examination, rehearsal: Rehearsal | None, *, hides_few: bool = False) -> Iterator[Figure]:
    """With `hides_few`, a share that stands for a small count is not given."""

    def share(name: str, count: int, of: int, most: float, meaning: str) -> Figure:
        value = f"{count / of:.1%}"
        if hides_few and (0 < count < SMALL or 0 < of - count < SMALL):
            value = f"{told(count, of)} in all"
        return Figure(name, value, f"up to {most:.0%}", count <= max(2, most * of), meaning)

    exposure, attributes, rows = found.exposure, attributes_of(found.schema), found.rows
    yield share(
        "Rows set aside", found.rows_set_aside, rows, SET_ASIDE, "Many rows are set aside, and cannot be linked."
    )
    for field in (field for field in found.fields if field.headers):
        name, most = field.name, often_missing(attributes[field.name])
        yield share(f"Missing: {name}", field.missing, rows, most, f"Many rows lack {name}.")
        if misread := field.unreadable + field.impossible:
            meaning = f"Many values of {name} are unreadable or impossible."
            yield share(f"Unreadable or impossible: {name}", misread, rows, _MISREAD, meaning)
    if isinstance(exposure, Coverage):
        meaning = "Many people have so few match keys that they can hardly be linked."
        yield share("People with too few tags to link", exposure.with_few_tags, exposure.people, MANY, meaning)
    else:
        meaning = "Many records equal another person's, so some people are probably in the file twice."
        yield share("Filters that equal another", exposure.repeated, exposure.records, _REPEATED, meaning)
        fill, (least, most) = exposure.mean_fill, _FILL
        meaning = "The filters are unusually empty or full, so they tell people apart poorly."
        yield Figure("Filter fill", f"{fill:.1%}", f"{least:.0%} to {most:.0%}", least <= fill <= most, meaning)
        gini, meaning = exposure.gini, "A few values make up much of the file, which makes them easier to recognise."
        is_even = gini <= _GINI or exposure.records < FEWEST_PEOPLE  # a few filters are uneven by chance
        yield Figure("Unevenness of bits (Gini)", f"{gini:.2f}", f"up to {_GINI}", is_even, meaning)
    if rehearsal:
        name, recall = f"Simulated recall at {rehearsal.usual.error_rate:.0%} errors", rehearsal.usual.recall
        meaning = "In a simulation, these fields missed many people. More fields would help."
        yield Figure(name, f"{recall:.1%}", f"{_RECALL:.0%} or more", recall >= _RECALL, meaning)


def verdict_on(found: Examination, rehearsal: Rehearsal | None) -> Verdict:
    """Whether the file is ready. It says nothing of the other owners' files."""
    if found.stop:
        return Verdict(Tone.BAD, "This file cannot be linked as it is.", ["It contradicts the agreed schema."])
    grounds = []
    if count := len(found.warnings):
        grounds.append(f"There {'is one warning' if count == 1 else f'are {count} warnings'} that links will suffer.")
    grounds += [figure.meaning for figure in figures_of(found, rehearsal) if not figure.is_good]
    if grounds:
        return Verdict(Tone.CARE, "This file can be linked, but look into it first.", grounds)
    return Verdict(Tone.GOOD, "This file is ready to link.", ["Nothing in it looks misread."])
