"""Tasks whose variables do not match one to one: decomposing citations, and matching whole schemas.

They are made from bibliographic records, which are a user's or invented.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from faker import Faker

from data_owner.reading import ReadOptions
from linkage_bench.people import ErrorKind
from linkage_bench.people.corruption import corrupt_columns
from linkage_bench.people.drawing import column_of
from linkage_bench.reid.suite.layout import words_of
from linkage_bench.reid.suite.puzzles import Puzzle, hide_columns, hide_rows
from linkage_bench.reid.tables import AS_FOUND, read_sheet
from protocol.errors import InputError

Citation = list[tuple[str, str]]  # each word, and the field that it belongs to
_Part = tuple[str, int]  # a field, and its first (0) or second (1) half

LEAST_RECORDS = 20  # with fewer, one pair would move a score by more than 0.05

_TAGGED = re.compile(r"<(\w+)>([^<]*)</\1>")
_RARE_FIELD_SHARE = 0.05  # a field that fewer citations have would be a column of blanks
_VENUES = 12  # few enough that many invented works share one, so that a venue alone identifies none
_SPELLING_ERRORS = (ErrorKind.TYPING, ErrorKind.OCR, ErrorKind.PHONETIC)


def read_citations(path: Path, options: ReadOptions = AS_FOUND) -> list[Citation]:
    """One citation of each work, so that no answer can be copied from another citation of it."""
    table = read_sheet(path, options, expected=["tagged", "cluster"])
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


def read_catalogues(left: Path, right: Path, options: ReadOptions = AS_FOUND) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The fields that both tables have under the same header."""
    ours, theirs = read_sheet(left, options), read_sheet(right, options)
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


def decomposition(citations: Sequence[Citation], records: int, damage: float, rng: np.random.Generator) -> Puzzle:
    """Raw citations on the left; on the right, other citations with a column for each field."""
    drawn = [citations[at] for at in rng.permutation(len(citations))[: 2 * records]]
    raw, structured = drawn[::2], drawn[1::2]
    fields = sorted({field for citation in drawn for _, field in citation})
    cells = {
        field: [" ".join(word for word, its in citation if its == field) or None for citation in structured]
        for field in fields
    }
    right, names = hide_columns(pl.DataFrame(cells, dict.fromkeys(fields, pl.String)), "b", rng)

    words = iter(_damaged([word for citation in raw for word, _ in citation], damage, rng))
    texts = [" ".join(islice(words, len(citation))) for citation in raw]
    left, ids = hide_rows(pl.DataFrame({"citation": texts}), "L", rng)
    truth = [
        (word, names[fields.index(field)])
        for row_id, text, citation in zip(ids, texts, raw, strict=True)
        for word, (_, field) in zip(words_of(row_id, text), citation, strict=True)
    ]
    return Puzzle(left, right, truth)


def _damaged(words: Sequence[str], share: float, rng: np.random.Generator) -> list[str]:
    """A damaged word loses its case and punctuation, and gains a spelling error."""
    bare = column_of("".join(filter(str.isalnum, word.lower())) for word in words)
    is_damaged = (rng.random(len(words)) < share) & (bare != "")
    corrupt_columns({"town": bare}, is_damaged.astype(float), _SPELLING_ERRORS, rng)  # a town's errors fit any text
    return list(np.where(is_damaged, bare, column_of(words)))


def schemas(catalogues: Sequence[pl.DataFrame], records: int, changes: float, rng: np.random.Generator) -> Puzzle:
    """Each table has that many splits and merges of its own. Two columns match if they share a part of a field."""
    halved = [_halves(catalogue[rng.permutation(catalogue.height)[:records]]) for catalogue in catalogues]
    parts = [part for part in halved[0] if not part[1] or all(_is_mostly_filled(halves[part]) for halves in halved)]
    sides = []
    for halves, prefix in zip(halved, "ab", strict=True):
        columns = _rearranged(parts, int(changes), rng)
        cells = {str(at): _joined(column, halves, parts) for at, column in enumerate(columns)}
        table, names = hide_columns(pl.DataFrame(cells), prefix, rng)
        sides.append((table, dict(zip(names, map(set, columns), strict=True))))
    (left, ours), (right, theirs) = sides
    return Puzzle(left, right, [(a, b) for a in ours for b in theirs if ours[a] & theirs[b]])


def _halves(catalogue: pl.DataFrame) -> dict[_Part, list[list[str]]]:
    halves = {}
    for column in catalogue:
        cells = [cell.split() for cell in column.fill_null("")]
        halves[column.name, 0] = [words[: (len(words) + 1) // 2] for words in cells]
        halves[column.name, 1] = [words[(len(words) + 1) // 2 :] for words in cells]
    return halves


def _is_mostly_filled(cells: list[list[str]]) -> bool:
    return 2 * sum(map(bool, cells)) > len(cells)


def _rearranged(parts: list[_Part], changes: int, rng: np.random.Generator) -> list[list[_Part]]:
    """Splits of whole fields alternate with merges of any two columns but the halves of one field."""
    columns = [[part for part in parts if part[0] == field] for field, half in parts if not half]
    for change in range(changes):
        rng.shuffle(columns)
        whole = [column for column in columns if len(column) == 2 and column[0][0] == column[1][0]]
        if change % 2 == 0 and whole:
            columns.remove(whole[0])
            columns += [[part] for part in whole[0]]
        elif len(columns) > 3:
            first = columns.pop()
            second = next(other for other in reversed(columns) if len({field for field, _ in first + other}) > 1)
            columns.remove(second)
            columns.append(first + second)
    return columns


def _joined(column: list[_Part], halves: dict[_Part, list[list[str]]], parts: list[_Part]) -> list[str]:
    """A field too short to split has one part, which stands for both its halves."""
    pieces = [halves[piece] for part in column for piece in (part, (part[0], 1)) if piece is part or piece not in parts]
    return [" ".join(word for words in row for word in words) for row in zip(*pieces, strict=True)]
