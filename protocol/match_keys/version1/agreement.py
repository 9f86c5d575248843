"""What the slots in which two people agree say about them. Owners and the linkage unit must reckon this alike."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from protocol.match_keys.layout import GROUPS, SLOTS_1, Layout
from protocol.match_keys.version1.recipes import WHOLE, Part, recipes_of

BAND = 16  # slots, which are one cache line of a record
BANDS = SLOTS_1 // BAND

Patterns = NDArray[np.uint16]  # [band, pair]: bit i says that the pair agrees in the band's slot i
Scores = NDArray[np.int64]
Likeness = NDArray[np.uint8]  # [field, pair]
Groups = NDArray[np.uint8]

UNLIKE, ALIKE, EQUAL = range(3)
NONE, SOME, ALL = range(GROUPS)

_LEVELS_PER_DOUBLING = 8
_FEWEST_MINHASHES = 12  # a field is judged as if so many had been tried, so that one or two that agree are not enough
_NEARLY_ALL = 90  # percent of the MinHashes, for equal values. Consecutive numbers of ten digits share about 70
_AT_ONCE = 2**16  # pairs, whose working stays in the processor's cache


def total_weight(layout: Layout) -> int:
    """The score of a pair that agrees in every slot."""
    return sum(recipe.weight for recipe in recipes_of(layout))


def score(patterns: Patterns, likeness: Likeness, layout: Layout) -> Scores:
    """The weights of each pair's slots, added up, or 0 if a required field does not agree."""
    weights = np.array([recipe.weight for recipe in recipes_of(layout)]).reshape(BANDS, 2, 8)
    tables = weights @ (np.arange(256) >> np.arange(8)[:, None] & 1)  # for each half of a band, each byte's score
    scores = np.zeros(patterns.shape[1], np.int64)
    for band, (low, high) in zip(patterns, tables, strict=True):
        scores += np.add.outer(high, low).ravel()[band]
    if required := [place for place, field in enumerate(layout.fields) if field.required]:
        scores *= likeness[required].all(axis=0)
    return scores


def levels(scores: Scores) -> Scores:
    """The step of a histogram that each positive score falls in: eight equal ones between two powers of two."""
    fraction, exponent = np.frexp(scores)
    return np.asarray(_LEVELS_PER_DOUBLING * (exponent + 2 * fraction - 2), np.int64)


def lowest_score(level: Scores) -> NDArray[np.float64]:
    """Where each level begins."""
    doublings, step = np.divmod(level, _LEVELS_PER_DOUBLING)
    return np.ldexp(1 + step / _LEVELS_PER_DOUBLING, doublings)


def compare_fields(patterns: Patterns, layout: Layout) -> Likeness:
    """Whether each field's two values are `EQUAL`, or `ALIKE` as a typing error leaves them. A blank is neither.

    A part is *shown* to agree by any slot that agrees and has it. It has been *tried* if it is shown, or if some slot
    would have shown it, because that slot's other parts are all shown. A field is equal if its whole value is shown,
    and otherwise goes by the share of its tried MinHashes that are shown.
    """
    likeness = np.empty((len(layout.fields), patterns.shape[1]), np.uint8)
    for start in range(0, patterns.shape[1], _AT_ONCE):
        block = slice(start, start + _AT_ONCE)
        likeness[:, block] = list(_compared(patterns[:, block], layout))
    return likeness


def groups_of(likeness: Likeness, layout: Layout) -> Groups:
    """Whether `NONE`, `SOME` or `ALL` of each pair's personal fields agree. An equal identifier counts as all."""
    personal = likeness[[field.personal for field in layout.fields]] >= ALIKE
    identified = (likeness[[field.identifying for field in layout.fields]] == EQUAL).any(axis=0)
    return np.where(personal.all(axis=0) | identified, np.uint8(ALL), personal.any(axis=0).view(np.uint8))


def _compared(patterns: Patterns, layout: Layout) -> Iterator[NDArray[np.uint8]]:
    """Sets of pairs are packed, a bit for each pair."""
    recipes, count = recipes_of(layout), patterns.shape[1]
    nobody = np.zeros(-(-count // 8), np.uint8)
    halves = [half.astype(np.uint8) for band in patterns for half in (band, band >> 8)]
    shown: dict[Part, NDArray[np.uint8]] = {}
    for slot, recipe in enumerate(recipes):
        agrees = np.packbits(halves[slot // 8] & 1 << slot % 8)
        shown |= {part: shown.get(part, nobody) | agrees for part in recipe.parts}
    tried, unshown = dict(shown), {part: ~pairs for part, pairs in shown.items()}
    for recipe in recipes:
        lacks_one = lacks_two = nobody
        for part in recipe.parts:
            lacks_one, lacks_two = lacks_one | unshown[part], lacks_two | lacks_one & unshown[part]
        would_show = ~lacks_two
        tried |= {part: tried[part] | would_show for part in recipe.parts}

    for place, field in enumerate(layout.fields):
        own = [part for part in shown if part[0] == place and part[1] != WHOLE]
        hits, tries = np.zeros((2, count), np.uint8)
        for part in own:
            hits += np.unpackbits(shown[part], count=count)
            tries += np.unpackbits(tried[part], count=count)
        found, out_of = hits * np.uint16(100), np.maximum(tries, min(_FEWEST_MINHASHES, len(own) or 1), dtype=np.uint16)
        is_equal = np.unpackbits(shown.get((place, WHOLE), nobody), count=count) | (found >= _NEARLY_ALL * out_of)
        yield is_equal + (is_equal | (found >= field.alike * out_of))
