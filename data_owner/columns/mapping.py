"""From a table to its IDs and the raw cells of each field."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations

import polars as pl

from data_owner.columns.cells import Recoding, RoundedIds, unnumbered
from data_owner.columns.full_names import NameSplit, name_parts
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.columns.missing import Lacking, missing_columns
from data_owner.columns.patients import patient_columns
from data_owner.messages.errors import Caution, Note
from data_owner.reading import JOINER, Input, RawBatch, ReadOptions, open_table
from data_owner.reading.limits import MAX_CELL_CHARACTERS, refuse_long_ids
from data_owner.reading.table import FORMS, start_of
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.text import header_key

PERSON_COLUMN = "person_column"  # which can be accepted as a field can

_HEADER_LIST = re.compile(r"[+,]")
_TIME_AFTER_A_DAY = r"^(\d{4}-\d\d-\d\d) [\d:.]+$"


class MappedTable:
    """A table whose columns have been matched to a schema. It can be iterated any number of times.

    `without` has the fields that the file lacks, and `accepted` those to take as they are, as the schema spells them.
    """

    def __init__(self, path: Input, schema: Schema, options: ReadOptions) -> None:
        self._path, self._schema = path, (schema := schema.as_read)
        self.without = [_field(name, schema, "without") for name in options.without]
        self.accepted = [
            PERSON_COLUMN if header_key(name) == header_key(PERSON_COLUMN) else _field(name, schema, "accept")
            for name in options.accept
        ]
        named = {
            _field(name, schema, "column"): [headers] if isinstance(headers, str) else headers
            for name, headers in options.columns.items()
        }
        recode: dict[str, list[tuple[str, str]]] = {}
        for name, values in options.recode.items():
            recode.setdefault(_field(name, schema, "recode"), []).extend(values.items())
        wanted = {field: named.get(field, [field]) for field in schema.fields if field not in self.without}
        _check_without(schema, self.without, wanted, named)

        id_headers = {"id": options.id_column} | ({"person": options.person_column} if options.person_column else {})
        names = [*id_headers.values(), *(name for names in wanted.values() for name in names)]
        expected = [*names, *(part for name in names for part in _HEADER_LIST.split(name))]
        stated = {field: column for field in wanted.keys() - named if (column := schema.fields[field].column)}
        self.table = open_table(path, options, [*expected, *stated.values()])
        standard = patient_columns(schema, self.table.headers)
        standard = {field: headers for field, headers in standard.items() if field in wanted}
        named = _stand_ins(stated, self.table.headers) | standard | named
        wanted |= named
        ids = {role: _positions(header, self.table.headers) for role, header in id_headers.items()}
        self._fields = {field: find_columns(names, self.table.headers) for field, names in wanted.items()}
        if not all([*ids.values(), *self._fields.values()]):
            lacking = Lacking(
                ids={role: header for role, header in id_headers.items() if not ids[role]},
                fields={field: names for field, names in wanted.items() if not self._fields[field]},
                found=self._fields,
                found_ids={role: found[0] for role, found in ids.items() if found},
            )
            raise missing_columns(path, self.table, schema, expected, lacking)
        self._ids = {role: found[0] for role, found in ids.items()}
        for field in wanted:
            # A new schema cannot have such a name, but a stored one can: Íd, say.
            if header_key(field) == "id" and wanted[field] == [field] and self._fields[field] == ids["id"]:
                raise InputError(
                    f"The field {field} would be read from your own row IDs.", code="field-is-row-id", field=field
                )
        self._name_parts = list(self._shared_columns(path, named))
        self._as_stored = {*self._ids.values(), *self._codes_with_labels()}
        sexes = [field for field, attribute in attributes_of(schema).items() if attribute is Attribute.SEX]
        self._unnumbered = {field: unnumbered(self._labels_of(field), surely=field in sexes) for field in self._fields}
        self._recodings = {
            field: Recoding(field, values, self._linked_labels(field)) for field, values in recode.items() if values
        }
        self._findings: list[Note | None] = []
        self._rounded: dict[int, Caution | None] = {}

    @property
    def id_header(self) -> str:
        """The header of the column of IDs, as the file spells it."""
        return self.table.headers[self._ids["id"]]

    @property
    def person_header(self) -> str | None:
        """The same for the person column, if there is one."""
        return self.table.headers[self._ids["person"]] if "person" in self._ids else None

    @property
    def notes(self) -> list[str]:
        """Notes and warnings on how the table was read. They are complete once it has been read to its end."""
        notes = [*self.table.notes, *filter(None, [*self._findings, *self._rounded.values()])]
        if labelled := list(filter(self._labels_of, self._fields)):
            notes.append(Note(f"Value labels are read in place of codes: {', '.join(labelled)}.", code="value-labels"))
        return notes

    @contextmanager
    def blaming_rounded_ids(self) -> Iterator[None]:
        """Rounding makes IDs repeat, and then the remedy is a new export, not another column or a person column."""
        try:
            yield
        except InputError as error:
            if error.code == "repeated-id" and (caution := self._rounded.get(self._ids["id"])):
                error.facts["parts"] = [caution]
            raise

    def headers_of(self, field: str) -> list[str]:
        """The headers of the columns that are joined into this field: none, if the file lacks it."""
        return [self.table.headers[position] for position in self._fields.get(field, [])]

    def __iter__(self) -> Iterator[RawBatch]:
        splits = [NameSplit(parts, self._schema) for parts in self._name_parts]
        rounded = {position: RoundedIds() for position in self._ids.values()}
        ids = {role: str(position) for role, position in self._ids.items()}
        used = sorted(set(rounded).union(*self._fields.values()))
        for batch in self.table.read(used, self._as_stored):
            refuse_long_ids(self._path, batch, self.table.headers, rounded)
            for position, tally in rounded.items():
                tally.add(batch["row"], batch[str(position)])
            cells = self._cells(batch, splits)
            places, former = batch["row"].clear(), cells.clear()
            if FORMS in batch.columns and batch[FORMS].count():
                forms = batch.select(FORMS).with_row_index("place").drop_nulls().explode(FORMS).unnest(FORMS)
                places, former = forms["place"], self._cells(forms, splits)
            yield RawBatch(batch.select("row", "spare", "sticks_out", **ids), cells, places, former)
        self._findings = [
            *(split.note(self.headers_of(split.fields[0])) for split in splits),
            *(recoding.note() for recoding in self._recodings.values()),
        ]
        self._rounded = {
            at: tally.caution(self.table.headers[at], at == self._ids.get("person"), at in self.table.inexact)
            for at, tally in rounded.items()
        }

    def _cells(self, batch: pl.DataFrame, splits: list[NameSplit]) -> pl.DataFrame:
        """A column for each field."""
        pieces = {
            field: [self._linked(field, at, batch[str(at)]) for at in positions]
            for field, positions in self._fields.items()
        }
        for split in splits:
            pieces |= {field: [cells] for field, cells in split(_joined(pieces[split.fields[0]])).items()}
        for field in pieces.keys() & self._recodings.keys():
            pieces[field] = list(map(self._recodings[field], pieces[field]))
        blank = [pl.Series(dtype=pl.String).clear(batch.height)]
        return pl.DataFrame({field: _joined(pieces.get(field, blank)) for field in self._schema.fields})

    def _linked(self, field: str, position: int, cells: pl.Series) -> pl.Series:
        """A column as this field is linked on it.

        A date field takes the whole day that a column stores. A year of birth, or a part of a date that is joined from
        several columns, takes what the column displays.
        """
        is_whole_date = self._schema.fields[field].kind is Kind.DATE and len(self._fields[field]) == 1
        if position in self.table.shown and not is_whole_date:
            cells = self.table.shown[position](cells)
        elif position in self.table.timed:
            cells = cells.str.replace(_TIME_AFTER_A_DAY, "$1")
        if self._unnumbered[field]:
            cells = cells.replace(self._unnumbered[field])
        return start_of(cells, MAX_CELL_CHARACTERS)

    def _shared_columns(self, path: Input, named: Mapping[str, object]) -> Iterator[dict[str, Attribute]]:
        """The parts of each column of full names. Any other column that would be read twice alike is refused."""
        sharing: dict[tuple[int, ...], list[str]] = {}
        for field, positions in self._fields.items():
            sharing.setdefault(tuple(positions), []).append(field)
        specs = self._schema.fields
        for fields in sharing.values():
            alike = [
                (one, other)
                for one, other in combinations(fields, 2)
                if specs[one].reads_like(specs[other]) or header_key(one) == header_key(other)
            ]
            # Encoding 1 reads the whole column into each of several fields that differ in their settings.
            parts = name_parts(fields, self._schema) if alike or self._schema.version > 1 else {}
            if parts and all(field in named for field in fields):
                yield parts
            elif alike:
                (one, other), header = alike[0], self.headers_of(fields[0])[0]
                raise InputError(
                    f"{one} and {other} would both be read from the column {header!r} of {path}.",
                    code="column-read-twice",
                    fields=(one, other),
                )

    def _codes_with_labels(self) -> Iterator[int]:
        """The columns whose labels only describe what is to be linked on, as a town's name describes a postcode."""
        for field, attribute in attributes_of(self._schema).items():
            if self._schema.fields[field].kind in (Kind.CODE, Kind.NUMBER) and attribute is not Attribute.SEX:
                for position in self.table.labels.keys() & self._fields.get(field, []):
                    shorter = unnumbered(self.table.labels[position], surely=True)
                    labels = [shorter.get(label, label) for label in self.table.labels[position].values()]
                    # Stata's `encode` keeps the values themselves in the labels.
                    if 2 * sum(bool(re.search("[0-9]", label)) for label in labels) <= len(labels):
                        yield position

    def _labels_of(self, field: str) -> dict[str, str]:
        positions = [position for position in self._fields.get(field, []) if position not in self._as_stored]
        return {code: label for at in positions for code, label in self.table.labels.get(at, {}).items()}

    def _linked_labels(self, field: str) -> dict[str, str]:
        """What is read for each code, and for each label that loses its number."""
        shorter = self._unnumbered.get(field, {})
        return shorter | {code: shorter.get(label, label) for code, label in self._labels_of(field).items()}


def _joined(columns: Sequence[pl.Series]) -> pl.Series:
    if len(columns) == 1:
        return columns[0]
    return pl.select(pl.concat_str(map(pl.lit, columns), separator=JOINER, ignore_nulls=True)).to_series()


def _stand_ins(stated: Mapping[str, str], headers: list[str]) -> dict[str, list[str]]:
    """The columns that the schema states, where the file has them and has none of their fields' own names."""
    overruled = {column for field, column in stated.items() if _positions(field, headers)}
    return {field: [one] for field, one in stated.items() if one not in overruled and _positions(one, headers)}


def _field(name: str, schema: Schema, option: str) -> str:
    """The schema's spelling of a field that an option names."""
    field = name if name in schema.fields else {header_key(f): f for f in schema.fields}.get(header_key(name))
    if field is not None:
        return field
    fields = ", ".join(schema.fields)
    if option == "column":
        raise InputError(
            f"A column is named for the field {name!r}, which the schema does not have.",
            code="unknown-field",
            fields=fields,
        )
    raise InputError(
        f"The schema has no field {name!r} to {'do without' if option == 'without' else option}.",
        code="unknown-field-in-option",
        fields=fields,
    )


def _check_without(schema: Schema, without: list[str], left: Mapping[str, object], named: Mapping[str, object]) -> None:
    for field in without:
        if field in named:
            raise InputError(
                f"A column is named for {field}, though the file is said to lack it.",
                code="column-and-without",
                field=field,
            )
    linked = {field: spec for field, spec in schema.fields.items() if not spec.gold}
    telling = [field for field, spec in linked.items() if spec.kind is not Kind.CATEGORY] or linked
    if not any(field in left for field in telling):
        raise InputError(
            f"Without {', '.join(without)}, {'too little' if left else 'nothing'} is left to link on.",
            code="nothing-to-link-on",
        )


def _positions(name: str, headers: list[str]) -> list[int]:
    """The one column of that name, or none. The exact spelling settles between Name and NAME."""
    exact = [position for position, header in enumerate(headers) if header and header == name]
    key = header_key(name)
    found = exact or [position for position, header in enumerate(headers) if key and header_key(header) == key]
    if len(found) > 1:
        raise InputError(
            f"Columns {found[0] + 1} and {found[1] + 1} are both headed {name!r}. Rename or remove one of them.",
            code="header-twice",
            header=name,
        )
    return found


def has_columns(names: Sequence[str], headers: list[str]) -> bool:
    """Whether a table with these headers has every column that an option names."""
    return bool(find_columns(names, headers))


def find_columns(names: Sequence[str], headers: list[str]) -> list[int]:
    """Their positions, or none unless all are found. FIRST+LAST is two columns, unless one has that very header."""
    positions = []
    for name in names:
        parts = [_positions(name, headers)]
        if not parts[0]:
            parts = [_positions(part, headers) for part in _HEADER_LIST.split(name)]
        if not all(parts):
            return []
        positions += [part[0] for part in parts]
    return positions
