"""The columns of a file that an export reads, and those that it must not give away unasked."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from data_owner.home.state import LinkedColumns
from data_owner.records.inspection import topics
from data_owner.records.mapping.table import find_columns
from data_owner.records.reading import Input, ReadOptions, open_table
from data_owner.records.reading.limits import MAX_CELL_CHARACTERS, refuse_long_ids
from data_owner.records.reading.table import listed, start_of
from data_owner.reporting import Caution
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.text import header_key, to_ascii

_SAMPLE_ROWS = 2_000  # a copy shows in far fewer, and these take no time to compare cell by cell
_LONG = 4  # characters; from here on, two cells of a row are seldom equal by chance
_COPY_SHARE = 0.5  # of long values. It leaves room for a copy that was corrected or cut short
# Two columns of short codes, such as sex and a yes or no, agree in half of their rows by chance.
_SHORT_COPY_SHARE, _SHORT_COPY_ROWS = 0.95, 8
# Free text that names its patient now and then is worth a warning. Mrs White whose ethnicity is White is rarer.
_MENTION_SHARE = 0.02
_OWN_NUMBERS = (topics.ROW_ID, topics.SHARED_ID, topics.HOUSEHOLD)


class Selection:
    """A file's ID column and kept columns. Making one reads the file, and refuses what would identify people.

    `rows` has `row`, `spare`, `sticks_out` and `id`, and `cells` has the kept columns under their headers.
    """

    def __init__(
        self,
        path: Input,
        options: ReadOptions,
        schema: Schema,
        linked: LinkedColumns,
        keep: Sequence[str],
        disclose: Sequence[str],
    ) -> None:
        self._path = path
        stated = [spec.column for spec in schema.fields.values() if spec.column]
        named = [header for headers in options.columns.values() for header in headers]
        groups = {
            "a column of your own IDs": [options.id_column, *linked.ids],
            "the person column": [options.person_column or "", *linked.people],
            "a column that linkage reads": [*schema.fields, *stated, *named, *linked.fields],
        }
        table = open_table(path, options, [*keep, *(name for names in groups.values() for name in names)])
        self._headers = table.headers
        self.notes: list[str] = list(table.notes)
        id_at = self._id_column(options.id_column, linked.ids)
        kept, disclosed = self._find(keep), self._find(disclose)
        self._check_choice(kept, disclosed)

        guarded = {at: what for what, names in reversed(groups.items()) for at in self._bearing(names)}
        numbers = {id_at, *self._bearing([options.person_column or "", *linked.people])}
        # Only an ID is read as it is stored. A kept column is read as the file's own program shows it.
        batches = []
        for batch in table.read(sorted({id_at, *kept, *guarded}), numbers):
            refuse_long_ids(path, batch, self._headers, numbers)
            only_compared = (batch[str(at)] for at in guarded if at not in kept)
            batches.append(batch.with_columns(start_of(cells, MAX_CELL_CHARACTERS) for cells in only_compared))
        if not sum(map(len, batches)):
            raise InputError(
                f"{path} has a header but no records. Export it again with its rows.", code="no-records", path=path
            )
        self._cells = pl.concat(batches)
        self._refuse([at for at in kept if at not in disclosed], guarded, schema)
        self.rows = self._cells.select("row", "spare", "sticks_out", id=str(id_at))
        self.cells = pl.DataFrame(self._cells[str(at)].alias(self._headers[at]) for at in kept)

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
        if not kept:
            raise InputError("No column is named to be kept.", code="nothing-kept")
        for at in {*kept, *disclosed}:
            header = self._headers[at]
            if at not in kept:
                raise InputError(f"{header!r} is not among the kept columns.", code="not-kept", header=header)
            if header_key(header) == "person":
                raise InputError(
                    f"The export has its own column `person`. To keep {header!r}, give it another header in the file.",
                    code="kept-as-person",
                )

    def _refuse(self, kept: list[int], guarded: dict[int, str], schema: Schema) -> None:
        causes = {self._headers[at]: next(self._objections(at, guarded, schema), None) for at in kept}
        if refused := [header for header, cause in causes.items() if cause]:
            raise InputError(
                " ".join(f"{header!r} {causes[header]}." for header in refused)
                + " With that, the recipient could identify people, or join its file with another recipient's.",
                code="column-identifies",
                headers="\n".join(refused),
            )
        for header in causes:
            topic = topics.topic_of(header)
            if topic and (topic in _OWN_NUMBERS or topic.kind not in (None, Kind.CATEGORY)):
                cause = f"To judge by its header, {header!r} may identify people. Look at it before you send the file."
                self.notes.append(Caution(cause, code="header-identifies", header=header))

    def _objections(self, at: int, guarded: dict[int, str], schema: Schema) -> Iterator[str]:
        if at in guarded:
            yield f"is {guarded[at]}"
        filled = self._cells.drop_nulls(str(at))
        sample = filled.sample(min(filled.height, _SAMPLE_ROWS), seed=0)
        cells = list(map(_words, sample[str(at)]))
        for other, what in guarded.items():
            pairs = [(cell, words) for cell, words in zip(cells, map(_words, sample[str(other)]), strict=True) if words]
            long = [_repeats(*pair) for pair in pairs if len("".join(pair[1])) >= _LONG]
            if _is_copy(pairs, long):
                yield f"repeats the cells of {self._headers[other]!r}, which is {what}"
            elif sum(long) > max(1, _MENTION_SHARE * len(long)) and _is_personal(self._headers[other]):
                cause = f"Some cells of {self._headers[at]!r} hold the {self._headers[other]!r} of their row."
                self.notes.append(Caution(f"{cause} Look at them before you send the file.", code="cells-identify"))
        # Where the file has no column of a field to compare with, only the header can show a copy.
        topic = topics.topic_of(self._headers[at])
        if topic and topic.kind and header_key(self._headers[at]).removeprefix("patient") in topic.keys:
            fields = [field for field in schema.fields if topics.topic_of(field) is topic]
            if len(fields) > sum(topics.topic_of(self._headers[other]) is topic for other in guarded):
                yield f"seems to hold {' or '.join(fields)}, which linkage reads"


def _words(cell: str | None) -> list[str]:
    """Without case, accents, punctuation or leading zeros, so that 20.03.1963 has the words of 1963-3-20."""
    return re.findall("[a-z]+|[0-9]+", to_ascii(cell or ""))


def _repeats(cell: list[str], source: list[str]) -> bool:
    """Whether a cell holds all of the source, or is a name that the source holds, as Smith is of `SMITH, Ann`."""
    ours, theirs = ({word.lstrip("0") for word in words} for words in (cell, source))
    text = "".join(cell)
    return theirs <= ours or "".join(source) in text or (ours <= theirs and text.isalpha() and len(text) >= _LONG)


def _is_copy(pairs: list[tuple[list[str], list[str]]], long: list[bool]) -> bool:
    if 2 * len(long) > len(pairs):
        return sum(long) > _COPY_SHARE * len(long)
    equal = [tuple(cell) for cell, source in pairs if cell == source]
    return len(equal) >= max(_SHORT_COPY_ROWS, _SHORT_COPY_SHARE * len(pairs)) and len(set(equal)) > 1


def _is_personal(header: str) -> bool:
    topic = topics.topic_of(header)
    return not (topic and topic.kind is Kind.CATEGORY)
