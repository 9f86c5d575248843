"""All that a cell may be saying, whatever its spelling: its phrases, its dates and its number."""

from collections.abc import Iterator
from datetime import date
from itertools import pairwise

import numpy as np
import polars as pl

from data_owner.cleaning.dates import read_date
from data_owner.cleaning.rules import RULES
from data_owner.columns.vocabulary import MONTHS
from data_owner.project.traces import DAY_MARK, WORD, levelled
from data_owner.reading import Conventions, DateOrder

_MOST_WORDS = 4  # of a phrase, as in `020 7946 0958` or `van der Berg`
_BYTES_AT_ONCE = 2**22
_DATE_CHARACTERS = 40  # `Wednesday 29 September 1960 00:00:00 UTC`
_GLANCE = 50  # cells, from which a column is judged to have dates or not

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"
_DAY_ZEROS = (date(1899, 12, 30), date(1960, 1, 1), date(1970, 1, 1))  # of Excel, SAS and Stata, and R

_ONES = (
    "one/first two/second three/third four/fourth five/fifth six/sixth seven/seventh eight/eighth nine/ninth ten/tenth "
    "eleven/eleventh twelve/twelfth thirteen/thirteenth fourteen/fourteenth fifteen/fifteenth sixteen/sixteenth "
    "seventeen/seventeenth eighteen/eighteenth nineteen/nineteenth"
)
_TENS = "twenty/twentieth thirty/thirtieth forty fifty sixty seventy eighty ninety"
_SPELLED = {
    **{word: number for number, words in enumerate(_ONES.split(), 1) for word in words.split("/")},
    **{word: 10 * number for number, words in enumerate(_TENS.split(), 2) for word in words.split("/")},
}
_ROMAN = {word: number for number, word in enumerate("i ii iii iv v vi vii viii ix x xi xii".split(), 1)}  # noqa: SIM905
_FILLERS = "st nd rd th er of the de del di day hundred thousand and oh".split()  # noqa: SIM905


def phrases_in(cells: pl.Series) -> Iterator[pl.DataFrame]:
    """Batches of `at`, a cell's place, and `phrase`, in the forms that traces are made from.

    `Mrs Ann Lee` has `mrs`, `ann`, `lee`, `mrsann`, `annlee` and `mrsannlee`. `29Mar1960` has `#600329` among others.
    """
    sizes = cells.str.len_bytes().fill_null(0).cast(pl.Int64).cum_sum().to_numpy()
    starts = [0, *(np.flatnonzero(np.diff(sizes // _BYTES_AT_ONCE)) + 1).tolist(), len(cells)]
    for start, end in pairwise(starts):
        # A possessive is no part of a name, and scripts without spaces have a word in each character.
        spaced = cells[start:end].str.replace_all(r"(?i)['’]s\b", "").str.replace_all(_UNSPACED, " $0 ")
        texts = levelled(spaced).to_frame("text").with_row_index("at", start)
        text, word = pl.col("text"), pl.col("word")
        words = texts.select("at", word=text.str.extract_all(WORD)).explode("word").drop_nulls()
        runs = [pl.concat_str(_next(word, step) for step in range(length)) for length in range(1, _MOST_WORDS + 1)]
        # An ID such as 3f2a-9c41-b7 has more runs of letters and digits than a phrase has words.
        chunks = texts.select("at", phrase=text.str.extract_all(r"[^\s,;]+")).explode("phrase")
        longer = pl.concat([chunks, texts.select("at", phrase=text)]).filter(
            pl.col("phrase").str.count_matches(WORD) > _MOST_WORDS
        )
        long_numbers = words.filter(word.str.contains("^[0-9]{7}"))  # such as a patient number with that of a visit
        found = [
            *(words.select("at", phrase=run) for run in runs),
            longer.with_columns(pl.col("phrase").str.replace_all("[^a-z0-9]", "")),
            *(long_numbers.select("at", phrase=word.str.head(-digits)) for digits in (1, 2, 3)),
            *(long_numbers.select("at", phrase=word.str.tail(-digits)) for digits in (1, 2, 3)),
            *_days(words),
            *_counted_days(texts),
        ]
        yield pl.concat(found).drop_nulls()


def _next(column: pl.Expr, step: int) -> pl.Expr:
    """The column's value so many lines on, if that is in the same cell."""
    return pl.when(pl.col("at").shift(-step) == pl.col("at")).then(column.shift(-step))


def _days(words: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Every day that three numbers in a row can be, in digits or in words, and every one that digits can start with."""
    word, number, spelled = pl.col("word"), pl.col("number"), pl.col("spelled")
    as_number = pl.when(word.str.len_bytes() <= 4).then(word.cast(pl.Int32, strict=False))
    numbers = words.filter(~word.is_in(_FILLERS)).select(
        "at",
        number=word.replace_strict(_SPELLED | _ROMAN | MONTHS, default=as_number, return_dtype=pl.Int32),
        spelled=word.is_in(_SPELLED),
    )
    # `twenty` and `ninth` are one number.
    takes_next = (spelled & (number >= 20) & _next(spelled & (number < 10), 1)).fill_null(False)
    numbers = numbers.with_columns(number=pl.when(takes_next).then(number + number.shift(-1)).otherwise(number)).filter(
        ~numbers.select(takes_next.shift(fill_value=False)).to_series()
    )
    # Of `nineteen sixty`, the year without its century is the second word.
    last = pl.when(_next(spelled, 2) & _next(spelled, 3)).then(_next(number, 3)).otherwise(_next(number, 2))
    triples = [numbers.select("at", a=number, b=_next(number, 1), c=last)]
    digits = words.filter(word.str.contains("^[0-9]{6}"))
    for cut in ("(..)(..)(..)", "(....)(..)(..)", "(..)(..)(....)", "(.)(..)(....)$"):
        parts = word.str.extract_groups(f"^{cut}").struct.rename_fields(["a", "b", "c"])
        triples.append(digits.select("at", parts).unnest("word").cast(dict.fromkeys("abc", pl.Int32)))
    found = pl.concat(triples).drop_nulls()
    for year, month, day in (map(pl.col, order) for order in ("abc", "cba", "cab")):
        is_year = (year < 100) | year.is_between(1800, 2199)
        days = found.filter(is_year, month.is_between(1, 12), day.is_between(1, 31))
        yymmdd = (year % 100 * 10_000 + month * 100 + day).cast(pl.String).str.zfill(6)
        yield days.select("at", phrase=DAY_MARK + yymmdd)


def _counted_days(texts: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The days that a cell can be which has nothing but a number."""
    counts = texts.select("at", count=pl.col("text").str.extract(r"^(-?[0-9]{3,5})(?:[.,][0-9]+)?$").cast(pl.Int32))
    for zero in _DAY_ZEROS:
        day = (pl.col("count") + (zero - date(1970, 1, 1)).days).cast(pl.Date)
        days = counts.filter(day.dt.year().is_between(1900, 2099))
        yield days.select("at", phrase=DAY_MARK + day.dt.strftime("%y%m%d"))


def dates_in(cells: pl.Series) -> list[pl.Series]:
    """Each way to read a column as dates in which most cells are, the best first. A month stands for its 15th."""

    def read(some: pl.Series, order: DateOrder) -> pl.Series:
        distinct = some.filter(some.str.len_chars() <= _DATE_CHARACTERS).unique()
        digits = pl.Series(
            [read_date(cell, Conventions(date_order=order), RULES[2]) for cell in distinct], dtype=pl.String
        )
        days = digits.str.replace("^(.{6})00$", "${1}15").str.to_date("%Y%m%d", strict=False)
        return some.replace_strict(distinct, days, default=None, return_dtype=pl.Date)

    glance = cells.drop_nulls().head(_GLANCE)
    tried: dict[DateOrder, pl.Series] = {}
    for order in DateOrder if glance.str.contains("[0-9]").any() else ():
        if 2 * (days := read(glance, order)).count() > len(glance) and not any(map(days.equals, tried.values())):
            tried[order] = days
    return [read(cells, order) for order in sorted(tried, key=lambda order: -tried[order].count())]


def numbers_in(cells: pl.Series) -> list[pl.DataFrame]:
    """Each way to read a column as a few numbers: `23115 days` is one, `63y 4m` two, and `196003` one or two."""
    texts = pl.first()
    number = texts.str.extract(r"(-?[0-9]+(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?)").str.replace(",", ".", literal=True)
    runs = [texts.str.extract_all("[0-9]+").list.get(at, null_on_oob=True) for at in range(3)]
    digits = texts.str.extract("^([0-9]{4,7})$")
    ways = [[number], runs[:2], runs, *([digits.str.head(cut), digits.str.slice(cut)] for cut in (2, 4))]
    readings = (
        cells.to_frame("cell").select(part.cast(pl.Float64, strict=False).alias(str(at)) for at, part in enumerate(way))
        for way in ways
    )
    return [reading for reading in readings if 10 * reading.drop_nulls().height > cells.count()]
