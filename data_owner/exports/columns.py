"""The columns of a file that an export reads: the IDs, those to keep, and those that linkage reads or would read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

import polars as pl

from data_owner.cleaning import survey_file
from data_owner.columns.mapping import MappedTable, find_columns
from data_owner.columns.missing import familiar_columns
from data_owner.columns.patients import patient_columns
from data_owner.messages.errors import Caution
from data_owner.project.state import LinkedColumns
from data_owner.reading import Frame, Input, ReadOptions, open_table
from data_owner.reading.limits import MAX_CELL_CHARACTERS, refuse_long_ids
from data_owner.reading.table import listed, start_of
from protocol.errors import InputError
from protocol.schema import Schema
from protocol.text import header_key

CERTAINTY = "certainty"
_Value = TypeVar("_Value")


class Selection:
    """What an export reads of a file. `first` are the options of the first file that was linked, if the home has them.

    `rows` has `row`, `spare`, `sticks_out`, `id` and `person`, which is the person value or null. `cells` has the kept
    columns as they are stored, and `values` the cleaned values of each field that the file has. `guarded` says of each
    header that linkage has read what it is, and `unmapped` has those of their columns that `values` does not cover.
    In a study that `has_certainty`, that can be kept like a column of the file.
    """

    def __init__(
        self,
        path: Input,
        options: ReadOptions,
        schema: Schema,
        linked: LinkedColumns,
        first: ReadOptions | None,
        keep: Sequence[str],
        disclose: Sequence[str],
        *,
        has_certainty: bool = False,
    ) -> None:
        self._path = path
        stated = [spec.column for spec in schema.fields.values() if spec.column]
        named = [header for headers in options.columns.values() for header in headers]
        people = [options.person_column or "", *linked.people]
        groups = {
            "a column of your own IDs": [options.id_column, *linked.ids],
            "the person column": people,
            "a column that linkage reads": [*schema.fields, *stated, *named, *linked.fields],
        }
        if options.numbers_rows:  # the kept headers must not lead to another sheet than the one that was numbered
            table = MappedTable(path, schema, options).table
        else:
            table = open_table(path, options, [*keep, *(name for names in groups.values() for name in names)])
        self._headers, self._shown = table.headers, table.shown
        self.notes: list[str] = list(table.notes)
        id_at = self._id_column(options.id_column, linked.ids)
        if not keep:
            raise InputError("No column is named to be kept.", code="nothing-kept")
        self.keeps_certainty = self._means_certainty(keep, has_certainty)
        if self.keeps_certainty:
            keep, disclose = ([name for name in names if header_key(name) != CERTAINTY] for names in (keep, disclose))
        self._kept, disclosed = self._find(keep), self._find(disclose)
        self._check_choice(self._kept, disclosed)
        groups["a column that linkage reads"] += chain(*patient_columns(schema, self._headers).values())
        guarded = {at: what for what, names in reversed(groups.items()) for at in self._bearing(names)}
        fields = self._columns_of_fields(schema, options, first)
        person_at = self._bearing(people)[:1]

        # Only an ID is read as it is stored. A kept column is read with its value labels.
        numbers, batches = {id_at, *self._bearing(people)}, []
        only_compared = {id_at, *guarded}.union(*fields.values()) - set(self._kept)
        for batch in table.read(sorted({*self._kept, *only_compared}), numbers):
            refuse_long_ids(path, batch, self._headers, numbers)
            batches.append(batch.with_columns(start_of(batch[str(at)], MAX_CELL_CHARACTERS) for at in only_compared))
        if not sum(map(len, batches)):
            raise InputError(
                f"{path} has a header but no records. Export it again with its rows.", code="no-records", path=path
            )
        self._cells = pl.concat(batches)
        person = pl.col(str(person_at[0])) if person_at else pl.lit(None, pl.String)
        self.rows = self._cells.select("row", "spare", "sticks_out", id=str(id_at), person=person)
        self.cells = pl.DataFrame(self._columns(self._kept))
        self.disclosed = {self._headers[at] for at in disclosed}
        self.guarded = {self._headers[at]: what for at, what in guarded.items()}
        self.values = self._cleaned(schema, fields, options, first)
        self.fields_of_ids = [field for field in self.values.columns if id_at in fields[field]]
        covered = {id_at, *person_at}.union(*(fields[field] for field in self.values.columns))
        self.unmapped = list(self._columns([at for at in guarded if at not in covered]))
        self.linkage_cells = list(self._columns(sorted(guarded)))

    def as_shown(self) -> Iterator[pl.Series]:
        """The kept columns, with no more of a date than the file's own program shows."""
        for at, cells in zip(self._kept, self.cells, strict=True):
            yield self._shown[at](cells).alias(cells.name) if at in self._shown else cells

    def _columns(self, positions: Sequence[int]) -> Iterator[pl.Series]:
        return (self._cells[str(at)].alias(self._headers[at]) for at in positions)

    def _id_column(self, given: str, linked: Sequence[str]) -> int:
        """IDs from another column may equal linked ones by chance, and would take other people's pseudonyms."""
        found, known = find_columns([given], self._headers)[:1], self._bearing(linked)
        if found and (found[0] in known or not known):
            if linked and not known:
                cause = f"The IDs were linked from a column {linked[-1]!r}, and are now read from {given!r}."
                self.notes.append(Caution(f"{cause} They must be the same IDs.", code="id-column-renamed"))
            return found[0]
        if len(known) == 1 and given == ReadOptions.id_column:
            return known[0]
        if known:
            header = self._headers[known[0]]
            raise InputError(
                f"The IDs were linked from the column {header!r}, not {given!r}.",
                code="no-id-column",
                suggestion=header,
            )
        # The row that was taken for the header may be somebody's record, so it is not shown.
        cause = f"{self._path} has no ID column {given!r}."
        if linked and linked[-1] != given:
            cause += f" This home's IDs were linked from a column {linked[-1]!r}, so check that it is this file's home."
        raise InputError(cause, code="no-id-column", suggestion="HEADER")

    def _means_certainty(self, keep: Sequence[str], has_certainty: bool) -> bool:
        """Whether the study's own is asked for. A file's column of that name may be a copy from another run."""
        if CERTAINTY not in map(header_key, keep):
            return False
        is_in_file = bool(self._bearing([CERTAINTY]))
        if has_certainty and is_in_file:
            raise InputError(
                "Both the study and the file have a column `certainty`. Give the file's another header, or remove it.",
                code="two-certainties",
            )
        if not (has_certainty or is_in_file):
            raise InputError(
                "This study's person keys have no certainty, since its terms ask for no grades.", code="no-certainty"
            )
        return has_certainty

    def _find(self, names: Sequence[str]) -> list[int]:
        found = {name: find_columns([name], self._headers) for name in names}
        if missing := [name for name in found if not found[name]]:
            raise InputError(
                f"{self._path} has no column {' or '.join(map(repr, missing))}. "
                f"Its headers are {listed(self._headers)}.",
                code="no-kept-column",
                headers=missing,
            )
        return list(dict.fromkeys(at for positions in found.values() for at in positions))

    def _bearing(self, names: Sequence[str]) -> list[int]:
        """Every column with one of these headers, in any spelling. FIRST+LAST stands for both."""
        keys = {header_key(part) for name in names for part in (name, *re.split("[+,]", name))} - {""}
        return [at for at, header in enumerate(self._headers) if header_key(header) in keys]

    def _check_choice(self, kept: list[int], disclosed: list[int]) -> None:
        for at in {*kept, *disclosed}:
            header = self._headers[at]
            if at not in kept:
                raise InputError(f"{header!r} is not among the kept columns.", code="not-kept", header=header)
            if header_key(header) == "person":
                raise InputError(
                    f"The export has its own column `person`. To keep {header!r}, give it another header in the file.",
                    code="kept-as-person",
                )

    def _columns_of_fields(self, schema: Schema, given: ReadOptions, first: ReadOptions | None) -> dict[str, list[int]]:
        """Where each field is: as the options say, as in the first file, under its own name, or under a usual one."""
        lacking = set(map(header_key, given.without))
        named = [_by_key(options.columns) for options in (given, first) if options]
        named.append(_by_key(patient_columns(schema, self._headers)))
        wanted = [field for field in schema.fields if header_key(field) not in lacking]
        familiar, fields = familiar_columns(schema, wanted, self._headers), {}
        for field in wanted:
            own = [[field], [schema.fields[field].column or field], familiar.get(field, [])]
            choices = [*(columns.get(header_key(field), []) for columns in named), *own]
            fields[field] = next(filter(None, (find_columns(names, self._headers) for names in choices)), [])
        return {field: positions for field, positions in fields.items() if positions}

    def _cleaned(
        self, schema: Schema, fields: dict[str, list[int]], given: ReadOptions, first: ReadOptions | None
    ) -> pl.DataFrame:
        """A column that `link` would stop at, such as one of dates that can be read in two ways, is left out."""
        together: dict[tuple[int, ...], list[str]] = {}  # a column of full names is split into several fields
        for field, found in fields.items():
            together.setdefault(tuple(found), []).append(field)
        columns: list[pl.Series] = []
        for positions, names in together.items():
            part = schema.model_copy(update={"fields": {name: schema.fields[name] for name in names}})
            headers = [f"c{at}" for at in positions]
            frame = Frame(["id", *headers], [self.rows["row"], *self._columns(positions)])
            recode = {**_by_key(first.recode if first else {}), **_by_key(given.recode)}
            options = ReadOptions(
                columns=dict.fromkeys(names, headers),
                recode={name: recode.get(header_key(name), {}) for name in names},
                accept=names,
                date_order=given.date_order,
                day_numbers=given.day_numbers,
            )
            # A small file may not show its order of dates, and then has that of the first.
            settled = [replace(options, **_conventions(first, names))] if first else []
            for attempt in (options, *settled):
                try:
                    raw = pl.concat(batch.cells for batch in MappedTable(frame, part, attempt))
                    columns += survey_file([raw], part, attempt).clean(raw).values.get_columns()
                    break
                except InputError:
                    continue
        return pl.DataFrame(columns)


def _conventions(first: ReadOptions, names: Sequence[str]) -> dict[str, Any]:
    conventions = {name: first.conventions[name] for name in names if name in first.conventions}
    return {"date_order": first.date_order, "day_numbers": first.day_numbers, "conventions": conventions}


def _by_key(by_field: Mapping[str, _Value]) -> dict[str, _Value]:
    return {header_key(field): value for field, value in by_field.items()}
