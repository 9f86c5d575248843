"""The edges of a study: the matches of every two files, found afresh or updated."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from linkage_unit.matching.comparison import Comparison, Floats, Likely, Matches, Side, Study
from linkage_unit.matching.encodings import Encoding
from linkage_unit.matching.gold import Tags
from linkage_unit.matching.memory import Dataset, Difference, Edges, Members, Memory, Names, Rule
from linkage_unit.matching.people import People
from linkage_unit.search.candidates import Runner
from linkage_unit.search.work import Work
from protocol.messages import Caveat
from protocol.terms import Pairing, Terms

# A threshold is chosen anew once this share of its two files has changed. A file half as large again has half as many
# non-matches again, which moves the best threshold of filters by about 0.01.
_MOST_DRIFT = 0.5


class File:
    """One party's people in this run."""

    def __init__(self, dataset: Dataset, before: Members | None) -> None:
        self.name, self.refs = dataset.name, dataset.refs
        self.gold = None if dataset.gold is None else Tags.of(dataset.gold, dataset.people)
        self.side = Side(People.of(dataset.filters, dataset.people), dataset.strangers)
        self.difference = Difference(dataset.refs, self.side.people, before)


class Matched(NamedTuple):
    """The matches of two files, and the rule that they were decided by. The rest is for terms with probabilities."""

    rule: Rule
    matches: Matches
    likely: Likely | None = None
    weights: Floats | None = None


def find_edges(
    files: Sequence[File], before: Memory, encoding: Encoding, terms: Terms, work: Work, runner: Runner
) -> dict[Names, Matched]:
    """The matches of each pair of the files, which are in the order of their names."""
    files = [file for file in files if len(file.refs)]
    names = {(i, j): (left.name, right.name) for (i, left), (j, right) in combinations(enumerate(files), 2)}
    earlier = {places: before.edges[own] for places, own in names.items() if own in before.edges}
    study = Study([file.side for file in files], [file.difference for file in files], earlier)
    found: dict[Names, Matched] = {}
    for (i, j), comparison in zip(study.pairs, encoding.load().among(study, terms, work, runner), strict=True):
        matched = _updated(comparison, earlier.get((i, j)), files[i], files[j]) or _across(comparison, terms)
        caveats = {*matched.rule.caveats, *([Caveat.CROWDS] if matched.matches.left_out else [])}
        found[names[i, j]] = matched._replace(rule=replace(matched.rule, caveats=tuple(sorted(caveats))))
    return found


def _updated(comparison: Comparison, earlier: Edges | None, left: File, right: File) -> Matched | None:
    """The earlier matches with those of new and corrected people, unless the files must be searched afresh."""
    if earlier is None:
        return None
    drift = earlier.rule.drift + (left.difference.drift + right.difference.drift)
    if drift > _MOST_DRIFT or (matches := comparison.updated(earlier, left.difference, right.difference)) is None:
        return None
    return Matched(replace(earlier.rule, drift=drift), matches)


def _across(comparison: Comparison, terms: Terms) -> Matched:
    """The estimate is that of the two files' one-to-one links."""
    matches = comparison.matches()
    judged = comparison.judge(matches.paired(Pairing.ONE_TO_ONE))
    rule = Rule(
        matches.threshold,
        judged.links,
        judged.false_links,
        judged.caveats,
        agreeing=judged.agreeing,
        present=judged.present,
    )
    return Matched(rule, matches, comparison.likely() if terms.probabilities else None, judged.weights)
