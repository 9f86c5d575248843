"""A cancer registry's and a hospital's exports of invented people, each as its own system would write it."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkage_bench.people.corruption import corrupt_columns
from linkage_bench.people.drawing import Column, Population
from linkage_bench.people.fields import ErrorKind
from linkage_bench.people.region import SITES

_FIELDS = ("given_name", "surname", "birth_date", "sex", "street", "postcode")
_WARDS = ("Oncology", "Surgery", "Medicine", "Emergency")
_IN_REGISTRY, _IN_HOSPITAL = 0.4, 0.6
_ERROR_RATE, _MOVES = 0.04, 0.1  # in each value of each row, and between two admissions
_SECOND_TUMOUR = 1 / 8
_MOST_ADMISSIONS = 4


def write_exports(folder: Path, *, people: int, seed: int) -> None:
    """Write registry.csv with a row for each tumour, hospital.csv with one for each admission, and truth.csv.

    The hospital's has semicolons, one column for the name, the day first in its dates, and 1 and 2 for the sexes.
    truth.csv has each row's `id` and its `person`.
    """
    population = Population(people, seed=seed, households=0.1)
    files = (
        ("registry", ",", "tumour_no", "T", _tumours(population, people)),
        ("hospital", ";", "AdmissionNo", "A", _admissions(population, people)),
    )
    folder.mkdir(parents=True, exist_ok=True)
    truth = []
    for name, separator, id_header, prefix, by_person in files:
        rows = by_person[population.rng.permutation(len(by_person))]
        ids = pl.Series([f"{prefix}{number:06}" for number in range(1, len(rows) + 1)], dtype=pl.String)
        truth.append(pl.DataFrame({"id": ids, "person": rows["person"]}))
        cells = rows.select(ids.alias(id_header), pl.exclude("person").replace("", None))
        cells.write_csv(folder / f"{name}.csv", separator=separator, include_bom=True, line_terminator="\r\n")
    pl.concat(truth).write_csv(folder / "truth.csv")


def _tumours(population: Population, people: int) -> pl.DataFrame:
    rng = population.rng
    rows_of_each = (rng.random(people) < _IN_REGISTRY) * (1 + (rng.random(people) < _SECOND_TUMOUR))
    members = np.repeat(np.arange(people), rows_of_each)
    return _as_recorded(members, population.columns(members, _FIELDS), rng).select(
        "person",
        pl.format("P{}", 500_000 + pl.col("person")).alias("patient_no"),
        *_FIELDS,
        diagnosed=_some_days(len(members), rng).dt.strftime("%Y-%m-%d"),
        site=pl.Series(rng.choice(SITES, len(members))),
    )


def _admissions(population: Population, people: int) -> pl.DataFrame:
    rng = population.rng
    rows_of_each = (rng.random(people) < _IN_HOSPITAL) * rng.integers(1, _MOST_ADMISSIONS + 1, people)
    members = np.repeat(np.arange(people), rows_of_each)
    # Whoever moves takes somebody else's address, and keeps it until they move again.
    rows, moves = np.arange(len(members)), rng.random(len(members)) < _MOVES
    lives_like = np.where(moves, rng.integers(people, size=len(members)), members)
    last_change = np.maximum.accumulate(rows * (moves | (np.diff(members, prepend=-1) > 0)))
    columns = population.columns(members, _FIELDS) | population.columns(lives_like[last_change], ("street", "postcode"))
    names = pl.col("surname").str.to_uppercase(), pl.col("given_name")
    return _as_recorded(members, columns, rng).select(
        "person",
        MRN=(7 * (people - pl.col("person"))).cast(pl.String).str.zfill(8),
        PatientName=pl.concat_str((name.replace("", None) for name in names), separator=", ", ignore_nulls=True),
        DOB=pl.col("birth_date").str.split("-").list.reverse().list.join("."),
        Sex=pl.col("sex").replace({"M": "1", "F": "2"}),
        Street="street",
        Postcode="postcode",
        AdmissionDate=_some_days(len(members), rng).dt.strftime("%d.%m.%Y"),
        Ward=pl.Series(rng.choice(_WARDS, len(members))),
    )


def _as_recorded(members: NDArray[np.intp], columns: dict[str, Column], rng: np.random.Generator) -> pl.DataFrame:
    corrupt_columns(columns, _ERROR_RATE, [*ErrorKind], rng)
    cells = [pl.Series(field, column.tolist(), pl.String) for field, column in columns.items()]
    return pl.DataFrame([pl.Series("person", members), *cells])


def _some_days(count: int, rng: np.random.Generator) -> pl.Series:
    return pl.Series(np.datetime64("2018-01-01") + rng.integers(8 * 365, size=count))
