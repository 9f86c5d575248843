"""A first pass over a file, and the cleaner that follows from it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import polars as pl

from data_owner.cleaning import survey as v1
from data_owner.cleaning.cells import Conventions as V1Conventions
from data_owner.cleaning.cells_2 import CellRule, Conventions
from data_owner.cleaning.cleaned import Cleaned, Survey
from data_owner.cleaning.cleaner import ColumnCleaner
from data_owner.cleaning.date_survey import date_signs, review_dates, style_of
from data_owner.cleaning.dates_2 import DateStyle
from data_owner.cleaning.placeholders import count_people, find_frequent, without_frequent, without_known
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.messages.errors import Caution, Note
from data_owner.reading import Precedent, ReadOptions
from protocol.schema import Kind, Schema
from protocol.text import header_key

# What a sample of a file shows that cleaning cannot mend, and the owner should know.

_NEW_YEAR_SHARE = 0.02  # seven times one day's share of births
_HARMLESS_SHARE = 0.05  # below this, few namesakes share a year, and an address tells those apart
_NEW_YEAR_PEOPLE = 10  # fewer can be chance in a small file
_FEW_ROWS, _FEW_SHARE = 5, 0.01

# Letter by letter these lose their vowels (محمد is `mhmd`), or follow a system that people do not use for their own
# names (김 is `gim`). Cyrillic, Greek, Armenian, Georgian and kana come out near their usual spellings.
_SCRIPTS = {
    "Arabic script": ["Arabic"],
    "Hebrew script": ["Hebrew"],
    "Chinese characters or kanji, which are read as Mandarin": ["Han"],
    "Hangul": ["Hangul"],
    "a script of South Asia": [
        *("Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Telugu", "Kannada", "Malayalam"),
        *("Sinhala", "Thaana", "Tibetan"),
    ],
    "a script of South-East Asia": ["Thai", "Lao", "Khmer", "Myanmar"],
    "Ethiopic or Syriac script": ["Ethiopic", "Syriac"],
}


def on_scripts(raw: pl.DataFrame, schema: Schema, accepted: Collection[str]) -> Iterator[Note]:
    """A remark for each name or text field that is written in a script that will not match its Latin spelling."""
    for field, spec in schema.fields.items():
        if spec.kind not in (Kind.NAME, Kind.TEXT):
            continue
        cells = raw[field].filter(raw[field].str.contains(r"[^\x00-\u052f]"))
        patterns = {name: "|".join(rf"\p{{{script}}}" for script in scripts) for name, scripts in _SCRIPTS.items()}
        if not (count := int(cells.str.contains("|".join(patterns.values())).sum())):
            continue
        script = max(patterns, key=lambda name: cells.str.contains(patterns[name]).sum())
        share = count / raw[field].count()
        are_few = share < _FEW_SHARE or (count <= _FEW_ROWS and share < 0.5)
        cause = (
            f"{field}: {'a few' if are_few else f'{share:.0%} of the'} values are in {script}. They will match the "
            "same script, but often not their usual spelling in Latin letters."
        )
        if are_few or field in accepted:
            yield Note(cause, code="some-other-script", field=field)
        else:
            yield Caution(cause, code="other-script", field=field)


def on_new_year(values: pl.DataFrame, schema: Schema) -> Iterator[Note]:
    """A warning for each birth date that is 1 January too often, as registers write a birthday that is not known."""
    attributes = attributes_of(schema)
    dates = [[name] for name in schema.fields if attributes[name] is Attribute.BIRTH_DATE]
    parts = {attributes[name]: name for name in schema.fields}
    if Attribute.BIRTH_MONTH in parts and Attribute.BIRTH_DAY in parts:
        dates.append([parts[Attribute.BIRTH_DAY], parts[Attribute.BIRTH_MONTH]])
    for fields in dates:
        known = values.drop_nulls(fields)
        birthday = pl.concat_str(pl.col(fields).str.zfill(2)).str.tail(4)
        on_the_day, next_day = (
            known.filter(birthday == day) for day in ("0101", "0102" if len(fields) == 1 else "0201")
        )
        # A cohort that was born around New Year has as many on 2 January.
        fewest = max(_NEW_YEAR_PEOPLE, _NEW_YEAR_SHARE * known.height, 2 * next_day.height)
        if on_the_day.height >= fewest and count_people(on_the_day, schema, fields) >= fewest:
            share = on_the_day.height / known.height
            is_harmless = share < _HARMLESS_SHARE and Attribute.ADDRESS in parts
            yield (Note if is_harmless else Caution)(
                f"{fields[0]}: {share:.0%} of the birthdays are 1 January, which usually "
                "means that the day is not known. Namesakes among those people may be linked wrongly, unless other "
                "fields tell them apart.",
                code="january-first",
                field=fields[0],
            )


SAMPLED_ROWS = 50_000  # half a batch; enough to see a value that one person in 5,000 has
_HASH = "#"  # no field can have this name


class Sampler:
    """Up to a fixed number of a file's distinct rows, in a random order.

    They are those with the lowest hashes, so neither the order of the file nor the repeats of a row change them.
    """

    def __init__(self, schema: Schema) -> None:
        self._kept = pl.DataFrame(schema={**dict.fromkeys(schema.fields, pl.String), _HASH: pl.UInt64})

    def watch(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Passes the batches on, and samples them on the way."""
        for batch in batches:
            rows = batch.select(pl.col(self._kept.columns[:-1]).cast(pl.String))
            rows = rows.with_columns(rows.hash_rows().alias(_HASH))
            if self._kept.height == SAMPLED_ROWS:
                rows = rows.filter(pl.col(_HASH) < self._kept[_HASH][-1])
            self._kept = pl.concat([self._kept, rows]).unique(_HASH).sort(_HASH).head(SAMPLED_ROWS)
            yield batch

    @property
    def rows(self) -> pl.DataFrame:
        """The raw cells."""
        return self._kept.drop(_HASH)


class Cleaner:
    """Cleans any number of batches, given each field's conventions."""

    def __init__(self, schema: Schema, conventions: Mapping[str, Conventions]) -> None:
        self._schema = schema
        self._frequent = {field: found.frequent for field, found in conventions.items()}
        self._columns = {field: ColumnCleaner(CellRule(schema, field, conventions[field])) for field in schema.fields}

    def clean(self, raw: pl.DataFrame) -> Cleaned:
        """`raw` has a String column for each field. A placeholder is missing, and so has no fault."""
        cells = self.clean_cells(raw)
        values = without_frequent(without_known(cells.values, self._schema), self._schema, self._frequent)
        faults = (
            cells.faults[field].set(values[field].is_null() & cells.values[field].is_not_null(), None)
            for field in self._columns
        )
        return Cleaned(values, pl.DataFrame(faults))

    def clean_cells(self, raw: pl.DataFrame) -> Cleaned:
        """Each cell on its own, with the placeholders still there."""
        values, faults = {}, {}
        for field, column in self._columns.items():
            values[field], faults[field] = column.clean(raw[field])
        return Cleaned(pl.DataFrame(values), pl.DataFrame(faults))


def survey(batches: Iterable[pl.DataFrame], schema: Schema, options: ReadOptions) -> Survey:
    """Reads the batches once, and keeps only counts and a sample. Raises where a column would be misread."""
    accepted = set(map(header_key, options.accept))
    options = replace(options, accept=[field for field in schema.fields if header_key(field) in accepted])
    sample = Sampler(schema)
    rows, signs = v1.count_signs(sample.watch(batches), schema, date_signs)
    styles: dict[str, DateStyle] = {}

    def decide_dates(field: str, notes: list[str]) -> V1Conventions:
        styles[field] = style_of(field, signs[field], sample.rows[field], options, notes)
        return V1Conventions()

    earlier = options.precedent or dict.fromkeys(schema.fields, Precedent())
    _, others, notes, precedent = v1.decide(schema, rows, signs, decide_dates, earlier)
    conventions = {
        field: Conventions(dates=styles.get(field, DateStyle()), decimal_mark=found.decimal_mark, nulls=found.nulls)
        for field, found in others.items()
    }

    cells = Cleaner(schema, conventions).clean_cells(sample.rows)
    values = without_known(cells.values, schema)
    notes += _on_known(cells.values, values)
    frequent = _not_accepted(find_frequent(values, schema), schema, options)
    notes += _on_frequent(frequent, schema)
    known = _not_accepted({field: found.frequent for field, found in earlier.items()}, schema, options)
    frequent |= {field: shared.union(frequent.get(field, ())) for field, shared in known.items()}
    values = without_frequent(values, schema, frequent)
    for field, style in styles.items():
        notes += review_dates(field, values[field], cells.faults[field].set(values[field].is_null(), None), style)
    notes += [*on_new_year(values, schema), *on_scripts(sample.rows, schema, options.accept)]

    conventions |= {field: replace(conventions[field], frequent=shared) for field, shared in frequent.items()}
    orders = {field: found.dates.order for field, found in conventions.items()}
    for field, found in conventions.items():
        precedent[field] = replace(
            precedent[field],
            date_order=found.dates.order,
            day_numbers=found.dates.day_numbers,
            lost_zeros=found.dates.lost_zeros,
            month_layout=found.dates.month_layout,
            day_before=found.dates.day_before,
            frequent=found.frequent,
        )
    return Survey(rows, notes, orders, Cleaner(schema, conventions).clean, precedent)


def _not_accepted(
    frequent: dict[str, frozenset[str]], schema: Schema, options: ReadOptions
) -> dict[str, frozenset[str]]:
    """A frequent name is a whole name, so to accept one name field is to accept them all."""
    names = {field for field, spec in schema.fields.items() if spec.kind is Kind.NAME}
    accepted = set(options.accept) | (names if names.intersection(options.accept) else set())
    return {field: shared for field, shared in frequent.items() if shared and field not in accepted}


def _on_known(before: pl.DataFrame, after: pl.DataFrame) -> Iterator[Note]:
    if fields := [field for field in before.columns if not before[field].equals(after[field])]:
        yield Note(f"{', '.join(fields)}: well-known placeholders are taken as missing.", code="placeholders")


def _on_frequent(frequent: dict[str, frozenset[str]], schema: Schema) -> Iterator[Note]:
    names = [field for field in frequent if schema.fields[field].kind is Kind.NAME]
    for field, shared in frequent.items():
        if field not in names[1:]:
            what = ("whole name" if field in names else "value") + (" is" if len(shared) == 1 else "s are")
            yield Note(
                f"{', '.join(names) if field in names else field}: {len(shared)} {what} shared by implausibly many "
                "people, and taken as missing.",
                code="frequent-values",
                field=field,
            )
