"""Records a second from a CSV file to filters, for Pivotlink and for clkhash. Neither's imports are timed."""

import csv
import json
import os
import subprocess
from pathlib import Path
from time import perf_counter
from typing import Any

from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions
from protocol.errors import InputError
from protocol.schema import BITS, FieldSpec, Kind, Profile, Schema

# clkhash pins an old `cryptography`, so it runs in another Python. It skips its validation, which only helps it.
_CLKHASH = """
import json, sys, time
from clkhash import clk, schema
fields = schema.from_json_dict(json.loads(sys.argv[2]))
with open(sys.argv[1], encoding="utf-8") as file:
    start = time.perf_counter()
    clks = clk.generate_clk_from_csv(file, "secret", fields, validate=False, progress_bar=False)
    print(len(clks) / (time.perf_counter() - start))
"""


def pivotlink_rate(path: Path, schema: Schema) -> float:
    start = perf_counter()
    encoded = encode_file(path, schema, os.urandom(32), ReadOptions())
    return encoded.rows / (perf_counter() - start)


def clkhash_rate(python: Path, path: Path, schema: Schema) -> float:
    settings = clkhash_schema(path, schema)
    finished = subprocess.run([python, "-c", _CLKHASH, path, json.dumps(settings)], stdout=subprocess.PIPE, check=False)
    if finished.returncode:
        raise InputError(f"clkhash failed in {python}. Name the Python of an environment that has it installed.")
    return float(finished.stdout)


def clkhash_schema(path: Path, schema: Schema, bits_per_field: int = 100) -> dict[str, Any]:
    """clkhash needs a plain UTF-8 CSV file whose headers are the fields' names."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        headers = next(csv.reader(file))
    if not schema.fields.keys() <= set(headers):
        raise InputError(f"For clkhash, {path} must be a plain CSV file with a column named after each field.")
    return {
        "version": 3,
        "clkConfig": {"l": BITS[Profile.FILTERS], "kdf": {"type": "HKDF"}},
        "features": [_feature(header, schema.fields.get(header), bits_per_field) for header in headers],
    }


def _feature(header: str, field: FieldSpec | None, bits: int) -> dict[str, Any]:
    if field is None:
        return {"identifier": header, "ignored": True}
    by_place = field.kind in (Kind.DATE, Kind.CODE)
    return {
        "identifier": header,
        "format": {"type": "string", "encoding": "utf-8"},
        "hashing": {
            "comparison": {"type": "ngram", "n": 1 if by_place else 2, "positional": by_place},
            "strategy": {"bitsPerFeature": bits},
        },
    }
