"""Kinds of pairs of match keys, and how many links of each kind can be true.

A smooth model cannot see that twins are like one person in all but a single field. Counts can: the patterns are sorted
into *cells* by whether each field agrees, differs or is blank, and into *groups* by the same of the personal fields.
"""

import numpy as np
from numpy.typing import NDArray

from protocol.match_keys.evidence import UNLIKE, Floats, agreeing, field_digits
from protocol.match_keys.layout import Layout
from protocol.match_keys.patterns import BLANK, EQUAL, Patterns, distinct

LIKELY = 0.5

_Marks = NDArray[np.bool_]
_Places = NDArray[np.intp]

# For each true pair that is equal in all its personal fields, there are at most so many that have an error or a blank
# in one, and so many of any group in which one differs. Two such pairs may be twins of one name, and do not count.
_INEXACT, _DIFFERING, _NAMESAKES = 5, 1, 2
_ALIKE_BY_CHANCE = 0.06  # the share of twins whose names are alike, or of which one is blank
# There may be so many unlike given names for each of the two next degrees of likeness, and for each unlike surname or
# date. Of the public tasks, essnet comes nearest to the first two, and febrl4 to the last.
_FOR_NEAREST, _FOR_NEXT, _FOR_REPLACED = 2, 0.4, 2
_DOUBT = 3  # standard deviations, before an excess is believed


class Kinds:
    """The kinds of some distinct patterns. Every array here has an entry for each of those."""

    def __init__(self, patterns: Patterns, layout: Layout) -> None:
        digits, fails = field_digits(patterns, layout), ~agreeing(patterns, layout)
        is_personal = np.array([field.personal for field in layout.fields])
        states = fails.astype(np.uint8) + (digits == BLANK)
        self._cells, self._groups = distinct(states)[1], distinct(states * is_personal)[1]
        self._fails = fails[:, is_personal]
        self.differs_personally: _Marks = (fails & (digits != BLANK))[:, is_personal].any(axis=1)
        self._is_exact = ((digits == EQUAL) | (digits == BLANK).all(axis=0))[:, is_personal].all(axis=1)
        self._is_twin = self.differs_personally & (fails.sum(axis=1) == 1)
        is_identified = (digits[:, [field.identifying for field in layout.fields]] == EQUAL).any(axis=1)
        self._is_spouse = self.differs_personally & self._fails.all(axis=1)
        self._digits, self._layout, self._is_identified = digits, layout, is_identified

    def less_duplicates(self, decoys: Floats, duplicates: Floats, is_likely: _Marks) -> Floats:
        """The decoys without those that may be `duplicates` whom their owner did not recognise."""
        expected, found = (np.bincount(self._cells, each * is_likely) for each in (duplicates, decoys))
        return np.where(is_likely, decoys * (1 - expected / found.clip(min=1e-9)).clip(min=0)[self._cells], decoys)

    def limited(self, chance: Floats, links: Floats, strangers: Floats, each_decoy: float) -> tuple[Floats, float]:
        """The chances, lowered where the `links` of a kind cannot all be true, and the number that seem to be kin.

        Say that 40 likely links differ in the given name alone, and the decoys foretell 24 such `strangers`. Then each
        has a chance of 16 in 40, whatever the model says. The first decoy of a kind may be luck, and is not counted.
        """
        for kinds in (self._cells, self._groups):
            made, false = (np.bincount(kinds, each * (chance > LIKELY)) for each in (links, strangers))
            chance = _at_most(made - (false - each_decoy).clip(min=0), chance, links, kinds)

        # In files that share nobody, a few relatives more than the decoys foretell would pass for links with errors.
        likely = links * chance * (chance > LIKELY)
        exact, kept = (max(float(likely @ own) - _NAMESAKES, 0) for own in (self._is_exact, ~self.differs_personally))
        differs = np.bincount(self._groups, self.differs_personally) > 0
        chance = _at_most(np.where(differs, _DIFFERING * kept, np.inf), chance, links, self._groups)
        # Twins with like names look like duplicates to their owner, and so are no decoys.
        is_inexact, twins = ~(self._is_exact | self.differs_personally), _ALIKE_BY_CHANCE * strangers @ self._is_twin
        most = max(links @ (is_inexact & (chance > LIKELY)) - twins - np.sqrt(twins), _INEXACT * exact)
        chance = _at_most(np.array([np.inf, most]), chance, links, is_inexact.astype(np.intp))
        chance, spouses = self._less_spouses(chance, links * chance)
        chance, twins = self._less_twins(chance, links * chance)
        return chance, spouses + twins

    def _less_twins(self, chance: Floats, true: Floats) -> tuple[Floats, float]:
        """Twins, or a parent and a child of one name, differ wholly in one personal field, and may be in no decoys.

        Errors and nicknames leave values at every degree of likeness, and whatever replaces whole values strikes the
        surname and the other personal fields too, where marriage strikes only the surname. So the links with a wholly
        different value can be true only as far as those account for them, or as far as the links with an equal
        identifier show them.
        """
        fields, names, left_out = self._layout.fields, self._layout.swappable or (), 0.0
        surnames = [place for place in names if not fields[place].personal]
        of_surnames = true @ (self._digits[:, surnames] == UNLIKE).any(axis=1)
        # A typing error spoils most of a date's few tokens.
        limits = {
            place: UNLIKE if field.is_date else UNLIKE + 1
            for place, field in enumerate(fields)
            if field.personal and field.minhash_entropy
        }
        unlike = {
            place: (self._digits[:, place] != BLANK) & (self._digits[:, place] <= limits[place]) for place in limits
        }
        for place, is_unlike in unlike.items():
            digits, field = self._digits[:, place], fields[place]
            nearest, next_ = true @ (digits[:, None] - limits[place] == (1, 2))
            of_others = max((true @ unlike[other] for other in unlike if other != place), default=of_surnames)
            # It takes a second error to make a date unlike, where a nickname does that to a name at once.
            inexact = true @ ((digits != BLANK) & (digits != EQUAL)) / (true @ (digits != BLANK) + 1)
            expected = inexact * (nearest + next_) if field.is_date else _FOR_NEAREST * nearest + _FOR_NEXT * next_
            expected += _FOR_REPLACED * min(of_surnames, of_others)
            sure, unsure = true * self._is_identified, true * ~self._is_identified
            expected += sure @ is_unlike / (sure.sum() + 1) * unsure.sum()
            found = unsure @ is_unlike
            share = min((expected + 1) / (found + 0.5), 1)
            chance = np.where(is_unlike & ~self._is_identified, chance * share, chance)
            left_out += (1 - share) * found
        return chance, left_out

    def _less_spouses(self, chance: Floats, true: Floats) -> tuple[Floats, float]:
        """Spouses who are each in one file only are in neither owner's decoys. But errors strike fields one by one:
        with given names wrong in 10% of the links and birth dates in 5%, both should be wrong in only 0.5%.
        """
        if self._fails.shape[1] < 2:
            return chance, 0
        rate = 1.0
        for own in self._fails.T:
            vouched = true * ((~self._fails).sum(axis=1) > ~own)  # by another personal field
            rate *= (vouched @ own + 0.1) / (vouched.sum() + 1)
        found, expected = true @ self._is_spouse, true @ ~self._is_spouse * rate / (1 - rate)
        if found <= 2 * expected + _DOUBT * np.sqrt(expected) + 1:
            return chance, 0
        return np.where(self._is_spouse, chance * expected / found, chance), float(found - expected)


def _at_most(most: Floats, chance: Floats, links: Floats, kinds: _Places) -> Floats:
    """The chances, scaled so that no kind's likely links are expected to hold more true ones than its `most`."""
    is_likely = chance > LIKELY
    true = np.bincount(kinds, links * chance * is_likely, len(most))
    return np.where(is_likely, chance * (most / true.clip(min=1e-9)).clip(0, 1)[kinds], chance)
