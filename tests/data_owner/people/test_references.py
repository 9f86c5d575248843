"""Each vectorised step against a plain version of it."""

from collections import Counter, defaultdict
from itertools import combinations
from random import Random

import numpy as np
import polars as pl
import pytest

from data_owner.people.comparison import Level, Variants, compare
from data_owner.people.duplicates import blocked_pairs, candidate_pairs
from data_owner.people.grouping import components
from data_owner.people.spelling import LONGEST, Lexicon
from protocol.schema import Schema


def edit_distance(a, b):
    table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a[i - 1] != b[j - 1]))
            if i > 1 and j > 1 and a[i - 1] == b[j - 2] and a[i - 2] == b[j - 1]:
                table[i][j] = min(table[i][j], table[i - 2][j - 2] + 1)
    return table[-1][-1]


def near_texts(rng):
    text = rng.choices(rng.choice(["ab", "abc1 ", "abcdefghijklmnopqrstuvwxyz0123456789  "]), k=rng.randint(1, 40))
    other = list(text)
    for _ in range(rng.randint(0, 5)):
        at = rng.randrange(len(other) + 1)
        other[at : at + 2] = rng.choice([other[at : at + 2][::-1], rng.choices("abz", k=rng.randint(0, 3))])
    other = other[rng.choice([0, 0, 3]) : rng.choice([None, None, 5])]
    return [" ".join("".join(letters).split()) or "a" for letters in (text, other)]


def test_distances_and_short_forms_are_the_plain_ones():
    rng = Random(1)
    pairs = [near_texts(rng) for _ in range(1500)]
    values = pl.DataFrame(pairs, orient="row")
    lexicon = Lexicon(values)
    left, right = map(lexicon.codes, values)
    plain = [edit_distance(*(text.replace(" ", "")[:LONGEST] for text in pair)) for pair in pairs]
    for limit in 1, 2, 10, LONGEST:
        assert lexicon.distances(left, right, limit).tolist() == [d if d <= limit else LONGEST for d in plain]
    is_short = [
        any(set(part.split()) <= set(whole.split()) or whole.startswith(part) for part, whole in (pair, pair[::-1]))
        for pair in pairs
    ]
    assert lexicon.is_short_form(left, right).tolist() == is_short


def variants_of(rows, **fields):
    values = pl.DataFrame(rows, schema=dict.fromkeys(fields, pl.String), orient="row")
    return Variants(values, pl.Series(range(len(rows)), dtype=pl.UInt32), Schema(fields=fields))


def date_level(a, b):
    ours, theirs = ([int(date[:4]), int(date[4:6]), int(date[6:])] for date in (a, b))
    year, month, day = (x == y != 0 for x, y in zip(ours, theirs, strict=True))
    is_whole, is_new_year = all(ours + theirs), "0101" in (a[4:], b[4:])
    if is_whole and year and ours[1:] == theirs[:0:-1]:
        return Level.SWAPPED
    if is_whole and edit_distance(a, b) == 1 and (year or not is_new_year):
        return Level.TYPO
    if year and month and not is_whole:
        return Level.SHORT
    days = abs(sum(length * (x - y) for length, x, y in zip((372, 31, 1), ours, theirs, strict=True)))
    is_year_alone = is_new_year or not ours[1] or not theirs[1]
    is_similar = (year and (is_year_alone or day)) or (is_whole and days <= 31) or (month and day and not is_new_year)
    return Level.SIMILAR if is_similar else Level.DIFFERENT


def test_date_levels_are_the_plain_ones():
    days = ["0000", "0100", "0101", "0102", "0110", "0112", "0121", "0201", "1001", "1200", "1201", "1231"]
    dates = sorted(year + day for year in ("1905", "1950", "1951", "1983") for day in days)
    left, right = np.triu_indices(len(dates), 1)
    levels = compare(variants_of([[date] for date in dates], birth_date="date"), left, right)[0]
    assert levels.tolist() == [date_level(a, b) for a, b in combinations(dates, 2)]


@pytest.mark.parametrize(
    ("one", "other", "levels"),
    [
        (("anna", "van berg"), ("thi anna", "berg"), None),
        (("mary ann", "smith"), ("maryann", "smiht"), [Level.EXACT, Level.TYPO]),
        (("william", "lopez romero"), ("bill", "romero"), [Level.SHORT, Level.SHORT]),
        (("j", "meyer"), ("james", None), [Level.SHORT, Level.MISSING]),
        (("mary ann", "johansson"), ("mary louise", "johnson"), [Level.DIFFERENT, Level.SIMILAR]),
        (("james", "lee"), ("lee", "james"), [Level.SWAPPED, Level.EXACT]),
        (("james", "lee"), ("lee", "smith"), [Level.DIFFERENT, Level.DIFFERENT]),
    ],
)
def test_name_levels(one, other, levels):
    variants = variants_of([one, other], given_name="name", surname="name")
    if levels is None:
        assert len(variants) == 1
    else:
        assert compare(variants, np.array([0, 1]), np.array([1, 0])).T.tolist() == [levels, levels]


@pytest.mark.parametrize("largest", [2, 5, 200])
def test_blocking_gives_the_plain_pairs(largest):
    rng = np.random.default_rng(largest)
    columns = [rng.integers(0, values, 150, dtype=np.uint32) for values in (3, 8, 30, 100)]
    counts = [Counter(codes.tolist()) for codes in columns]
    blocks = defaultdict(list)
    for row in range(150):
        values = [(at, codes[row]) for at, codes in enumerate(columns) if codes[row]]
        common = [(at, code) for at, code in values if counts[at][code] > largest]
        for key in *(value for value in values if value not in common), *combinations(common, 2):
            blocks[key].append(row)
    plain = {(a, b) for rows in blocks.values() for at, a in enumerate(rows) for b in rows[at + 1 : at + largest]}
    found = np.concatenate(list(blocked_pairs(columns, largest, set())))
    assert {divmod(pair, 2**32) for pair in found.tolist()} == plain


def test_a_value_that_everybody_has_costs_no_square():
    rows = [("john", "doe", f"{number} high street") for number in range(20_000)]
    left, _ = candidate_pairs(variants_of(rows, given_name="name", surname="name", street="text"))
    assert len(rows) <= len(left) < 50 * len(rows)


def test_components_are_the_plain_ones():
    left, right = np.random.default_rng(0).integers(0, 300, (2, 200))
    plain = list(range(300))
    for a, b in zip(left, right, strict=True):
        low, high = sorted((plain[a], plain[b]))
        plain = [low if root == high else root for root in plain]
    assert components(300, left, right).tolist() == plain
