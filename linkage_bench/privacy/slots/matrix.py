"""Every attack on match keys in every set-up, each scored against a blind guess."""

from math import hypot
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.runs import Numbers
from linkage_bench.people import DEFAULT_FIELDS
from linkage_bench.privacy.slots.attacker import Attacker, Effort, observe
from linkage_bench.privacy.slots.learning import Forest, rank_classes
from linkage_bench.privacy.slots.owners import SetUp, generate
from linkage_bench.privacy.slots.view import components
from linkage_bench.privacy.vectors import guess_blindly, is_named

KNOWN = 0.04  # the share of the people whose records the stronger attacker knows already
TOGETHER, WITH_KNOWN = "propagation", f"{KNOWN:.0%} known"
ATTACKS = ("classes", "forest", TOGETHER, WITH_KNOWN)
LIMITS = {TOGETHER: 0.01, WITH_KNOWN: 0.04}  # of the gain, to which match keys are designed

_THREE = DEFAULT_FIELDS[:3]
SET_UPS = {
    "two owners": SetUp(),
    "50% overlap": SetUp(overlap=0.5),
    "100% overlap": SetUp(overlap=1),
    "three fields": SetUp(_THREE),
    "three fields, 50% overlap": SetUp(_THREE, overlap=0.5),
    "three fields, 100% overlap": SetUp(_THREE, overlap=1),
    "sex, blanks, variants, 50% overlap": SetUp((*DEFAULT_FIELDS, "sex"), overlap=0.5, blanks=0.1, variants=0.1),
    "blanks": SetUp(blanks=0.1),
    "five owners": SetUp(owners=5),
    "twenty owners": SetUp(owners=20),
    "households": SetUp(households=0.5),
    "households, 50% overlap": SetUp(households=0.5, overlap=0.5),
    "households, blanks": SetUp(households=0.5, blanks=0.1),
    "households in one file only": SetUp(households=0.5, deal="heads"),
    "couples, one in each file": SetUp(households=0.5, deal="couples"),
    "households, three owners": SetUp(households=0.5, owners=3),
    "households, four owners": SetUp(households=0.5, owners=4),
    "households, twenty owners": SetUp(households=0.5, owners=20),
    "top-ups": SetUp(top_ups=12),
    "top-ups, households, five owners": SetUp(households=0.5, owners=5, top_ups=12),
    "two owners, half listed": SetUp(listed=0.5),
    "households, half listed": SetUp(households=0.5, listed=0.5),
    "weakened: no gate": SetUp(weaknesses=("no gate",)),
    "weakened: repeated tags": SetUp(weaknesses=("repeated tags",)),
    "weakened: no gate, repeated tags": SetUp(weaknesses=("no gate", "repeated tags")),
    "weakened: no personal rule": SetUp(households=0.5, owners=20, weaknesses=("no personal rule",)),
}

_SIMULATED, _KEYS = 16_000, 20
_MOST_IF_WEAKENED = 4000  # records, since their graph is dense


class Gain(NamedTuple):
    """The share of the people whom an attack names beyond a blind guess at the same people, and its standard error."""

    share: float
    error: float


class Outcome(NamedTuple):
    """`strangers` is the mean number of other people with whom a person shares a tag."""

    strangers: float
    named_blindly: float
    gains: dict[str, Gain]


def study(set_up: SetUp, records: int, repeats: int) -> Outcome:
    """Means over so many populations and keys. The attacker simulates small files more often, to learn as much."""
    records = min(records, _MOST_IF_WEAKENED) if set_up.weaknesses else records
    effort = Effort(min(max(_SIMULATED // records, 2), 8), _KEYS)
    runs = [measure(set_up, records, seed, effort) for seed in range(repeats)]
    gains = {}
    for attack in ATTACKS:
        shares, errors = zip(*(run.gains[attack] for run in runs), strict=True)
        gains[attack] = Gain(fmean(shares), hypot(*errors) / repeats)
    return Outcome(fmean(run.strangers for run in runs), fmean(run.named_blindly for run in runs), gains)


def measure(set_up: SetUp, records: int, seed: int, effort: Effort) -> Outcome:
    """Run every attack on one population. Each person counts once, by the guess at their first entry."""
    people, listed = generate(set_up, records, seed)
    view, identities = observe(people, set_up, seed)
    attacker = Attacker(view, listed, set_up, effort)
    unlisted, is_known = len(people) - round(set_up.listed * len(people)), np.zeros(len(people), np.bool_)
    is_known[unlisted:] = np.random.default_rng([seed, 1]).permutation(len(people) - unlisted) < KNOWN * len(people)
    known = {entry: person - unlisted for entry, person in enumerate(identities.tolist()) if is_known[person]}

    graph, fields = attacker.graph, [sorted(set_up.fields).index(name) for name in ("given_name", "surname")]
    learnt, sureness = Forest(attacker.simulations, listed.names).guess(graph)
    guesses = [rank_classes(graph, attacker.simulations, listed.names, fields), learnt]
    guesses += [np.where(chances > sureness, names, learnt) for names, chances in map(attacker.propagate, ({}, known))]

    nodes = graph.nodes[np.unique(identities, return_index=True)[1]]
    clusters = components(graph.size, graph.edges.ends)[nodes]
    blindly = is_named(people.names, guess_blindly(listed.names, len(people)))
    gains = {}
    for attack, own in zip(ATTACKS, guesses, strict=True):
        scored = ~is_known if attack == WITH_KNOWN else slice(None)
        gains[attack] = gain(is_named(people.names, own[nodes])[scored], blindly[scored], clusters[scored])
    return Outcome(graph.edges.ends.size / graph.size, float(blindly.mean()), gains)


def gain(named: NDArray[np.bool_], blindly: NDArray[np.bool_], clusters: Numbers) -> Gain:
    """People who are joined by edges are often named together, so the error is that of a sum over their `clusters`.

    Where one cluster has nearly everybody, that sum says nothing, and the error is that of independent people.
    """
    differences = named.astype(float) - blindly
    deviations = differences - differences.mean()
    error = max(float(np.linalg.norm(each)) for each in (deviations, np.bincount(clusters, deviations)))
    return Gain(float(differences.mean()), error / len(named))
