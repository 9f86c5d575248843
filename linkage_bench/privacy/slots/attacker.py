"""The attacker on match keys, who has the linkage unit's view and a list of the people. It needs only numpy."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.runs import Numbers
from linkage_bench.privacy.slots.likeness import Likeness, trial_pairs
from linkage_bench.privacy.slots.owners import People, SetUp, submit
from linkage_bench.privacy.slots.propagation import propagate
from linkage_bench.privacy.slots.view import Graph, Simulation, View
from linkage_bench.privacy.vectors import Names
from protocol.match_keys.evidence import Floats, agreeing, evidence
from protocol.match_keys.layout import Layout


class Effort(NamedTuple):
    """The attacker learns from so many `simulations` of the owners, and seeks likely pairs under so many `keys`."""

    simulations: int
    keys: int


class Attacker:
    """It knows the `set_up` and has a list of `people`. It knows neither the owners' keys nor which owner has whom."""

    def __init__(self, view: View, people: People, set_up: SetUp, effort: Effort) -> None:
        own = [observe(people, set_up, 2**32 + number) for number in range(effort.simulations)]
        is_link = _link_rule(own, people.encoding.layout)
        graphs = [(Graph.of(simulated, is_link(simulated)), identities) for simulated, identities in own]
        self.graph, self._names = Graph.of(view, is_link(view)), people.names
        self.simulations = [Simulation(graph, identities[graph.firsts]) for graph, identities in graphs]
        self._likeness = Likeness(people, self.simulations, trial_pairs(people, set_up, effort.keys), set_up.listed)

    def propagate(self, known: Mapping[int, int]) -> tuple[Names, Floats]:
        """Each node's likeliest name and its chance. `known` gives the person of some entries."""
        nodes = {int(self.graph.nodes[entry]): person for entry, person in known.items()}
        return propagate(self.graph, self._likeness, self._names, nodes)


def observe(people: People, set_up: SetUp, seed: int) -> tuple[View, Numbers]:
    """The unit's view of the people's submissions, and who each entry is. The attacker's seeds begin at 2**32."""
    submissions, identities = submit(people, set_up, seed)
    return View.of(submissions, len(set_up.fields)), identities


def _link_rule(simulated: Sequence[tuple[View, Numbers]], layout: Layout) -> Callable[[View], NDArray[np.bool_]]:
    """Which pairs of a view are of one person: those with more evidence than a cut that errs least in the simulations.

    Relatives have much evidence too, so there is a cut for each number of personal fields that agree.
    """
    is_personal = np.array([field.personal for field in layout.fields])

    def weigh(view: View) -> tuple[Floats, Numbers]:
        patterns = view.pairs.patterns
        return evidence(patterns, layout), agreeing(patterns, layout)[:, is_personal].sum(axis=1)

    scores, kinds = map(np.concatenate, zip(*(weigh(view) for view, _ in simulated), strict=True))
    is_same = np.concatenate([np.equal(*identities[view.pairs.ends]) for view, identities in simulated])
    order, cuts = np.argsort(-scores), np.empty(is_personal.sum() + 1)
    for kind in range(len(cuts)):
        own = order[kinds[order] == kind]
        cuts[kind] = np.append(np.inf, scores[own])[np.append(0, (2 * is_same[own] - 1).cumsum()).argmax()]

    def is_link(view: View) -> NDArray[np.bool_]:
        scores, kinds = weigh(view)
        return np.asarray(scores >= cuts[kinds])

    return is_link
