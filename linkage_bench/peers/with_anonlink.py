"""clkhash's filters, blocklib's P-Sig blocks if there are signatures, and anonlink's Dice search and greedy solver."""

import csv
import json
import multiprocessing
import sys
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from anonlink.similarities import dice_coefficient_accelerated
from anonlink.solving import greedy_solve, pairs_from_groups
from blocklib import generate_blocks, generate_candidate_blocks
from clkhash import clk, schema

_Block = tuple[list[int], list[int]]
_Candidates = dict[tuple[int, int], float]

_PARTNERS = 5  # candidates that a record keeps in each block, which anonlink calls k
_filters: list[list[Any]] = []  # forked processes inherit them


def _read(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def _candidate_blocks(path: Path, signatures: list[list[str]]) -> Any:
    header, *rows = _read(path)
    config = {
        "blocking-features": [field for fields in signatures for field in fields],
        "filter": {"type": "ratio", "max": 0.02, "min": 0},
        "blocking-filter": {"type": "bloom filter", "number-hash-functions": 4, "bf-len": 2048},
        "signatureSpecs": [[{"type": "feature-value", "feature": field} for field in fields] for fields in signatures],
    }
    return generate_candidate_blocks(rows, {"type": "p-sig", "version": 1, "config": config}, header=header)


def _search(blocks: list[_Block], threshold: float) -> _Candidates:
    found: _Candidates = {}
    for left, right in blocks:
        sides = [[filters[row] for row in rows] for filters, rows in zip(_filters, (left, right), strict=True)]
        scores, rows = dice_coefficient_accelerated(sides, threshold, _PARTNERS)
        found.update(((left[a], right[b]), score) for score, a, b in zip(scores, *rows, strict=True))
    return found


def _solve(found: _Candidates) -> list[tuple[int, int]]:
    pairs, scores = np.array(list(found), np.uint32).reshape(-1, 2), np.array(list(found.values()))
    order = np.lexsort((pairs[:, 1], pairs[:, 0], -scores))
    datasets = [array("I", [side]) * len(order) for side in (0, 1)]
    records = [array("I", side.tobytes()) for side in pairs[order].T]
    return list(pairs_from_groups(greedy_solve((array("d", scores[order].tobytes()), datasets, records))))


def main(task: Path, settings: dict[str, Any], out: Path) -> None:
    paths, cores = [task / "left.csv", task / "right.csv"], settings["cores"]
    fields = schema.from_json_dict(settings["schema"])
    for path in paths:
        with path.open(encoding="utf-8") as file:
            _filters.append(clk.generate_clk_from_csv(file, "secret", fields, validate=False, progress_bar=False))

    # Neither library uses more than one core by itself, so the work is shared out as the Anonlink service does it.
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        if settings["signatures"]:
            candidates = pool.starmap(_candidate_blocks, [(path, settings["signatures"]) for path in paths])
            left, right = generate_blocks(candidates, K=2)
            blocks = [(left[key], right[key]) for key in left]
        else:
            ours, theirs = (list(range(len(filters))) for filters in _filters)
            blocks = [(ours[core::cores], theirs) for core in range(cores)]
        parts = pool.starmap(_search, [(blocks[core::cores], settings["threshold"]) for core in range(cores)])
    found = {pair: score for part in parts for pair, score in part.items()}

    left_ids, right_ids = ([row[0] for row in _read(path)[1:]] for path in paths)
    with out.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["left_id", "right_id", "score"])
        writer.writerows((left_ids[a], right_ids[b], found[a, b]) for a, b in _solve(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), Path(sys.argv[3]))
