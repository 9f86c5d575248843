"""What the slots in which two people agree say about them. Owners and the linkage unit must reckon this alike."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from protocol.match_keys.layout import SLOTS, Layout
from protocol.match_keys.recipes import WHOLE, Part, recipes_of

BAND = 16  # slots, which are one cache line of a record
BANDS = SLOTS // BAND

Patterns = NDArray[np.uint16]  # [band, pair]: bit i says that the pair agrees in the band's slot i
Scores = NDArray[np.int64]

_LEVELS_PER_DOUBLING = 8
_FEWEST_MINHASHES = 12  # a field is judged as if so many had been tried, so that one or two that agree are not enough
_AT_ONCE = 2**15  # pairs, whose working stays in the processor's cache


def total_weight(layout: Layout) -> int:
    """The score of a pair that agrees in every slot."""
    return sum(recipe.weight for recipe in recipes_of(layout))


def score(patterns: Patterns, layout: Layout) -> Scores:
    """The weights of each pair's slots, added up, or 0 if a required field does not agree."""
    weights = np.array([recipe.weight for recipe in recipes_of(layout)]).reshape(BANDS, 2, 8)
    tables = weights @ (np.arange(256) >> np.arange(8)[:, None] & 1)  # for each half of a band, each byte's score
    scores = np.zeros(patterns.shape[1], np.int64)
    for band, (low, high) in zip(patterns, tables, strict=True):
        scores += np.add.outer(high, low).ravel()[band]
    if required := [place for place, field in enumerate(layout.fields) if field.required]:
        scores *= agreeing_fields(patterns, layout)[required].all(axis=0)
    return scores


def levels(scores: Scores) -> Scores:
    """The step of a histogram that each positive score falls in: eight equal ones between two powers of two."""
    fraction, exponent = np.frexp(scores)
    return np.asarray(_LEVELS_PER_DOUBLING * (exponent + 2 * fraction - 2), np.int64)


def lowest_score(level: Scores) -> NDArray[np.float64]:
    """Where each level begins."""
    doublings, step = np.divmod(level, _LEVELS_PER_DOUBLING)
    return np.ldexp(1 + step / _LEVELS_PER_DOUBLING, doublings)


def agreeing_fields(patterns: Patterns, layout: Layout) -> NDArray[np.bool_]:
    """[field, pair]: whether the two values are equal, or as alike as a typing error leaves them. A blank is neither.

    A part is *shown* to agree by any slot that agrees and has it. It has been *tried* if it is shown, or if some slot
    would have shown it, because that slot's other parts are all shown. A field agrees if its whole value is shown, or
    enough of the MinHashes that were tried.
    """
    agrees = np.empty((len(layout.fields), patterns.shape[1]), np.bool_)
    for start in range(0, patterns.shape[1], _AT_ONCE):
        block = slice(start, start + _AT_ONCE)
        agrees[:, block] = list(_agreeing(patterns[:, block], layout))
    return agrees


def _agreeing(patterns: Patterns, layout: Layout) -> Iterator[NDArray[np.bool_]]:
    recipes, nobody = recipes_of(layout), np.zeros(patterns.shape[1], np.bool_)
    shown: dict[Part, NDArray[np.bool_]] = {}
    for slot, recipe in enumerate(recipes):
        agrees = patterns[slot // BAND] & (1 << slot % BAND) != 0
        shown |= {part: shown.get(part, nobody) | agrees for part in recipe.parts}
    tried = dict(shown)
    for recipe in recipes:
        lacks_one = sum((~shown[part]).view(np.uint8) for part in recipe.parts) == 1
        tried |= {part: tried[part] | lacks_one for part in recipe.parts}

    for place, field in enumerate(layout.fields):
        own = [part for part in shown if part[0] == place and part[1] != WHOLE]
        hits, tries = (sum((found[part] for part in own), nobody.astype(np.uint16)) for found in (shown, tried))
        needed = field.alike * np.maximum(tries, min(_FEWEST_MINHASHES, len(own) or 1))
        yield shown.get((place, WHOLE), nobody) | (100 * hits >= needed)
