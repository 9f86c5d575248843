"""A cancer registry's and a hospital's exports of invented people, each as its own system would write it."""

import csv
from datetime import date, timedelta
from pathlib import Path
from random import Random

from linkage_bench.people import ErrorKind, write_csv
from linkage_bench.people.errors import corrupt
from linkage_bench.people.population import Person, Population

_FIELDS = ("given_name", "surname", "birth_date", "sex", "street", "postcode")
_SITES = ("C18.7", "C34.1", "C43.5", "C50.9", "C61")
_WARDS = ("Oncology", "Surgery", "Medicine", "Emergency")
_IN_REGISTRY, _IN_HOSPITAL = 0.4, 0.6
_ERROR_RATE, _MOVES = 0.04, 0.1  # in each value of each row, and between two admissions

_REGISTRY = ("tumour_no", "patient_no", *_FIELDS, "diagnosed", "site")
_HOSPITAL = ("AdmissionNo", "MRN", "PatientName", "DOB", "Sex", "Street", "Postcode", "AdmissionDate", "Ward")


def write_exports(folder: Path, *, people: int, seed: int) -> None:
    """Write registry.csv with a row for each tumour, hospital.csv with one for each admission, and truth.csv.

    The hospital's has semicolons, one column for the name, the day first in its dates, and 1 and 2 for the sexes.
    truth.csv has each row's `id` and its `person`.
    """
    rng = Random(seed)
    everybody = Population(rng, common_names=False, households=0.1).draw(people)
    tumours, admissions = [], []

    def as_recorded(person: Person) -> Person:
        return corrupt({field: person[field] for field in _FIELDS}, _ERROR_RATE, [*ErrorKind], rng)

    def some_day() -> date:
        return date(2018, 1, 1) + timedelta(rng.randrange(8 * 365))

    for number, person in enumerate(everybody):
        for _ in range(rng.choice((1,) * 7 + (2,)) if rng.random() < _IN_REGISTRY else 0):
            cells = [f"P{500000 + number}", *as_recorded(person).values(), str(some_day()), rng.choice(_SITES)]
            tumours.append((number, cells))
        for _ in range(rng.randint(1, 4) if rng.random() < _IN_HOSPITAL else 0):
            if rng.random() < _MOVES:
                person = person | {field: rng.choice(everybody)[field] for field in ("street", "postcode")}
            record = as_recorded(person)
            name = ", ".join(filter(None, (record["surname"].upper(), record["given_name"])))
            born, sex = ".".join(reversed(record["birth_date"].split("-"))), {"M": "1", "F": "2"}.get(record["sex"], "")
            cells = [f"{7 * (people - number):08}", name, born, sex, record["street"], record["postcode"]]
            admissions.append((number, [*cells, f"{some_day():%d.%m.%Y}", rng.choice(_WARDS)]))

    folder.mkdir(parents=True, exist_ok=True)
    truth = []
    for name, header, rows, prefix in (("registry", _REGISTRY, tumours, "T"), ("hospital", _HOSPITAL, admissions, "A")):
        rng.shuffle(rows)
        lines = [[f"{prefix}{at:06}", *cells] for at, (_, cells) in enumerate(rows, 1)]
        truth += [[line[0], str(number)] for line, (number, _) in zip(lines, rows, strict=True)]
        with (folder / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";" if name == "hospital" else ",").writerows([header, *lines])
    write_csv(folder / "truth.csv", ["id", "person"], truth)
