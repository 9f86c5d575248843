"""The error for a file that lacks a column, with the column that was probably meant. It is only ever advice."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from data_owner.columns.full_names import PARTS
from data_owner.columns.headers import JUST_NAME, TOWN, Attribute, attributes_of, is_familiar, may_be_an_id, means
from data_owner.messages.errors import Note
from data_owner.reading import Input, Table
from data_owner.reading.fhir import PERSON
from data_owner.reading.table import HEADER_WITHIN_ROWS, listed
from protocol.errors import InputError
from protocol.schema import Schema
from protocol.text import header_key

_ALIKE = 0.7  # difflib's ratio for a slip of spelling; birthdate and deathdate stay just below it
_UNKNOWN = "HEADER"


@dataclass(frozen=True)
class Lacking:
    """The headers that were looked for in vain, for `id` and `person` and for each field, and the positions found."""

    ids: Mapping[str, str]
    fields: Mapping[str, Sequence[str]]
    found: Mapping[str, Sequence[int]]
    found_ids: Mapping[str, int]


def missing_columns(path: Input, table: Table, schema: Schema, expected: list[str], lacking: Lacking) -> InputError:
    """One error for all that is missing, with a remedy for each."""
    keys = list(map(header_key, table.headers))
    # One familiar word may be somebody's surname.
    if not set(filter(None, keys)).intersection(map(header_key, expected)) and sum(map(is_familiar, keys)) < 2:
        # The row that was taken for the header may be somebody's record, so it is not shown.
        return InputError(
            f"None of the first {HEADER_WITHIN_ROWS} rows of {path} is a header with any of the columns "
            f"{', '.join(dict.fromkeys(expected))}.",
            code="no-header",
            path=path,
        )
    used = {position for positions in lacking.found.values() for position in positions}
    counts = Counter(keys)
    free = {at: key for at, key in enumerate(keys) if key and at not in used and counts[key] == 1}
    for_fields = {key: _typable(table.headers[at]) for at, key in free.items() if at not in lacking.found_ids.values()}
    # Among FHIR's columns, whatever fits a field has been taken, and a similar header may be a local number's.
    field_parts = list(_about_fields(schema, lacking, {} if PERSON in table.headers else for_fields))
    offered = {header_key(str(part.facts.get("suggestion", ""))) for part in field_parts}
    parts = [
        *_about_ids(table, lacking, {at: key for at, key in free.items() if key not in offered}),
        *field_parts,
        Note(f"Its headers are {listed(table.headers)}."),
    ]
    return InputError(f"{path} lacks a column.", code="missing-columns", path=path, parts=parts)


def familiar_columns(schema: Schema, fields: Sequence[str], headers: Sequence[str]) -> dict[str, list[str]]:
    """For those of these fields that have one, the column whose header is a usual word for it, such as DOB."""
    attributes = attributes_of(schema)
    found = {}
    for field in fields:
        attribute, key = attributes[field], header_key(field)
        if means(key, attribute):  # any text counts as an address, and so on
            wanted = [attribute, *([Attribute.FULL_NAME] if attribute in PARTS else [])]
            # `Name` alone may be a drug's.
            fitting = [one for part in wanted for one in headers if means(header_key(one), part)]
            found[field] = [header for header in fitting if header_key(header) != "name"][:1]
    return {field: names for field, names in found.items() if names}


def _typable(header: str) -> str:
    """The header without what a shell or a list of headers would misread. It still matches its column."""
    return re.sub(r"""[\s"$`\\%!+,]+""", " ", header).strip()


def _about_ids(table: Table, lacking: Lacking, free: dict[int, str]) -> Iterator[Note]:
    """An ID has a likely header or comes first, and differs in each row of the first batch. A person's may repeat."""
    if not lacking.ids:
        return
    likely = [at for at, key in free.items() if may_be_an_id(key)]
    first = [0] if 0 in free and not is_familiar(free[0]) else []
    positions = list(dict.fromkeys([*likely, *first]))
    batch = next((batch for batch in table.read(positions, positions) if batch.height), None) if positions else None
    filled = {at: batch[str(at)].drop_nulls() for at in positions if batch is not None}
    filled = {at: ids for at, ids in filled.items() if batch is not None and 2 * len(ids) > batch.height}
    distinct = [_typable(table.headers[at]) for at, ids in filled.items() if ids.is_unique().all()]
    repeating = [_typable(table.headers[at]) for at in likely if at in filled and filled[at].is_duplicated().any()]
    if "id" in lacking.ids:
        cause = f"It has no ID column {lacking.ids['id']!r}."
        people = [_typable(table.headers[at]) for at in lacking.found_ids.values()]
        if repeating and not distinct and not people and not lacking.ids.get("person"):
            yield Note(cause, code="no-id-column-but-people", suggestion=repeating[0])
        else:
            found = [*distinct, *people]
            yield Note(
                cause, code="no-id-column", suggestion=[*found, _UNKNOWN][0], seems_to_have_none=not found or None
            )
    if header := lacking.ids.get("person"):
        near = _near(header, {key: _typable(table.headers[at]) for at, key in free.items()})
        cause = f"It has no person column {header!r}."
        yield Note(cause, code="no-person-column", suggestion=near or [*repeating, _UNKNOWN][0])


def _near(name: str, free: Mapping[str, str]) -> str | None:
    return next((free[key] for key in get_close_matches(header_key(name), free, n=1, cutoff=_ALIKE)), None)


def _about_fields(schema: Schema, lacking: Lacking, free: dict[str, str]) -> Iterator[Note]:
    """`free` has the headers that no field reads, by their keys. None is offered twice."""
    attributes = attributes_of(schema)

    def find(*wanted: Attribute) -> list[str]:
        return [key for part in wanted for key in [key for key in free if means(key, part)][:1]]

    def take(keys: list[str]) -> str:
        return "+".join(free.pop(key) for key in keys)

    fields = dict(lacking.fields)
    parts = {attributes[field]: field for field in reversed(fields) if attributes[field] in PARTS}
    has_both = Attribute.GIVEN_NAME in parts and Attribute.SURNAME in parts
    if has_both and not find(Attribute.GIVEN_NAME, Attribute.SURNAME) and (full := find(Attribute.FULL_NAME)):
        header, split = take(full), [parts[part] for part in PARTS if part in parts]
        cause = f"It has no columns {' and '.join(repr(fields.pop(field)[0]) for field in split)}."
        yield Note(cause, code="no-name-columns", columns="\n".join(f"{field}={header}" for field in split))

    suggestions = {}
    for field in fields:
        key, attribute = header_key(field), attributes[field]
        if means(key, TOWN):
            found = [other for other in free if means(other, TOWN)][:1]
        elif attribute in (Attribute.ADDRESS, Attribute.BIRTH_DATE) and not means(key, attribute):
            found = []  # any text counts as an address, and any date as a birth date
        elif attribute is Attribute.FULL_NAME and len(find(Attribute.GIVEN_NAME, Attribute.SURNAME)) == 2:
            found = find(attribute) or find(Attribute.GIVEN_NAME, Attribute.SURNAME)
        elif attribute is Attribute.BIRTH_DATE:
            pieces = find(Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY)
            found = find(attribute) or (pieces if len(pieces) == 3 else [])
        elif attribute is Attribute.SURNAME:  # beside a given name, `Name` is the surname
            found = find(attribute) or [other for other in free if other in JUST_NAME]
        else:
            found = find(attribute)
        suggestions[field] = take(found)
    for field, names in fields.items():
        # A header that has a meaning of its own is no slip for another: last_name is not first_name.
        unfamiliar = {key: key for key in free if not is_familiar(key)}
        if not suggestions[field] and len(names) == 1 and (near := _near(names[0], unfamiliar)):
            suggestions[field] = take([near])
        cause = f"It has no column {' + '.join(map(repr, names))}."
        if suggestions[field]:
            yield Note(cause, code="no-field-column", field=field, suggestion=suggestions[field])
        else:
            yield Note(cause, code="no-such-column", field=field)
