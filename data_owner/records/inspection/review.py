"""The one pass over a file that `check` and `link` share: it encodes the file, and says all that looks wrong."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import polars as pl

from data_owner.records.inspection.contradictions import sign_in
from data_owner.records.inspection.frequent import ValueCounts
from data_owner.records.inspection.repeats import find_repeats, ids_are_people
from data_owner.records.inspection.sample import Sample
from data_owner.records.inspection.tallies import tallies_for
from data_owner.records.inspection.traits import Traits
from data_owner.records.people.encoded import EncodedRows
from data_owner.records.preparation import Preparation
from data_owner.records.reading import Input, ReadOptions
from data_owner.records.schemes import scheme_of
from data_owner.records.schemes.v2.attributes import Attribute, attributes_of
from data_owner.records.screening import count_equal
from data_owner.reporting import Caution, Note, ignore
from protocol.errors import InputError
from protocol.schema import Kind, Profile, Schema

_MANY_ROWS = 1_000_000  # from here the exact search takes minutes; docs/scale.md has the times
_ENOUGH_FIELDS = 3  # two names alone link namesakes; docs/quality.md has the figures
_MANY_REPEATS = 0.01  # distinct people with three fields are equal far less often than this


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
        *,
        is_thorough: bool = False,
        on_values: Callable[[pl.DataFrame], None] = ignore,
    ) -> None:
        self._path, self._schema, self._options, self._on_values = path, schema, options, on_values
        self.preparation = Preparation(path, schema, options)
        self.tallies = tallies_for(schema)
        # From encoding 2 on, cleaning takes placeholders as missing, so nobody has to look for them here.
        seeks = schema.version == 1
        counted = schema.fields if is_thorough or seeks else {}
        self.counts = {name: ValueCounts(spec.kind, seeks_placeholders=seeks) for name, spec in counted.items()}
        self.traits = Traits(schema) if is_thorough else None
        self.stop: InputError | None = None
        self.sample: Sample | None = None
        self._hashes: list[pl.Series] = []

    def encode(
        self, master: bytes, on_progress: Callable[[float], None] | None = None, max_variants: int | None = None
    ) -> EncodedRows:
        """The encoded file, with every finding among its notes. The caller sends nothing if `stop` is set."""
        try:
            encoded = self.preparation.encode_rows(master, on_progress, self._watch, max_variants)
        except InputError as error:
            is_open = error.code == "repeated-id" and not self._options.person_column
            if is_open and ids_are_people(self.preparation, self._schema):
                cause = "The rows that share an ID look like one person."
                error.facts["parts"] = [Note(cause, code="id-is-person", header=self.preparation.columns.id_header)]
            raise
        return replace(encoded, notes=[*encoded.notes, *self._findings()])

    def _watch(self, values: pl.DataFrame) -> None:
        """Take in the file's next batch of cleaned values."""
        self._on_values(values)
        self.sample = self.sample or Sample(self.preparation.columns, values)
        for name, tally in self.tallies.items():
            tally.add(values[name])
        for name, counts in self.counts.items():
            counts.add(values[name])
        if self.traits:
            self.traits.add(values)
        if not self._options.person_column:
            self._hashes.append(values.hash_rows().filter(scheme_of(self._schema).has_enough(values, self._schema)))

    def _findings(self) -> list[str]:
        """The notes and cautions, once every batch has been watched."""
        assert self.sample  # a file without rows has been refused
        columns = self.preparation.columns
        judged = [name for name in self._schema.fields if columns.headers_of(name) and name not in columns.accepted]
        is_top_up = bool(self._options.precedent)
        found = (sign_in(name, self._schema, self.tallies[name], self.sample, is_top_up=is_top_up) for name in judged)
        signs = list(filter(None, found))
        if parts := [sign.caution for sign in signs if sign.stops]:
            self.stop = InputError(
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
            *self._of_size(),
        ]

    def _of_the_schema(self) -> Iterator[Note]:
        attributes = attributes_of(self._schema)
        telling = sum(
            2 if attributes[name] is Attribute.FULL_NAME else 1  # which is a given name and a surname
            for name, tally in self.tallies.items()
            if tally.kind is not Kind.CATEGORY and tally.present
        )
        if telling < _ENOUGH_FIELDS:
            and_common = (
                "people with common values may not be linked at all"
                if self._schema.encoding.profile is Profile.MATCH_KEYS
                else "common values can be recognised by how often their filters occur"
            )
            yield Caution(
                f"The schema has too few fields that tell people apart: {telling}, where it should have "
                f"{_ENOUGH_FIELDS} or more. Different people will be linked, and {and_common}. "
                "Add fields that both owners hold.",
                code="too-few-fields",
            )
        if self._schema.encoding.profile is Profile.PAPER:
            yield Caution(
                "The paper's profile uses double hashing, which has known attacks. Use it only to reproduce the paper.",
                code="paper-profile",
            )

    def _of_placeholders(self, fields: list[str]) -> Iterator[Note]:
        for name in fields:
            if name in self.counts and any(frequent.is_suspicious for frequent in self.counts[name].commonest()):
                cause = f"{name} has suspiciously frequent values, which make different people look alike."
                yield Caution(cause, code="suspicious-values", field=name)

    def _of_repeats(self, sample: Sample) -> Iterator[Note]:
        hashes = pl.concat(self._hashes)
        equal, repeats = count_equal(hashes), find_repeats(sample, self._schema)
        counted = f" Records that are equal to another in every field: {equal:,}." if equal else ""
        if repeats.header:
            cause = f"The file has several rows a person, and the column {repeats.header!r} seems to say which."
            yield Caution(cause + counted, code="rows-of-people", header=repeats.header, count=equal)
        elif repeats.share > 2 * _MANY_REPEATS or equal > max(2, _MANY_REPEATS * len(hashes)):
            cause = "Many rows look like the same person as another row, and linking cannot tell them apart."
            yield Caution(cause + counted, code="repeated-people", count=equal)
        elif equal:
            yield equal_records(equal)

    def _of_size(self) -> Iterator[Note]:
        if self.preparation.survey.rows >= _MANY_ROWS and self._schema.encoding.profile is not Profile.MATCH_KEYS:
            yield Note(
                "If the other file is about as large, the exact search can take minutes, and hours at ten times the "
                "size.",
                code="large-file",
            )


def encode_reviewed(
    path: Input,
    schema: Schema,
    master: bytes,
    options: ReadOptions,
    on_progress: Callable[[float], None],
    max_variants: int,
    on_values: Callable[[pl.DataFrame], None] = ignore,
) -> EncodedRows:
    """Encode a file for sending, with every note that `check` gives. It raises if the file contradicts the schema."""
    review = Review(path, schema, options, on_values=on_values)
    encoded = review.encode(master, on_progress, max_variants)
    if review.stop:
        raise review.stop
    return encoded


def equal_records(count: int) -> Note:
    """What is said of a few equal records, and of equal filters that were made elsewhere."""
    cause = f"Records that are equal to another in every field: {count:,}. Linking cannot tell them apart."
    return Note(cause, code="equal-records", count=count)
