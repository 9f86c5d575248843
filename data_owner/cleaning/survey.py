"""A first pass over a file, which decides for each column what its cells cannot show one by one.

Every cell gives *signs*, such as `comma` for the number 1,5. Only their counts and a sample of the rows are kept.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import polars as pl

from data_owner.cleaning.calendars import refuse_other_calendar
from data_owner.cleaning.cells import CellRule
from data_owner.cleaning.cleaner import CACHED_VALUES, Cleaned, Cleaner
from data_owner.cleaning.date_survey import date_conventions, date_signs
from data_owner.cleaning.dates import ISO_DATE
from data_owner.cleaning.evidence import outweighs
from data_owner.cleaning.frequent import find_frequent
from data_owner.cleaning.notes import on_birthdays, on_frequent, on_placeholders, on_scripts, on_years
from data_owner.cleaning.placeholders import are_numbered, without_frequent, without_known
from data_owner.cleaning.rules import RULES
from data_owner.cleaning.words import DecimalMark, read_number
from data_owner.columns.vocabulary import EXPORTED_NULLS
from data_owner.messages.errors import Note
from data_owner.reading import JOINER, Conventions, DateOrder, ReadOptions
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.text import header_key

SAMPLED_ROWS = 50_000  # half a batch; enough to see a value that one person in 5,000 has
_HASH = "#"  # no field can have this name
_NULL_ROWS, _NULL_SHARE = 10, 0.01  # more people than are called Null or Na in any population
_GARBLED = "[ÃÄÅ][\x80-\xbf€‚ƒ„…†‡ˆ‰‹Œ˜™›œŸ]"  # UTF-8 that was once read as Windows-1252: MÃ¼ller


@dataclass(frozen=True, repr=False)
class Survey:
    """What a first pass over one file has shown, and the way to `clean` each batch of it that follows from that.

    `conventions` are all that `clean` knows of the whole file. A later file with them in its options is cleaned alike.
    """

    rows: int
    notes: list[str]
    conventions: Mapping[str, Conventions]
    clean: Callable[[pl.DataFrame], Cleaned]

    @property
    def date_orders(self) -> dict[str, DateOrder | None]:
        """Each field's order of day and month. None where no date needs one."""
        return {field: found.date_order for field, found in self.conventions.items()}


def survey_file(batches: Iterable[pl.DataFrame], schema: Schema, options: ReadOptions) -> Survey:
    """Reads the raw cells once, from a String column for each field. Raises where a column would be misread."""
    rules = RULES[schema.version]
    accepted, settled = set(map(header_key, options.accept)), options.conventions
    options = replace(
        options,
        accept=[field for field in schema.fields if header_key(field) in accepted],
        conventions={field: options.conventions.get(field, Conventions()) for field in schema.fields},
    )
    sampler, notes = Sampler(schema), list[str]()
    rows, signs = _count_signs(sampler.watch(batches) if rules.needs_sample else batches, schema)
    conventions = _decide(schema, rows, signs, sampler.rows, options, notes)
    for field, spec in schema.fields.items():
        if rules.placeholders and spec.kind is Kind.NAME:
            numbered = settled[field].numbered if field in settled else are_numbered(sampler.rows[field])
            conventions[field] = replace(conventions[field], numbered=numbered)
    if rules.needs_sample:
        frequent = _review(schema, sampler.rows, conventions, options, notes)
        conventions |= {field: replace(conventions[field], frequent=shared) for field, shared in frequent.items()}
    return Survey(rows, notes, conventions, Cleaner(schema, conventions).clean)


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


def _count_signs(batches: Iterable[pl.DataFrame], schema: Schema) -> tuple[int, dict[str, Counter[str]]]:
    """The number of rows, and how many cells of each field give each sign."""
    signs: dict[str, Counter[str]] = {field: Counter() for field in schema.fields}
    readers = {field: _sign_reader(schema, field) for field in schema.fields}
    rows = 0
    for batch in batches:
        rows += batch.height
        for field, reader in readers.items():
            signs[field].update(_exported_nulls(batch[field]))
            signs[field]["garbled"] += int(_containing(batch[field], _GARBLED).sum())
            if reader:
                signs[field].update(_column_signs(batch[field], reader))
    return rows, signs


def _containing(column: pl.Series, rare: str) -> pl.Series:
    """Whether each cell has the pattern. One search of the whole column is faster, and mostly shows that none has."""
    if column.str.join("").str.contains(rare).item():
        return column.str.contains(rare)
    return pl.repeat(False, len(column), eager=True)


def _exported_nulls(column: pl.Series) -> list[str]:
    suspects = column.filter(column.is_in(EXPORTED_NULLS) | _containing(column, JOINER))
    cells = suspects.str.split(JOINER).explode()
    return cells.filter(cells.is_in(EXPORTED_NULLS)).to_list()


def _column_signs(column: pl.Series, reader: Callable[[str], str]) -> Counter[str]:
    is_iso = column.str.contains(ISO_DATE)  # the commonest form by far, and it has nothing to show
    signs = Counter(value=int(is_iso.sum()))
    counts = column.filter(~is_iso).rename("cell").value_counts()
    shown = pl.Series("signs", list(map(reader, counts["cell"].to_list())), pl.String)
    for names, count in counts.group_by(shown).agg(pl.sum("count")).iter_rows():
        signs.update(dict.fromkeys(names.split(), count))
    return signs


def _sign_reader(schema: Schema, field: str) -> Callable[[str], str] | None:
    """From a cell to the names of its signs, joined by spaces so that polars can group by them."""
    kind = schema.fields[field].kind
    if kind not in (Kind.DATE, Kind.NUMBER):
        return None
    rule = CellRule(schema, field, Conventions())
    read = partial(date_signs, rules=RULES[schema.version]) if kind is Kind.DATE else _number_signs

    @lru_cache(CACHED_VALUES)
    def reader(raw: str) -> str:
        content = rule.content(raw)
        return " ".join(["value", *read(content)]) if content else ""

    return reader


def _number_signs(content: str) -> list[str]:
    """1,5 gives `comma`. 1,234 can be read with both decimal marks, and gives `open-comma`."""
    with_point, with_comma = read_number(content, "."), read_number(content, ",")
    if with_point == with_comma:
        return []
    if with_point and with_comma:
        return ["open-comma" if "," in content else "open-point"]
    return ["point" if with_point else "comma"]


def _decide(
    schema: Schema,
    rows: int,
    signs: Mapping[str, Counter[str]],
    sample: pl.DataFrame,
    options: ReadOptions,
    notes: list[str],
) -> dict[str, Conventions]:
    """From each field's signs to its conventions."""
    elsewhere = {sign for field, spec in schema.fields.items() if spec.kind is not Kind.NAME for sign in signs[field]}
    conventions = {}
    for field, spec in schema.fields.items():
        shown, earlier = signs[field], options.conventions[field]
        match spec.kind:
            case Kind.DATE:
                if RULES[schema.version].reviews_values:
                    refuse_other_calendar(field, sample[field], is_accepted=field in options.accept)
                found = date_conventions(field, shown, sample[field], options, RULES[schema.version], notes)
            case Kind.NUMBER:
                found = Conventions(decimal_mark=_decimal_mark(field, shown, earlier.decimal_mark, notes))
            case Kind.NAME:
                found = Conventions(nulls=_nulls(field, shown, elsewhere, rows, earlier.nulls, notes))
            case _:
                found = Conventions()
        conventions[field] = found
        if garbled := shown["garbled"]:
            cause = (
                f"{field}: {garbled:,} with garbled letters, such as Ã¼ for ü, which lowers their scores. The file "
                "mixes encodings, or was once opened in the wrong one. Export it again as UTF-8."
            )
            notes.append(Note(cause, field=field))
    return conventions


def _decimal_mark(field: str, signs: Counter[str], earlier: DecimalMark | None, notes: list[str]) -> DecimalMark | None:
    """The mark that the column shows, or else that of an earlier file. Where neither shows one, a point is read."""
    if outweighs(signs["comma"], signs["point"]):
        return ","
    if outweighs(signs["point"], signs["comma"]):
        return "."
    if earlier:
        return earlier
    if signs["open-comma"]:
        raise InputError(
            f"In {field}, a comma before three digits may mark decimals or thousands, and the column does not "
            "show which. Export it with a decimal point and without thousands separators.",
            code="decimal-mark-undecided",
            field=field,
        )
    if signs["open-point"]:
        cause = f"{field}: a point before three digits is read as a decimal point, not as thousands."
        notes.append(Note(cause, field=field))
    return None


def _nulls(
    field: str, signs: Counter[str], elsewhere: set[str], rows: int, earlier: frozenset[str], notes: list[str]
) -> frozenset[str]:
    """NULL is a name, unless the file also writes it where no name can be, or writes it too often."""
    nulls = earlier.union(
        word
        for word in EXPORTED_NULLS
        if signs[word] and (word in elsewhere or signs[word] >= max(_NULL_ROWS, _NULL_SHARE * rows))
    )
    if any(signs[word] for word in nulls):
        cause = f"{field}: the word that this file writes for a missing value is not taken for a name."
        notes.append(Note(cause, field=field))
    if named := sum(signs[word] for word in EXPORTED_NULLS if word not in nulls):
        cause = (
            f"{field}: a word that databases write for a missing value is taken for a name ({named:,} in all). "
            "If it is none, list it under `missing` in the schema."
        )
        notes.append(Note(cause, field=field))
    return nulls


def _review(
    schema: Schema, sample: pl.DataFrame, conventions: Mapping[str, Conventions], options: ReadOptions, notes: list[str]
) -> dict[str, frozenset[str]]:
    """Clean the sample, and note what its values show. Returns each field's implausibly frequent values."""
    rules = RULES[schema.version]
    cells = Cleaner(schema, conventions).clean_cells(sample)
    values, frequent = cells.values, {}
    if rules.placeholders:
        values = without_known(values, schema, conventions)
        frequent = _not_accepted(find_frequent(values, schema), schema, options)
        notes += [*on_placeholders(cells.values, values), *on_frequent(frequent, schema)]
        earlier = _not_accepted(
            {field: found.frequent for field, found in options.conventions.items()}, schema, options
        )
        frequent |= {field: shared.union(frequent.get(field, ())) for field, shared in earlier.items()}
        values = without_frequent(values, schema, frequent)
    if rules.reviews_values:
        for field, spec in schema.fields.items():
            if spec.kind is Kind.DATE:
                faults = cells.faults[field].set(values[field].is_null(), None)
                notes += on_years(field, values[field], faults, conventions[field].date_order)
        notes += [*on_birthdays(values, schema), *on_scripts(sample, schema, options.accept)]
    return frequent


def _not_accepted(
    frequent: dict[str, frozenset[str]], schema: Schema, options: ReadOptions
) -> dict[str, frozenset[str]]:
    """A frequent name is a whole name, so to accept one name field is to accept them all."""
    names = {field for field, spec in schema.fields.items() if spec.kind is Kind.NAME}
    accepted = set(options.accept) | (names if names.intersection(options.accept) else set())
    return {field: shared for field, shared in frequent.items() if shared and field not in accepted}
