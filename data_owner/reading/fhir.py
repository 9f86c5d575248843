"""FHIR's bulk NDJSON, with a resource in each line, as a table with a row for each Patient."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import polars as pl
from pydantic import ValidationError

from data_owner.messages.errors import Caution, Note
from data_owner.reading.limits import (
    BATCH_BYTES,
    BATCH_ROWS,
    CELL_BYTES,
    MAX_CELL_CHARACTERS,
    MAX_COLUMNS,
    MAX_ROW_CHARACTERS,
    too_long,
)
from data_owner.reading.options import ReadOptions
from data_owner.reading.patients import (
    CELLS,
    NATIONAL_NUMBERS,
    PATIENT,
    PIECES,
    RESOURCE,
    Cell,
    Patient,
    forms_of,
    identifier_in,
    replacements,
)
from data_owner.reading.table import FORMS, PADDING, Table, tidy
from data_owner.reading.text import codec_name, detect_encoding, open_text, open_unpacked
from protocol.errors import InputError
from protocol.text import header_key

PERSON = "merged_patient_id"  # the header of the person column, which has the ID of the resource that is still in use

_RESOURCE_LINE = re.compile(rb'[\xef\xbb\xbf\xfe\xff\s]*\{.*"resourceType"\s*:.*\}\s*', re.DOTALL)
_TOP_LINES = 10
_URI = re.compile(r"https?://|urn:")


class _Survey(NamedTuple):
    """What takes the whole file to know: the systems of its identifiers, and the survivor of each replaced resource."""

    systems: list[str]
    survivors: dict[str, str]
    notes: tuple[Note, ...]


def is_fhir(path: Path) -> bool:
    """Whether one of the first lines is a resource. The very first may be damaged."""
    with open_unpacked(path) as file:
        lines = (file.readline(MAX_ROW_CHARACTERS).replace(b"\0", b"") for _ in range(_TOP_LINES))  # as UTF-16 has
        return any(line.rstrip().endswith(b"}") and _RESOURCE_LINE.fullmatch(line) for line in lines)


def open_fhir(path: Path, options: ReadOptions) -> Table:
    """Every line is checked here. A row has the number of its line."""
    encoding = codec_name(options.encoding) if options.encoding else detect_encoding(path)
    with path.open("rb") as file:
        systems, survivors, notes = _survey(path, encoding, hashlib.file_digest(file, "sha256").digest())
    if not options.encoding and encoding == "cp1252":
        notes += (Note("The file is read as Windows-1252.", code="assumed-windows-1252"),)
    cells: dict[str, Cell] = {
        "id": lambda form: form.patient.get("id"),
        PERSON: lambda form: survivors.get(own := form.patient.get("id") or "", own),
        **CELLS,
        **{header: identifier_in(own) for header, own in NATIONAL_NUMBERS.items() if set(own).intersection(systems)},
        # A system that is no URI, such as `NHS`, must not look like a header that says what its numbers are.
        **{system if _URI.match(system) else f"urn:{system}": identifier_in([system]) for system in systems},
        **PIECES,
    }
    read = partial(_batches, path, encoding, list(cells.values()))
    return Table("FHIR Patient resources, one in each line", list(cells), read, notes)


def repeating_headers(headers: Collection[str]) -> list[str]:
    """The columns of a table of patients that only repeat what others have. Any other table has none."""
    national = (system for systems in NATIONAL_NUMBERS.values() for system in systems)
    return [PERSON, *PIECES, *national] if PERSON in headers else []


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, Patient | None]]:
    """The number of each line that is not blank, and its patient, or None for another kind of resource."""
    with open_text(path, encoding, errors="surrogateescape") as text:  # which fails in its own line, as bad JSON
        for number, line in enumerate(iter(partial(text.readline, MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS and not line.endswith("\n"):
                raise too_long(path, f"Line {number:,}", MAX_ROW_CHARACTERS)
            if content := line.strip(PADDING):
                yield number, _patient(path, number, content)


def _patient(path: Path, number: int, line: str) -> Patient | None:
    try:
        patient = PATIENT.validate_json(line)
    except ValidationError as error:
        place = error.errors(include_input=False)[0]["loc"]  # the names of elements, and never a value
    else:
        return patient if patient["resourceType"] == "Patient" else None
    try:
        if RESOURCE.validate_json(line)["resourceType"] != "Patient":
            return None
        fault = f"has an element {'.'.join(step for step in place if isinstance(step, str))} that is not as in FHIR R4"
    except ValidationError:
        fault = "has no valid resourceType" if place else "is not a JSON object, or is damaged or cut short"
    raise InputError(
        f"Line {number:,} of {path} {fault}. Export the file again, or correct that line.",
        code="bad-fhir-line",
        path=path,
        line=number,
    )


@lru_cache(maxsize=1)
def _survey(path: Path, encoding: str, _digest: bytes) -> _Survey:
    """A command opens its file several times, so the survey of the last content is kept."""
    systems, successors = set[str](), defaultdict[str, dict[str, int]](dict)
    patients, others, unfollowed = 0, list[int](), list[int]()
    for number, patient in _lines(path, encoding):
        if patient is None:
            others.append(number)
            continue
        patients += 1
        if len(systems) <= MAX_COLUMNS:
            own = (one.get("system") or "" for one in patient.get("identifier") or ())
            systems.update(system for system in own if len(system) <= MAX_CELL_CHARACTERS)
        for old, new in replacements(patient):
            if not (old and new):
                unfollowed.append(number)
            elif old != new:
                successors[old][new] = number
    if not patients:
        raise InputError(
            f"{path} has FHIR resources, but no line of it is a Patient. Name the Patient file of a bulk export.",
            code="no-patients",
            path=path,
        )
    survivors = _survivors(successors)
    unfollowed += [number for old, lines in successors.items() if survivors[old] == old for number in lines.values()]
    notes: list[Note] = []
    if others:
        cause = f"Lines that are passed over, as other resources than Patient: {_counted(others)}."
        notes.append(Note(cause, code="other-resources"))
    if replaced := sum(old != new for old, new in survivors.items()):
        notes.append(Note(f"Resources that are one person with their replacement: {replaced:,}.", code="replaced"))
    if unfollowed := sorted(set(unfollowed)):
        cause = (
            "Links that lead to no one replacement, since they name no Patient by its ID, lead to several people or "
            f"form a circle: {_counted(unfollowed)}. Only the resources of a circle are taken as one person."
        )
        notes.append(Caution(cause, code="links-not-followed"))
    return _Survey(sorted(filter(header_key, systems)), survivors, tuple(notes))


def _counted(lines: Sequence[int]) -> str:
    return f"{len(lines):,}, the first in line {lines[0]:,}"


def _survivors(successors: Mapping[str, Collection[str]]) -> dict[str, str]:
    """The end of each resource's chain of replacements, whatever the order of the lines.

    A resource whose successors end in different people had mixed them up, and joins none. A circle ends in its least
    ID.
    """
    ends: dict[str, str] = {}
    for start in sorted(successors):
        trail = {start: None}  # a stack that can be searched
        while trail:
            last = next(reversed(trail))
            ahead = [one for one in successors.get(last, ()) if one not in ends]
            if last in ends or not ahead:
                reached = {ends[one] for one in successors.get(last, ()) if one in ends}
                ends.setdefault(last, reached.pop() if len(reached) == 1 else last)
                trail.popitem()
            elif (step := min(ahead)) in trail:
                circle = list(takewhile(step.__ne__, reversed(trail)))
                ends |= dict.fromkeys([step, *circle], min([step, *circle]))
            else:
                trail[step] = None
    return ends


def _batches(
    path: Path, encoding: str, cells: Sequence[Cell], positions: Sequence[int], *_: object
) -> Iterator[pl.DataFrame]:
    wanted = [cells[position] for position in positions]
    numbers: list[int] = []
    rows: list[tuple[str | None, ...]] = []
    size = 0
    for number, patient in _lines(path, encoding):
        if patient is None:
            continue
        if size >= BATCH_BYTES or len(rows) >= BATCH_ROWS:
            yield _batch(numbers, rows, positions)
            numbers, rows, size = [], [], 0
        for row in dict.fromkeys(tuple([cell(form) for cell in wanted]) for form in forms_of(patient)):
            numbers.append(number)
            rows.append(row)
            size += CELL_BYTES * len(row) + sum(map(len, filter(None, row)))
    yield _batch(numbers, rows, positions)


def _batch(numbers: list[int], rows: list[tuple[str | None, ...]], positions: Sequence[int]) -> pl.DataFrame:
    """The first of the rows with one number is the patient's, and the others are its further forms."""
    names = list(map(str, positions))
    columns = (tidy(pl.Series(name, [row[at] for row in rows], pl.String)) for at, name in enumerate(names))
    forms = pl.DataFrame([pl.Series("row", numbers, pl.UInt32), *columns])
    is_first = pl.col("row").is_first_distinct()
    further = forms.filter(~is_first).group_by("row").agg(pl.struct("row", *names).alias(FORMS))
    batch = forms.filter(is_first).join(further, on="row", how="left", maintain_order="left")
    return batch.with_columns(spare=0, sticks_out=False)
