"""What a report needs to know of a file's people: a few traits of each, and the cleaned values of some."""

from dataclasses import dataclass

import polars as pl

from data_owner.cleaning.dates import YEARS
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.encoding.files import EncodedFile
from protocol.schema import Kind, Schema

_SAMPLED_ROWS = 40_000  # which leave about 10,000 people where each has several rows
_AT = ""  # a row's place in the file. No field has this name
_VARYING = {f"{trait}_varies": pl.col(trait) for trait in ("name", "born", "address")}


@dataclass(frozen=True, repr=False)
class Population:
    """The people who would be sent, by their numbers.

    `traits` has a row for each `person`. Its `record` is a hash of all values, and `surname`, `name` and `address` of
    those alone. `born` is a date as a number, `present` has a bit for each field with a value, and `letters` and
    `words` measure the whole name. `name_varies` and the like say whether the person's rows disagree, if two of them
    have a value. A trait that the schema cannot show is null. `rows` has the `row`, `id` and `person` of each of their
    rows. `sample` has the cleaned values of some people, in a random order, and `sampled` says who they are.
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
                pl.exclude("present").first(ignore_nulls=True),
                pl.col("present").bitwise_or(),
                **{name: pl.when(own.count() > 1).then(own.min() != own.max()) for name, own in _VARYING.items()},
            )
        else:
            traits = traits.with_columns(**dict.fromkeys(_VARYING, pl.lit(None, pl.Boolean)))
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
    parts = (value(part).str.zfill(2) for part in (Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY))
    address = value(Attribute.ADDRESS if Attribute.ADDRESS in attributes.values() else Attribute.POSTCODE)
    hashed = {"surname": value(Attribute.SURNAME), "name": whole_name, "address": address}
    bits = (pl.col(name).is_not_null().cast(pl.UInt64) * 2**place for place, name in enumerate(schema.fields))
    return {
        "sex": value(Attribute.SEX),
        "year": pl.when(year.is_between(YEARS[0], YEARS[-1])).then(year),
        "born": pl.coalesce(value(Attribute.BIRTH_DATE), pl.concat_str(parts)).cast(pl.Int32, strict=False),
        **{trait: pl.when(own.is_not_null()).then(own.hash()) for trait, own in hashed.items()},
        "letters": whole_name.str.count_matches("[^ ]").cast(pl.UInt16),
        "words": whole_name.str.count_matches("[^ ]+").cast(pl.UInt16),
        "present": pl.sum_horizontal(bits),
        "record": pl.struct(list(schema.fields)).hash(),
    }
