"""A reinvited home's people keep their keys, from the real encoders to the clusters, in one process."""

from random import Random

import numpy as np
import polars as pl
import pytest

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, as_input
from linkage_bench.in_process import upload_of
from linkage_bench.people import DEFAULT_FIELDS, KINDS
from linkage_unit.matching.clusters import cluster
from linkage_unit.matching.memory import Dataset, Memory
from linkage_unit.matching.succession import find_heirs, succeeded
from linkage_unit.search.work import Work
from protocol.schema import Schema
from protocol.terms import Terms
from tests.linkage_bench.people_reference import Population
from tests.linkage_unit.matching.cohorts import rows


def home(name, people, encoding, ref_key):
    """A home's dataset, and the true person of each of its refs."""
    frame = pl.DataFrame(people).sample(fraction=1, shuffle=True, seed=ref_key).with_row_index("id")
    file = encode_file(as_input(frame), encoding.schema, bytes(32), ReadOptions())
    assert len(file.ids) == len(frame)
    refs = np.full((len(frame), 16), ref_key, np.uint8)
    refs[:, :4] = np.arange(len(frame), dtype=">u4")[:, None].view(np.uint8)
    upload = upload_of(file.filters, file.people, encoding, bytes(32), str(ref_key))
    return Dataset(name, refs, *upload), frame["person"].gather(file.ids.cast(int)).to_list()


def succession(profile, size, corrected=0.01, seed=1):
    """The shares of the seat's people and of its partner's that keep their keys, and how many get another's.

    The partner has a quarter of the seat's people. Of twenty pairs of twins, ten are in both extracts. Of the others,
    one twin is only in the old extract, and one only in the new.
    """
    rng = Random(seed)
    population = Population(rng, common_names=False, households=0.4)
    people = population.draw(size + size // 2)
    people += [one | {"given_name": other["given_name"]} for one, other in zip(people[:20], people[-20:], strict=True)]
    people = [person | {"person": number} for number, person in enumerate(people)]
    ours, twins = rows(people[:size], 0.03, seed=seed), people[-20:]
    old = ours + twins[10:]
    new = [people[row["person"]] if rng.random() < corrected else row for row in ours[10:]]
    new = [rows([row], 0.2, seed=row["person"])[0] if rng.random() < corrected else row for row in new] + twins

    schema = Schema(encoding={"profile": profile}, fields={name: KINDS[name] for name in DEFAULT_FIELDS})
    terms = Terms(**encoding_of(schema).terms(), result="keys", standing=True)
    seat, other = (encoding_of(schema, terms, position) for position in range(2))
    (before, were), (after, are) = home("seat", old, seat, 1), home("seat", new, seat, 2)
    partner, _ = home("partner", rows(people[size - size // 4 : -20], 0.03, seed=seed + 1), other, 3)

    first = cluster([before, partner], terms, None, threads=1)
    memory = Memory.from_arrays(first.memory)
    memory = succeeded(memory, find_heirs(before, after, memory, terms, Work(1)))
    second = cluster([after, partner], terms, memory.to_arrays(), threads=1)
    named = dict(zip(map(bytes, first.keys["seat"]), were, strict=True))
    heirs = [(named.get(bytes(key)), person) for key, person in zip(second.keys["seat"], are, strict=True)]
    kept = sum(was == now for was, now in heirs) / len({*were} & {*are})
    mistaken = sum(was not in (None, now) for was, now in heirs)
    return kept, (first.keys["partner"] == second.keys["partner"]).all(axis=1).mean(), mistaken


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_nearly_all_keep_their_keys_and_no_twin_gets_the_other_s(profile):
    kept, of_partner, mistaken = succession(profile, 2000)
    assert min(kept, of_partner) >= 0.995
    assert mistaken == 0
