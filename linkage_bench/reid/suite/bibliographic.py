"""Tasks whose variables do not match one to one: decomposing citations, and matching whole schemas."""

from collections.abc import Sequence
from random import Random

import numpy as np
import polars as pl

from linkage_bench.people.errors import ErrorKind, corrupt
from linkage_bench.reid.suite.bibliographies import Citation
from linkage_bench.reid.suite.layout import words_of
from linkage_bench.reid.suite.puzzles import Puzzle, hide_columns, hide_rows

_Part = tuple[str, int]  # a field, and its first (0) or second (1) half

_SPELLING_ERRORS = (ErrorKind.TYPING, ErrorKind.OCR, ErrorKind.PHONETIC)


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

    chance = Random(int(rng.integers(2**63)))
    texts = [" ".join(_damaged(word, damage, chance) for word, _ in citation) for citation in raw]
    left, ids = hide_rows(pl.DataFrame({"citation": texts}), "L", rng)
    truth = [
        (word, names[fields.index(field)])
        for row_id, text, citation in zip(ids, texts, raw, strict=True)
        for word, (_, field) in zip(words_of(row_id, text), citation, strict=True)
    ]
    return Puzzle(left, right, truth)


def _damaged(word: str, share: float, chance: Random) -> str:
    """A damaged word loses its case and punctuation, and gains a spelling error."""
    bare = "".join(filter(str.isalnum, word.lower()))
    if chance.random() >= share or not bare:
        return word
    return corrupt({"town": bare}, 1, _SPELLING_ERRORS, chance)["town"]  # the person generator's rule for free text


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
