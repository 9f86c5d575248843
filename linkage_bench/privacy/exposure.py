"""What one linkage shows its linkage unit, measured in seconds and with no optional library, for the demo."""

import secrets
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from data_owner.encoding import SchemaEncoding, encoding_of
from data_owner.encoding.match_keys import MatchKeys
from data_owner.reading import load_schema
from linkage_bench.in_process import upload_of
from linkage_bench.privacy.embeddings import Embedding, match_embeddings
from linkage_bench.privacy.slots.attacker import Attacker, Effort
from linkage_bench.privacy.slots.owners import People, SetUp, Submission
from linkage_bench.privacy.slots.view import View
from linkage_bench.privacy.trials import cleaned
from protocol.match_keys.layout import Decoys
from protocol.schema import Profile, Schema

_NAMES = ("given_name", "surname")
_OVERLAP, _LISTED = 0.6, 0.7  # what the attacker assumes: of each file's people in the other, and of all on its list
_QUICKLY = Effort(simulations=1, keys=8)


class Exposure(NamedTuple):
    """Shares: of all pairs across the two files, and of the left file's people, by an attack and by a blind guess."""

    comparable: float
    named: float
    named_blindly: float


def exposure(task: Path, profile: Profile) -> Exposure:
    """The attacker has both uploads and a list of exactly the left file's people, but not the key.

    A person is named if the one guess for them is their given name or their surname.
    """
    schema = load_schema(task / "schema.toml", profile)
    left, right = (_read(task / f"{side}.csv", schema) for side in ("left", "right"))
    listed = People.of(left.sample(fraction=1, shuffle=True))
    left, right = cleaned(left), cleaned(right)
    commonest = _by_frequency(pl.concat([listed.values[name] for name in _NAMES]))[0]

    def share_named(guesses: pl.Series) -> float:
        is_named = pl.any_horizontal(pl.col(_NAMES) == guesses.fill_null(commonest))
        return float(left.select(is_named.sum()).item()) / len(left)

    attack = _on_match_keys if profile is Profile.MATCH_KEYS else _on_filters
    comparable, tries = attack(encoding_of(schema), left, right, listed)
    return Exposure(comparable, max(map(share_named, tries)), share_named(pl.Series([commonest] * len(left))))


def _on_filters(
    encoding: SchemaEncoding, left: pl.DataFrame, right: pl.DataFrame, listed: People
) -> tuple[float, list[pl.Series]]:
    """Graph matching against the list, which the attacker encodes under a key of its own."""
    owners, own = encoding.encoder(secrets.token_bytes(32)), encoding.encoder(secrets.token_bytes(32))
    ours, theirs = owners.encode(left), owners.encode(right)
    comparable = ours.any(axis=1).mean() * theirs.any(axis=1).mean()  # any two filters with bits have a similarity
    matches = match_embeddings(Embedding.of(ours), Embedding.of(own.encode(listed.values)))
    return float(comparable), [listed.values[name].gather(matches) for name in _NAMES]


def _on_match_keys(
    encoding: SchemaEncoding, left: pl.DataFrame, right: pl.DataFrame, listed: People
) -> tuple[float, list[pl.Series]]:
    """Belief propagation with nobody known, which is the best of the attacks in `slots`."""
    set_up, key, submissions = SetUp(tuple(left.columns), overlap=_OVERLAP, listed=_LISTED), secrets.token_bytes(32), []
    for owner, values in enumerate((left, right)):
        own = MatchKeys(encoding.schema, set_up.seat(owner))
        records, _, decoys = upload_of(own.encoder(key).encode(values), None, own, key, str(owner))
        submissions.append(Submission(owner, np.arange(len(values)), records, cast(Decoys, decoys)))
    view = View.of(submissions, left.width)
    attacker = Attacker(view, listed, set_up, _QUICKLY)
    guesses = attacker.propagate({})[0][attacker.graph.nodes[: len(left)]]
    texts = dict(zip(listed.names.ravel().tolist(), listed.values.select(_NAMES).to_numpy().ravel(), strict=True))
    return len(view.pairs.slots) / (len(left) * len(right)), [pl.Series(list(map(texts.get, guesses.tolist())))]


def _by_frequency(names: pl.Series) -> list[str]:
    return names.drop_nulls().alias("name").value_counts(sort=True)["name"].to_list()


def _read(file: Path, schema: Schema) -> pl.DataFrame:
    return pl.read_csv(file, infer_schema=False, glob=False).select(list(schema.fields))
