"""What one linkage shows its linkage unit, measured in seconds and with no optional library, for the demo."""

import secrets
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.cleaning import survey_file
from data_owner.encoding import SchemaEncoding, encoding_of
from data_owner.encoding.interface import Seat
from data_owner.encoding.match_keys import MatchKeys
from data_owner.reading import ReadOptions, load_schema
from linkage_bench.in_process import upload_of
from linkage_bench.privacy.embeddings import Embedding, match_embeddings
from linkage_unit.matching.people import People
from linkage_unit.search.join import Slots, shared_tags
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.work import Work
from protocol.match_keys.patterns import EQUAL
from protocol.schema import Profile, Schema

_NAMES = ("given_name", "surname")
_SMALLEST_CLASS = 5  # of people. The size of a smaller one says less of its name than a blind guess does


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
    left, right = (_cleaned(task / f"{side}.csv", schema) for side in ("left", "right"))
    listed = left.sample(fraction=1, shuffle=True)
    commonest = _by_frequency(pl.concat([listed[name] for name in _NAMES]))[0]

    def share_named(guesses: pl.Series) -> float:
        is_named = pl.any_horizontal(pl.col(_NAMES) == guesses.fill_null(commonest))
        return float(left.select(is_named.sum()).item()) / len(left)

    attack = _on_match_keys if profile is Profile.MATCH_KEYS else _on_filters
    comparable, tries = attack(encoding_of(schema), left, right, listed)
    return Exposure(comparable, max(map(share_named, tries)), share_named(pl.Series([commonest] * len(left))))


def _on_filters(
    encoding: SchemaEncoding, left: pl.DataFrame, right: pl.DataFrame, listed: pl.DataFrame
) -> tuple[float, list[pl.Series]]:
    """Graph matching against the list, which the attacker encodes under a key of its own."""
    owners, own = encoding.encoder(secrets.token_bytes(32)), encoding.encoder(secrets.token_bytes(32))
    ours, theirs = owners.encode(left), owners.encode(right)
    comparable = ours.any(axis=1).mean() * theirs.any(axis=1).mean()  # any two filters with bits have a similarity
    matches = match_embeddings(Embedding.of(ours), Embedding.of(own.encode(listed)))
    return float(comparable), [listed[name].gather(matches) for name in _NAMES]


def _on_match_keys(
    encoding: SchemaEncoding, left: pl.DataFrame, right: pl.DataFrame, listed: pl.DataFrame
) -> tuple[float, list[pl.Series]]:
    """Pairs with an equal name are chained into classes, and the largest classes get the list's commonest names."""
    key = secrets.token_bytes(32)
    uploads = (
        upload_of(encoding.encoder(key).encode(values), None, MatchKeys(encoding.schema, Seat(seat)), key, str(seat))
        for seat, values in enumerate((left, right))
    )
    files = (People.of(to_words(upload.records), upload.people) for upload in uploads)
    first, second = (Slots.of(people.words, people.starts) for people in files)
    ours, theirs, patterns = shared_tags(first, second, Work(1))
    tries = []
    for name in _NAMES:
        is_equal = patterns[:, sorted(encoding.schema.fields).index(name)] == EQUAL
        classes = _components(ours[is_equal], len(left) + theirs[is_equal], len(left) + len(right))[: len(left)]
        sizes = np.bincount(classes)
        largest = np.argsort(-sizes)[: (sizes >= _SMALLEST_CLASS).sum()]
        guesses = dict(zip(largest.tolist(), _by_frequency(listed[name]), strict=False))
        tries.append(pl.Series(list(map(guesses.get, classes.tolist())), dtype=pl.String))
    return len(ours) / (len(left) * len(right)), tries


def _components(ones: NDArray[np.integer], others: NDArray[np.integer], count: int) -> NDArray[np.intp]:
    """For each node, the lowest node that these edges connect it with."""
    labels = np.arange(count)
    while (labels[ones] != labels[others]).any():
        lower = np.minimum(labels[ones], labels[others])
        np.minimum.at(labels, ones, lower)
        np.minimum.at(labels, others, lower)
    return labels


def _by_frequency(names: pl.Series) -> list[str]:
    return names.drop_nulls().alias("name").value_counts(sort=True)["name"].to_list()


def _cleaned(file: Path, schema: Schema) -> pl.DataFrame:
    raw = pl.read_csv(file, infer_schema=False, glob=False).select(list(schema.fields))
    return survey_file([raw], schema, ReadOptions()).clean(raw).values
