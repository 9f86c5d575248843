"""The one pass over a file that `check` and `link` share: it encodes the file, and says all that looks wrong."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from data_owner.checks.contradictions import sign_in, tallies_for
from data_owner.checks.sample import Sample, find_repeats, ids_are_people
from data_owner.cleaning.dates import YEARS
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.encoding.files import EncodedFile, EncodedRows, Preparation
from data_owner.messages.errors import Caution, Note, ignore
from data_owner.people.screening import can_identify, count_equal
from data_owner.reading import Input, ReadOptions
from protocol.errors import InputError
from protocol.schema import Kind, Profile, Schema

# The commonest values of a field, and which of them look like placeholders rather than people.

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


class Frequent(NamedTuple):
    """A value, the rows that have it, and whether it looks like a placeholder."""

    value: str
    rows: int
    is_suspicious: bool


class ValueCounts:
    """In bounded memory: after each batch the rarest values are forgotten, so a count may be a little low."""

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
            self._hashes.append(values.hash_rows().filter(can_identify(values, self._schema)))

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


# What a report needs to know of a file's people: a few traits of each, and the cleaned values of some.

_SAMPLED_ROWS = 40_000  # which leave about 10,000 people where each has several rows
_AT = ""  # a row's place in the file. No field has this name


@dataclass(frozen=True, repr=False)
class Population:
    """The people who would be sent, by their numbers.

    `traits` has a row for each `person`. Its `record` is a hash of all values and `surname` of that alone, `present`
    has a bit for each field with a value, and `letters` and `words` measure the whole name. A trait that the schema
    cannot show is null. `rows` has the `row`, `id` and `person` of each of their rows. `sample` has the cleaned values
    of some people, in a random order, and `sampled` says who they are.
    """

    traits: pl.DataFrame
    rows: pl.DataFrame
    sample: pl.DataFrame
    sampled: pl.Series

    def only(self, ids: pl.Series) -> "Population":
        """The people who have one of these IDs."""
        rows = self.rows.join(ids.to_frame("id"), on="id", how="semi")
        people = rows["person"].unique().implode()
        is_kept = self.sampled.is_in(people)
        traits = self.traits.filter(pl.col("person").is_in(people))
        return Population(traits, rows, self.sample.filter(is_kept), self.sampled.filter(is_kept))


class Traits:
    """Watches a file's cleaned values go by."""

    def __init__(self, schema: Schema) -> None:
        self._traits = _traits(schema)
        self._batches: list[pl.DataFrame] = []
        self._sample: list[pl.DataFrame] = []

    def add(self, values: pl.DataFrame) -> None:
        """Take in the next batch."""
        numbered = values.with_row_index(_AT, sum(map(len, self._batches)))
        self._batches.append(values.with_columns(**self._traits).select(list(self._traits)))
        self._sample = [pl.concat([*self._sample, numbered]).bottom_k(_SAMPLED_ROWS, by=pl.col(_AT).hash())]

    def of_people(self, rows: pl.DataFrame, encoded: EncodedFile) -> Population:
        """`rows` are those of `EncodedRows`. A person has the traits of its first encoded row, but for blanks."""
        people = pl.DataFrame({"id": encoded.ids, "person": encoded.row_people})
        own = rows.select("row", "id", is_encoded=pl.col("reason").is_null()).with_row_index(_AT)
        own = own.join(people, on="id", maintain_order="left")
        chosen = own.filter("is_encoded")
        traits = pl.concat(self._batches)[chosen[_AT]].with_columns(chosen["person"])
        if chosen.height > len(encoded.labels):
            traits = traits.group_by("person", maintain_order=True).agg(
                pl.exclude("present").first(ignore_nulls=True), pl.col("present").bitwise_or()
            )
        sample = self._sample[0].sort(pl.col(_AT).hash())
        sampled = sample.select(_AT).join(chosen, on=_AT, how="left", maintain_order="left")["person"]
        is_kept = sampled.is_not_null() & sampled.is_first_distinct()
        return Population(
            traits, own.select("row", "id", "person"), sample.filter(is_kept).drop(_AT), sampled.filter(is_kept)
        )


def _traits(schema: Schema) -> dict[str, pl.Expr]:
    attributes, nothing = attributes_of(schema), pl.lit(None, pl.String)

    def value(*wanted: Attribute) -> pl.Expr:
        return next((pl.col(name) for name in schema.fields if attributes[name] in wanted), nothing)

    names = [
        name
        for name, spec in schema.fields.items()
        if spec.kind is Kind.NAME and attributes[name] is not Attribute.MIDDLE_NAME
    ]
    whole_name = pl.concat_str(names, separator=" ") if names else nothing
    year = value(Attribute.BIRTH_DATE, Attribute.BIRTH_YEAR).str.head(4).cast(pl.Int16, strict=False)
    surname = value(Attribute.SURNAME)
    bits = (pl.col(name).is_not_null().cast(pl.UInt64) * 2**place for place, name in enumerate(schema.fields))
    return {
        "sex": value(Attribute.SEX),
        "year": pl.when(year.is_between(YEARS[0], YEARS[-1])).then(year),
        "surname": pl.when(surname.is_not_null()).then(surname.hash()),
        "letters": whole_name.str.count_matches("[^ ]").cast(pl.UInt16),
        "words": whole_name.str.count_matches("[^ ]+").cast(pl.UInt16),
        "present": pl.sum_horizontal(bits),
        "record": pl.struct(list(schema.fields)).hash(),
    }
