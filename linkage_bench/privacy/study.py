"""The attack and a real linkage, for each encoding and each set of fields."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from data_owner.records.schemes import scheme_of
from linkage_bench.people import DEFAULT_FIELDS, write_task
from linkage_bench.people.population import KINDS
from linkage_bench.privacy.attack import attack, share_named_blindly
from linkage_bench.score import score_pairs
from linkage_unit.matching import link
from protocol.schema import Kind, Schema
from protocol.terms import Terms

FIELD_SETS = {"one field": ("surname",), "three fields": DEFAULT_FIELDS[:3], "five fields": DEFAULT_FIELDS}
ENCODINGS: dict[str, dict[str, object]] = {
    "paper": {"profile": "paper"},
    "default": {},
    "folded": {"fold": True},
    "salted": {"salt": "birth_date"},
    "folded and salted": {"fold": True, "salt": "birth_date"},
}


@dataclass(frozen=True)
class Finding:
    """For one set of fields and one encoding: how far the attack got, and the F1 of the linkage."""

    fields: str
    encoding: str
    named: float
    grouped: float
    named_blindly: float
    f1: float


def study(records: int, repeats: int, threads: int) -> Iterator[Finding]:
    """Means over `repeats` populations and keys, since a few frequent names guessed or missed move the shares a lot."""
    trials = [_Trial(records, seed) for seed in range(repeats)]
    for (label, fields), (encoding, settings) in product(FIELD_SETS.items(), ENCODINGS.items()):
        shares = np.mean([trial.run(_schema(fields, settings), threads) for trial in trials], axis=0)
        yield Finding(label, encoding, *shares.tolist())


class _Trial:
    """The attack is on the left file, which has no errors. The linkage is with a file a quarter of its size."""

    def __init__(self, records: int, seed: int) -> None:
        self._left, self._right, self._truth = _people(records, 2 * seed)
        self._public, *_ = _people(records, 2 * seed + 1)
        self._keys = [hashlib.sha256(f"{whose} {seed}".encode()).digest() for whose in ("owners", "attacker")]

    def run(self, schema: Schema, threads: int) -> tuple[float, float, float, float]:
        left, right, public = self._left, self._right, self._public
        owners, attacker = (scheme_of(schema).encoder(schema, key) for key in self._keys)
        filters = owners.encode(left)
        links = link(
            filters, owners.encode(right), Terms.model_validate(scheme_of(schema).terms(schema)), threads=threads
        )
        found = set(zip(left["id"].gather(links.left), right["id"].gather(links.right), strict=True))

        fields = [name for name, field in schema.fields.items() if field.kind is Kind.NAME]
        names, public_names = (side[fields].fill_null("").to_numpy().astype(str) for side in (left, public))
        named, grouped = attack(filters, names, attacker.encode(public), public_names)
        return named, grouped, share_named_blindly(names, public_names), score_pairs(found, self._truth).f1


def _schema(fields: tuple[str, ...], settings: dict[str, object]) -> Schema:
    specs: dict[str, object] = {field: KINDS[field] for field in fields}
    if "salt" in settings:  # the salt must be a field; at the least weight it adds next to no bits of its own
        specs.setdefault("birth_date", {"kind": "date", "weight": 0.01})
    return Schema.model_validate({"encoding": settings, "fields": specs})


def _people(records: int, seed: int) -> tuple[pl.DataFrame, pl.DataFrame, set[tuple[str, str]]]:
    with TemporaryDirectory() as folder:
        write_task(Path(folder), left=records, right=records // 4, overlap=0.67, error_rate=0.15, seed=seed)
        left, right, truth = (
            pl.read_csv(Path(folder, f"{name}.csv"), infer_schema=False) for name in ("left", "right", "truth")
        )
    whole = _schema(DEFAULT_FIELDS, {})
    left, right = (scheme_of(whole).clean(side, whole).with_columns(side["id"]) for side in (left, right))
    return left, right, set(truth.rows())
