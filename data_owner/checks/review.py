"""The one pass over a file that `check` and `link` share: it encodes the file, and says all that looks wrong."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from data_owner.checks.contradictions import sign_in, sign_in_gold
from data_owner.checks.encodings import CHECKS
from data_owner.checks.expectations import tallies_for
from data_owner.checks.person_column import MANY_REPEATS, find_repeats, ids_are_people, of_person_column
from data_owner.checks.population import Traits
from data_owner.checks.sample import Sample
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.columns.mapping import PERSON_COLUMN
from data_owner.encoding.files import EncodedRows, Preparation
from data_owner.messages.errors import Caution, Note, StoppedError, ignore
from data_owner.people.screening import can_identify, count_equal
from data_owner.reading import Input, ReadOptions
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.terms import Terms

_ENOUGH_FIELDS = 3  # two names alone link namesakes; docs/measurements/quality.md has the figures
_MANY_EQUAL = 0.01  # of the rows; distinct people with three fields are equal far less often than this

_TRACKED = 50_000  # so a value in more than one row in 50,000 is never forgotten
_SHOWN = 10
_STANDS_OUT = 5  # times the tenth commonest value; Smith is about three times the tenth surname

# What systems and clerks put where they have no value, as it is spelt after cleaning.
_PLACEHOLDERS = {
    Kind.DATE: re.compile(r"(0001|1753|1800|1900|1901)0101|1899123[01]|(2999|9999)1231|11111111"),
    Kind.NAME: re.compile(r"test|dummy|baby|babyboy|babygirl|infant|anon|anonymous|unnamed|noname|fnu|lnu|x+|z{2,}"),
    Kind.TEXT: re.compile(r"test|nfa|no fixed (abode|address)|homeless|x+"),
    Kind.CODE: re.compile(r"0{3,}|9{3,}|1{5,}|x+|0?123456789?0?|zz99.*"),
    Kind.NUMBER: re.compile(r"-9+|9{3,}"),
}


def encode_reviewed(
    path: Input,
    schema: Schema,
    master: bytes,
    options: ReadOptions,
    on_progress: Callable[[float], None],
    terms: Terms,
    on_values: Callable[[pl.DataFrame], None] = ignore,
) -> EncodedRows:
    """Encode a file for sending, with every note that `check` gives. It raises if the file contradicts the schema."""
    review = Review(path, schema, options, terms, on_values=on_values)
    encoded = review.encode(master, on_progress)
    if review.stop:
        raise review.stop
    return encoded


class Review:
    """Watches one file's cleaned values go by. It keeps counts, the first batch, and a hash of each row.

    `stop` is the error that the file has earned by contradicting the schema, once it has been encoded. A thorough
    review also counts the values, and keeps the `traits` of the rows.
    """

    def __init__(
        self,
        path: Input,
        schema: Schema,
        options: ReadOptions,
        terms: Terms | None = None,
        *,
        is_thorough: bool = False,
        on_values: Callable[[pl.DataFrame], None] = ignore,
    ) -> None:
        if options.numbers_rows and terms and terms.standing:
            raise InputError(
                "A standing study cannot have row numbers as IDs. A later file would give them to other people, and a "
                "withdrawal would erase the wrong person.",
                code="row-numbers-in-standing",
            )
        self._path, self._schema, self._options, self._on_values = path, schema, options, on_values
        self.preparation = Preparation(path, schema, options, terms)
        self.checks = CHECKS[self.preparation.encoding.name]
        self._max_variants = terms.max_variants if terms else None
        self.tallies = tallies_for(schema)
        # From version 2 on, cleaning takes placeholders as missing, so nobody has to look for them here.
        seeks = schema.version == 1
        counted = schema.fields if is_thorough or seeks else {}
        self.counts = {name: ValueCounts(spec.kind, seeks_placeholders=seeks) for name, spec in counted.items()}
        self.traits = Traits(schema) if is_thorough else None
        self.stop: InputError | None = None
        self.sample: Sample | None = None
        self._hashes: list[pl.Series] = []

    def encode(self, master: bytes, on_progress: Callable[[float], None] | None = None) -> EncodedRows:
        """The encoded file, with every finding among its notes. The caller sends nothing if `stop` is set."""
        try:
            encoded = self.preparation.encode_rows(master, on_progress, self._watch, self._max_variants)
        except InputError as error:
            is_open = error.code == "repeated-id" and not self._options.person_column
            if is_open and ids_are_people(self.preparation, self._schema):
                cause = "The rows that share an ID look like one person."
                error.facts["parts"] = [Note(cause, code="id-is-person", header=self.preparation.columns.id_header)]
            raise
        return replace(encoded, notes=[*encoded.notes, *self._findings(encoded.gold_numbers)])

    def _watch(self, values: pl.DataFrame) -> None:
        """Take in the file's next batch of cleaned values."""
        self._on_values(values)
        self.sample = self.sample or Sample(self.preparation.columns, values, self._schema)
        for name, tally in self.tallies.items():
            tally.add(values[name])
        for name, counts in self.counts.items():
            counts.add(values[name])
        if self.traits:
            self.traits.add(values)
        if not self._options.person_column:
            self._hashes.append(values.hash_rows().filter(can_identify(values, self._schema)))

    def _findings(self, gold: pl.DataFrame | None) -> list[str]:
        """The notes and cautions, once every batch has been watched."""
        assert self.sample  # a file without rows has been refused
        columns = self.preparation.columns
        judged = [name for name in self._schema.fields if columns.headers_of(name) and name not in columns.accepted]
        is_top_up = bool(self._options.conventions)
        found = (sign_in(name, self._schema, self.tallies[name], self.sample, is_top_up=is_top_up) for name in judged)
        of_gold = (sign_in_gold(each, self._schema, self.sample) for each in (() if gold is None else gold))
        signs = [sign for sign in (*found, *of_gold) if sign and sign.caution.facts["field"] not in columns.accepted]
        if PERSON_COLUMN not in columns.accepted:
            # A study keeps its person column, so by the time of a top-up a stop has no remedy.
            of_people = of_person_column(self.sample, self.preparation.survey.rows)
            signs += [sign._replace(stops=not is_top_up) for sign in of_people]
        if parts := [sign.caution for sign in signs if sign.stops]:
            self.stop = StoppedError(
                f"{self._path} contradicts the schema, and none of it was sent.",
                code="contradicts-schema",
                fields=[part.facts["field"] for part in parts],
                parts=parts,
            )
        return [
            *(() if is_top_up else self._of_the_schema()),
            *(sign.caution for sign in signs if not sign.stops),
            *self._of_placeholders(judged),
            *(() if self._options.person_column else self._of_repeats(self.sample)),
            *self.checks.on_size(self.preparation.survey.rows),
        ]

    def _of_the_schema(self) -> Iterator[Note]:
        attributes = attributes_of(self._schema)
        telling = sum(
            2 if attributes[name] is Attribute.FULL_NAME else 1  # which is a given name and a surname
            for name, tally in self.tallies.items()
            if tally.kind is not Kind.CATEGORY and tally.present
        )
        if telling < _ENOUGH_FIELDS:
            yield Caution(
                f"The schema has too few fields that tell people apart: {telling}, where it should have "
                f"{_ENOUGH_FIELDS} or more. Different people will be linked, and {self.checks.with_too_few_fields}. "
                "Add fields that both owners hold.",
                code="too-few-fields",
            )
        yield from self.checks.on_schema(self._schema)

    def _of_placeholders(self, fields: list[str]) -> Iterator[Note]:
        for name in fields:
            if name in self.counts and any(frequent.is_suspicious for frequent in self.counts[name].commonest()):
                cause = f"{name} has suspiciously frequent values, which make different people look alike."
                yield Caution(cause, code="suspicious-values", field=name)

    def _of_repeats(self, sample: Sample) -> Iterator[Note]:
        hashes = pl.concat(self._hashes)
        equal, repeats = count_equal(hashes), find_repeats(sample)
        counted = f" Records that are equal to another in every field: {equal:,}." if equal else ""
        if repeats.header:
            cause = f"The file has several rows a person, and the column {repeats.header!r} seems to say which."
            yield Caution(cause + counted, code="rows-of-people", header=repeats.header, count=equal)
        elif repeats.share > MANY_REPEATS or equal > max(2, _MANY_EQUAL * len(hashes)):
            cause = "Many rows look like the same person as another row, and linking cannot tell them apart."
            yield Caution(cause + counted, code="repeated-people", count=equal)
        elif equal:
            yield equal_records(equal)


def equal_records(count: int) -> Note:
    """What is said of a few equal records, and of equal filters that were made elsewhere."""
    cause = f"Records that are equal to another in every field: {count:,}. Linking cannot tell them apart."
    return Note(cause, code="equal-records", count=count)


class Frequent(NamedTuple):
    """A value, the rows that have it, and whether it looks like a placeholder."""

    value: str
    rows: int
    is_suspicious: bool


class ValueCounts:
    """The commonest values of a field, and which of them look like placeholders.

    After each batch the rarest values are forgotten, so memory is bounded and a count may be a little low.
    """

    def __init__(self, kind: Kind, *, seeks_placeholders: bool) -> None:
        self._kind = kind
        self._placeholder = _PLACEHOLDERS.get(kind) if seeks_placeholders else None
        self._counts = pl.DataFrame(schema={"value": pl.String, "count": pl.UInt32})

    def add(self, values: pl.Series) -> None:
        """Count one more batch of cleaned values."""
        counts = pl.concat([self._counts, values.drop_nulls().rename("value").value_counts()])
        self._counts = counts.group_by("value").sum().top_k(_TRACKED, by=["count", "value"])

    def commonest(self) -> list[Frequent]:
        """The first ten, and any known placeholder among the rest. A value in one row alone is never shown."""
        ranked = self._counts.sort("count", "value", descending=[True, False]).rows()
        usual = ranked[:_SHOWN][-1][1] if ranked else 0
        placeholder = self._placeholder
        found = []
        for rank, (value, rows) in enumerate(ranked):
            is_suspicious = placeholder is not None and (rows >= _STANDS_OUT * usual or placeholder.fullmatch(value))
            if rows > 1 and (rank < _SHOWN or is_suspicious):
                shown = f"{value[:4]}-{value[4:6]}-{value[6:]}" if self._kind is Kind.DATE else value
                found.append(Frequent(shown, rows, bool(is_suspicious)))
        return found
