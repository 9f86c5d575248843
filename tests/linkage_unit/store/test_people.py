"""Folding submissions, against a dictionary, and the files that keep the outcome."""

import numpy as np
import pytest

from linkage_unit.rows import Records
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.changes import first_variants, fold
from linkage_unit.store.generations import Generation
from protocol.wire import Chunk
from tests.linkage_unit import rest


@pytest.mark.parametrize("seed", range(20))
def test_a_fold_equals_a_dictionary_of_refs(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("linkage_unit.rows._BLOCK_BYTES", 128)
    random = np.random.default_rng(seed)
    pool = np.unique(random.choice(np.uint8([0, 0, 0, 32, 255]), (25, 16)), axis=0)  # zeros end a string in NumPy
    people, expected = Records.of(rest.records(0)), {}
    for step in range(8):
        refs = random.permutation(pool)[: random.choice([0, 3, 15])]
        refs = np.repeat(refs, random.integers(1, 4, len(refs)), axis=0)
        sent = Chunk(refs, random.integers(256, size=(len(refs), 32), dtype=np.uint8))
        withdrawn = random.choice(pool, random.choice([0, 4, 200]))
        people = fold(people, Records.of(sent), withdrawn)
        if step % 3 == 0:
            (generation := Generation(tmp_path / str(step))).create()
            generation.write_people(0, people)
            people = generation.read_people(0)

        new = {}
        for ref, bits in zip(rest.hexes(sent.refs), rest.hexes(sent.filters), strict=True):
            new.setdefault(ref, []).append(bits)
        expected = {ref: variants for ref, variants in (expected | new).items() if ref not in rest.hexes(withdrawn)}
        rows = [(ref, bits) for ref in sorted(expected) for bits in expected[ref]]
        assert list(zip(rest.hexes(people.refs), rest.hexes(people.filters.whole()), strict=True)) == rows
        assert rest.hexes(people.refs[first_variants(people.refs)]) == sorted(expected)


def test_a_page_of_keys_may_begin_and_end_anywhere(tmp_path):
    people, generation = rest.records(2**16, bits=128), Generation(tmp_path)
    generation.write_keys(0, people.refs, people.filters)
    whole = np.hstack([people.refs, people.filters])
    for start, stop in ((0, 1), (0, 2**15), (2**15 - 1, 2**15 + 1), (2**15, 2**16), (5, 2**16), (2**16, 2**16)):
        assert generation.read_keys(0, start, stop) == whole[start:stop].tobytes()


def test_a_damaged_file_is_refused_or_still_reads_as_it_was_written(tmp_path):
    generation, memory = Generation(tmp_path), {"format": np.arange(900), "file": np.arange(3)}
    generation.write_memory(memory)
    sound, refused = generation.memory_file.read_bytes(), 0
    for place in [*range(450), *range(len(sound) - 600, len(sound))]:  # all but the middle of the long array
        generation.memory_file.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
        try:
            read = generation.read_memory()
        except DamagedError:
            refused += 1
        else:
            np.testing.assert_equal(read, memory)
    assert refused > 500


def test_a_file_that_is_cut_short_or_removed_after_its_check_is_damaged(tmp_path):
    generation = Generation(tmp_path)
    generation.write_people(0, Records.of(rest.records(100, bits=128)))
    filters, path = generation.read_people(0).filters, generation.people_file(0)
    for spoil in (lambda: path.write_bytes(path.read_bytes()[:3000]), lambda: path.write_bytes(b""), path.unlink):
        spoil()
        with pytest.raises(DamagedError):
            filters[:]


def test_a_file_of_a_later_format_is_refused(tmp_path):
    np.savez(Generation(tmp_path).memory_file, format=2)
    with pytest.raises(DamagedError, match="later release"):
        Generation(tmp_path).read_memory()
