"""Sets like those of Sehili and Rahm (2016), section 5.1: names and birth dates, and copies with typing errors."""

from pathlib import Path

import numpy as np

from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, load_schema
from linkage_bench.people import ErrorKind, write_schema, write_task
from protocol.schema import Profile

_FIELDS = ("given_name", "surname", "birth_date")


def write_workload(folder: Path, *, left: int, right: int, overlap: float, seed: int) -> None:
    """Write a task whose copies have one typing error on average, and its filters as left.npy and right.npy.

    The filters have the paper's encoding, and schema.toml asks for our filters.
    """
    write_task(
        folder,
        left=left,
        right=right,
        overlap=overlap,
        error_rate=1 / len(_FIELDS),
        seed=seed,
        errors=[ErrorKind.TYPING],
        fields=_FIELDS,
        profile=Profile.PAPER,
    )
    schema = load_schema(folder / "schema.toml")
    for side in ("left", "right"):
        encoded = encode_file(folder / f"{side}.csv", schema, bytes(32), ReadOptions(), max_variants=1)
        np.save(folder / f"{side}.npy", encoded.filters)
    write_schema(folder / "schema.toml", _FIELDS, Profile.FILTERS)
