"""The encodings that the linkage unit can match. Everything else gets its encoding from `encoding_of`.

A further encoding needs a `Comparison` of its own and an entry here. Importing this module does not load the compiler,
so the service may ask about an encoding while it answers a request.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from protocol.terms import EncodingName, Terms

if TYPE_CHECKING:
    from linkage_unit.matching.comparison import Comparison


@dataclass(frozen=True)
class Encoding:
    """What the shared steps need to know of an encoding."""

    load: Callable[[], "type[Comparison]"]  # imports the class that compares two files, and the compiler with it
    weak_edge: float  # the strength of a match that is not far above its threshold, on the scale of `Matches.strengths`
    explains: bool = False  # it shows in which fields a link differs, and the chance of pairs that are no matches


def _filters() -> "type[Comparison]":
    from linkage_unit.matching.filters import FilterComparison

    return FilterComparison


def _match_keys() -> "type[Comparison]":
    from linkage_unit.matching.match_keys import MatchKeyComparison

    return MatchKeyComparison


def _match_keys_1() -> "type[Comparison]":
    from linkage_unit.matching.version1.comparison import SlotComparison

    return SlotComparison


_ENCODINGS: dict[EncodingName, Encoding] = {
    # A strength is the score less the threshold. The weak edge was found by trial on the region in
    # docs/measurements/quality.md.
    "filters": Encoding(_filters, weak_edge=0.05),
    # A strength is the log of the odds, so a weak edge is true 19 times in 20.
    "match-keys": Encoding(_match_keys, weak_edge=3, explains=True),
    # A strength is log2(score / threshold), so a weak edge scores twice its threshold.
    "match-keys-1": Encoding(_match_keys_1, weak_edge=1),
}


def encoding_of(terms: Terms) -> Encoding:
    """The encoding that these terms have fixed."""
    return _ENCODINGS[terms.encoding]
