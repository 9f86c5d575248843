"""Bibliographic records to make tasks from: a user's files, or invented ones."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from faker import Faker

from linkage_bench.reid.tables import read_sheet
from protocol.errors import InputError

Citation = list[tuple[str, str]]  # each word, and the field that it belongs to

LEAST_RECORDS = 20  # with fewer, one pair would move a score by more than 0.05

_TAGGED = re.compile(r"<(\w+)>([^<]*)</\1>")
_RARE_FIELD_SHARE = 0.05  # a field that fewer citations have would be a column of blanks
_VENUES = 12  # few enough that many invented works share one, so that a venue alone identifies none


def read_citations(path: Path) -> list[Citation]:
    """One citation of each work, so that no answer can be copied from another citation of it."""
    table = read_sheet(path, expected=["tagged", "cluster"])
    tagged = table.columns[table.find(["tagged"])[0]].fill_null("")
    works = table.columns[(table.headed("cluster") or table.headed("tagged"))[0]]
    citations = [
        [(word, field.lower()) for field, text in _TAGGED.findall(cell) for word in text.split()]
        for cell in tagged.filter(works.is_first_distinct() | works.is_null())
    ]
    uses = Counter(field for citation in citations for field in {field for _, field in citation})
    common = {field for field, count in uses.items() if count >= _RARE_FIELD_SHARE * len(citations)}
    citations = [citation for citation in citations if citation and all(field in common for _, field in citation)]
    if len(citations) < LEAST_RECORDS or len(common) < 2:
        raise InputError(
            f"{path} needs citations of at least {LEAST_RECORDS} works in its column `tagged`, each written like "
            "<author> A. Smith. </author> <title> On links. </title>"
        )
    return citations


def read_catalogues(left: Path, right: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The fields that both tables have under the same header."""
    ours, theirs = read_sheet(left), read_sheet(right)
    shared = {at: found[0] for at in ours.choose(()) if (found := theirs.headed(ours.headers[at]))}
    if len(shared) < 3 or min(len(ours.rows), len(theirs.rows)) < LEAST_RECORDS:
        raise InputError(
            f"{left} and {right} each need at least {LEAST_RECORDS} records, and three headers in common besides "
            "`id`, such as title, authors and year."
        )
    return (
        pl.DataFrame({str(at): ours.columns[at] for at in shared}),
        pl.DataFrame({str(at): theirs.columns[other] for at, other in shared.items()}),
    )


def invent_catalogues(records: int, rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Two catalogues of different works from the same venues."""
    fake = Faker("en_US")
    fake.seed_instance(int(rng.integers(2**63)))
    kinds = ("Journal of", "Conference on", "Workshop on", "Letters in")
    venues = [f"{fake.random_element(kinds)} {fake.bs().title()}" for _ in range(_VENUES)]
    works = pl.DataFrame(
        {
            "authors": ", ".join(f"{fake.first_name()} {fake.last_name()}" for _ in range(rng.integers(1, 4))),
            "title": f"{fake.catch_phrase()} to {fake.bs()}",
            "venue": fake.random_element(venues),
            "publisher": fake.company(),
            "pages": f"{(first := rng.integers(1, 900))}-{first + rng.integers(1, 30)}",
            "year": str(rng.integers(1980, 2020)),
        }
        for _ in range(2 * records)
    )
    return works.head(records), works.tail(records)


def cite(catalogue: pl.DataFrame, rng: np.random.Generator) -> list[Citation]:
    """Each invented work in one of two styles, with the year last or after the authors."""
    styles = (
        {"authors": "{}.", "title": "{}.", "venue": "In {},", "pages": "pages {}.", "publisher": "{},", "year": "{}."},
        {"authors": "{}", "year": "({}).", "title": '"{}",', "venue": "{},", "publisher": "{},", "pages": "pp. {}."},
    )
    return [
        [(word, field) for field, form in styles[rng.integers(2)].items() for word in form.format(work[field]).split()]
        for work in catalogue.iter_rows(named=True)
    ]
