"""The kept columns that give a linkage field or an ID back, whatever their headers and spelling.

There are three ways. A cell *mentions* its own person's value. A column *recodes* a field, with one value of its own
for each of the field's. Or it *counts* from the date of birth, as an age in days does. Each is told from chance by the
other people of the study: Mrs White's ethnicity may be White, but no more often than anybody else's.
"""

import math
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl

from data_owner.columns import headers
from data_owner.encoding.files import RowTally
from data_owner.exports.columns import Selection
from data_owner.exports.counts import WITHIN_A_YEAR, Counts
from data_owner.exports.linked import Linked, with_the_files_own
from data_owner.exports.phrases import dates_in, numbers_in, phrases_in
from data_owner.messages.errors import Caution, StoppedError
from data_owner.project.traces import DAY_MARK, Item, levelled
from protocol.schema import Kind
from protocol.text import header_key

_SAMPLE = 20_000  # people; whatever holds for a whole column shows in these
_OWN_NUMBERS = (headers.ROW_ID, headers.SHARED_ID, headers.HOUSEHOLD_NUMBER)

# Mentions. Numbers meet by chance in more columns than words do, so they must be more surprising.
_CHANCE_OF_WORDS, _CHANCE_OF_NUMBERS = 1e-3, 1e-5
_TIMES_CHANCE = 5  # a ward that is named after a saint has only twice its share of Marys
_TELLING = 0.1  # a phrase tells nothing if fewer than this share of the people whose cells have it are called so
_BORN_THAT_DAY = 0.1  # of a column of dates; a hospital admits some of its patients on the day of their birth
_MOST = 0.75
# Recodings.
_RAND_INDEX = 0.7  # which is that of two columns of sex that agree for 92 people in 100
_FEWEST_PEOPLE = 16
_FITTED = 500  # people, to whom `Counts` fits its functions


def refuse_leaks(linked: Linked, selection: Selection, who: pl.Series) -> list[str]:
    """Stop at the kept columns that give something back and are not disclosed. Returns warnings of other doubts.

    `who` is the person of each row that is to be exported, and otherwise null.
    """
    # The columns go by a name of ours, because polars would take a header such as `^a$` for a pattern.
    kept = {cells.name: cells.alias("cell") for cells in selection.cells}
    judged = [header for header in kept if header not in selection.disclosed]
    if not judged:
        return []
    if len(linked.encoded_people):
        _recover(linked, [kept[header] for header in judged], who)
    judge = _Judge(linked, selection, kept, who)
    causes = {header: next(judge.objections(header), None) for header in judged}
    passed = [header for header in kept if not causes.get(header)]
    for header in (header for header in judged if header in passed):
        causes[header] = next(judge.counts.together(header, [other for other in passed if other != header]), None)
    if refused := [header for header, cause in causes.items() if cause]:
        raise StoppedError(
            " ".join(f"{header!r} {causes[header]}." for header in refused)
            + " With that, the recipient could identify people, or join its file with another recipient's.",
            code="column-identifies",
            headers="\n".join(refused),
        )
    notes: list[str] = []
    for header in causes:
        topic = headers.topic_of(header)
        if topic and (topic in _OWN_NUMBERS or topic.kind not in (None, Kind.CATEGORY)):
            cause = f"To judge by its header, {header!r} may identify people. Look at it before you send the file."
            notes.append(Caution(cause, code="header-identifies", header=header))
    if judge.unknown_fields and not who.drop_nulls().is_in(linked.known_people.implode()).all():
        fields = ", ".join(judge.unknown_fields)
        cause = f"Neither the file nor your home has {fields}, so the kept columns could not be checked for copies."
        notes.append(Caution(f"{cause} Look at them before you send the file.", code="columns-unchecked"))
    return notes


class _Judge:
    def __init__(self, linked: Linked, selection: Selection, kept: dict[str, pl.Series], who: pl.Series) -> None:
        self._linked, self._selection, self._kept, self._who = linked, selection, kept, who
        self._items, traces = with_the_files_own(linked, selection, who)
        categories = [at for at, item in enumerate(self._items) if item.kind is Kind.CATEGORY]
        self._phrases = traces.filter(~pl.col("item").is_in(categories)).select("who", "item", "hash").unique()
        self._distinct = dict(traces.filter("whole").group_by("item").agg(pl.col("hash").n_unique()).iter_rows())
        self._shares = self._phrases.group_by("item", "hash").agg(share=pl.len() / linked.keys["who"].n_unique())

        # One row of each person, and one value of each item.
        people = pl.DataFrame([who]).with_row_index("at").drop_nulls().unique("who", keep="first", maintain_order=True)
        self._sample = people.sample(min(people.height, _SAMPLE), seed=0).sort("at")
        values = traces.filter("whole").join(self._sample, on="who").group_by("who", "item").agg(pl.col("hash").min())
        self._values = {
            at: self._sample.join(some, on="who", how="left", maintain_order="left")["hash"]
            for at in range(len(self._items))
            if not (some := values.filter(item=at)).is_empty()
        }
        calendar = pl.date_range(date(1850, 1, 1), date(2150, 1, 1), eager=True)
        months = calendar.filter(calendar.dt.day() == 15)
        hashes = linked.tracer.hashes(pl.concat([calendar.dt.strftime("%Y%m%d"), months.dt.strftime("%Y%m00")]))
        self._dates = {
            self._items[at].label: values.replace_strict(hashes, pl.concat([calendar, months]), default=None)
            for at, values in self._values.items()
            if self._items[at].kind is Kind.DATE
        }
        step = 1 + self._sample.height // _FITTED
        self.counts = Counts(
            {header: cells.gather(self._sample["at"]).gather_every(step) for header, cells in kept.items()},
            {label: days.gather_every(step) for label, days in self._dates.items()},
        )
        known = {self._items[at].label for at in self._values}
        if len(self._items) > len(linked.tracer.items):  # the file has columns that may be any of the others
            known |= {field for field in linked.schema.fields if self._is_like_an_unmapped(field)}
        self.unknown_fields = [field for field in linked.schema.fields if field not in known]

    def objections(self, header: str) -> Iterator[str]:
        """What the column gives back by itself, with the cheapest tests first."""
        if what := self._selection.guarded.get(header):
            yield f"is {what} (a coarser copy needs another header)"
        sample = self._kept[header].gather(self._sample["at"])
        yield from self._repeats(sample)
        yield from self.counts.alone(header)
        yield from self._mentions(header)
        yield from self._recodings(sample)
        yield from self._by_header(header)

    def _is_like_an_unmapped(self, field: str) -> bool:
        kind = self._linked.schema.fields[field].kind
        return any(item.kind is kind for item in self._items[len(self._linked.tracer.items) :])

    def _repeats(self, sample: pl.Series) -> Iterator[str]:
        """Where the file has the column itself, a copy shows even if it was cut short or run into other text."""
        ours = levelled(sample).str.replace_all("[^a-z0-9]", "")
        for other in self._selection.linkage_cells:
            theirs = levelled(other.alias("cell").gather(self._sample["at"])).str.replace_all("[^a-z0-9]", "")
            cell, source = pl.col("ours"), pl.col("theirs")
            pairs = pl.DataFrame({"ours": ours, "theirs": theirs}).filter(cell != "", source.str.len_bytes() >= 4)
            is_part = cell.str.contains("^[a-z]{4,}$") & source.str.contains(cell, literal=True)
            repeating = pairs.filter(cell.str.contains(source, literal=True) | is_part)
            if 2 * repeating.height > pairs.height and (pairs.height == 1 or repeating["ours"].n_unique() > 1):
                yield f"repeats the cells of {other.name!r}, which is {self._selection.guarded[other.name]}"

    def _mentions(self, header: str) -> Iterator[str]:
        rows = pl.DataFrame([self._who, self._selection.rows["row"], self._kept[header]]).drop_nulls()
        rows = rows.unique(["who", "cell"], keep="first", maintain_order=True)
        distinct = rows["cell"].unique().to_frame().with_row_index("at")
        rows, found = rows.join(distinct, on="cell"), []
        for batch in phrases_in(distinct["cell"]):
            hashed = batch.select("at", self._linked.tracer.hashes(batch["phrase"]))
            found.append(hashed.join(self._shares, on="hash", how="semi").unique())
        in_cells = pl.concat(found)
        said = rows.join(in_cells, on="at").group_by("who", "hash").agg(pl.col("row").min())
        own = said.join(self._phrases, on=["who", "hash"])
        phrases = said.group_by("hash").len("cells").join(self._shares, on="hash")
        phrases = phrases.join(own.group_by("item", "hash").len("hits"), on=["item", "hash"], how="left")
        phrases = phrases.with_columns(expected=pl.col("cells") * pl.col("share"))
        people = rows["who"].n_unique()
        commonest = own["item"].value_counts(sort=True)["item"].to_list()  # so that the plainest reason is given
        for at in dict.fromkeys([*commonest, *phrases["item"].unique().sort()]):
            item, theirs = self._items[at], phrases.filter(item=at)
            hits = own.filter(item=at).join(theirs.filter(pl.col("hits") >= _TELLING * pl.col("cells")), on="hash")
            if item.kind is Kind.DATE and 0 < hits["who"].n_unique() < _BORN_THAT_DAY * people:
                hits = _unlike_the_others(hits, rows)
            count, expected = hits["who"].n_unique(), float(theirs["expected"].sum())
            # A stage of 2 under the ID 2 is no copy, however few the other cells are.
            is_long = item.kind is not Kind.CODE or 2 * (distinct["cell"].str.len_bytes() >= 5).sum() > distinct.height
            is_copy = 2 * count > people and count >= 2 * expected and (is_long or count >= _FEWEST_PEOPLE // 2)
            # A whole name that no other person's cell has is no doctor's, however small the study.
            is_named = at == self._linked.tracer.whole_name and not hits.filter(cells=1).is_empty()
            if is_copy or is_named or _is_beyond_chance(hits, theirs, item):
                tally = RowTally()
                tally.add(hits["row"].unique().sort())
                yield f"holds its own person's {_named(item)} ({tally})"
            elif is_long and theirs.height >= max(2 * _FEWEST_PEOPLE, _MOST * self._distinct.get(at, math.inf)):
                # A column of doctors has a few of the patients' names. One whose rows were mixed up has nearly all,
                # and little else. Postcodes and days repeat so much that any long column has those.
                listing = in_cells.join(theirs, on="hash", how="semi")["at"].n_unique()
                if listing > _MOST * distinct.height and (item.kind is Kind.NAME or 2 * distinct.height > people):
                    yield f"holds the {_named(item)} of most of your people, though not in their own rows"

    def _recodings(self, sample: pl.Series) -> Iterator[str]:
        """One person who is linked under two IDs has the same in every column, and so counts once."""
        personal = [values for at, values in self._values.items() if self._items[at].kind in (Kind.NAME, Kind.DATE)]
        forms = pl.DataFrame(one.alias(str(at)) for at, one in enumerate([sample, *personal]))
        is_counted = forms.to_struct().is_first_distinct() | (len(personal) < 2)
        fields = {_named(self._items[at]): values for at, values in self._values.items()}
        for label, days in self._dates.items():
            fields |= {
                f"month in {label}": days.dt.month(),
                f"day in {label}": days.dt.day(),
                f"day and month in {label}": days.dt.strftime("%m%d"),
            }
        for label, values in fields.items():
            pairs = pl.DataFrame({"cell": sample, "value": values}).filter(is_counted).drop_nulls()
            if pairs.height >= _FEWEST_PEOPLE and _rand_index(pairs) >= _RAND_INDEX:
                yield f"tells each person's {label}, since people who share the one share the other"

    def _by_header(self, header: str) -> Iterator[str]:
        """Where nothing is known of a field's values, only a familiar header can show a copy."""
        topic = headers.topic_of(header)
        is_familiar = topic and topic.kind and header_key(header).removeprefix("patient") in topic.keys
        if is_familiar and (fields := [name for name in self.unknown_fields if headers.topic_of(name) is topic]):
            yield f"seems to hold {' or '.join(fields)}, which linkage reads"


def _unlike_the_others(hits: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Without the dates of birth that lie among the column's other dates, as those of babies admitted at birth do."""
    is_hit = pl.col("row").is_in(hits["row"].implode())
    others = rows.filter(~is_hit)
    some = pl.concat([others.gather_every(1 + others.height // _FITTED), rows.filter(is_hit)])
    is_number = some["cell"].str.contains(r"^-?[0-9.,]+$").all()
    readings = [*dates_in(some["cell"]), *(one["0"] for one in numbers_in(some["cell"]) if is_number)]
    if not readings:
        return hits
    some, day = some.with_columns(day=readings[0].to_physical()), pl.col("day")
    is_among = day.is_between(day.filter(~is_hit).min() - WITHIN_A_YEAR, day.filter(~is_hit).max() + WITHIN_A_YEAR)
    return hits.join(some.filter(is_among), on="row", how="anti")


def _named(item: Item) -> str:
    return item.label.removeprefix("the ")


def _is_beyond_chance(hits: pl.DataFrame, phrases: pl.DataFrame, item: Item) -> bool:
    """Whether more people's cells have their own phrases than if the cells had been dealt out at random.

    A phrase is then `expected` to meet its owners so many times: the cells that have it, times the share of the people
    who own it. Words like `may` and `long` would drown a few real names, so the rarest phrases are judged first, and
    then ever more. With E expected, the chance of O hits or more is at most E^O / O!.
    """
    observed = np.sort(hits.group_by("who").agg(pl.col("expected").min())["expected"].to_numpy())
    levels = np.sort(phrases["expected"].to_numpy())
    expected = levels.cumsum()[np.searchsorted(levels, observed, "right") - 1]
    counts = np.arange(1, len(observed) + 1)
    log_chance = counts * np.log(expected) - np.log(counts).cumsum()
    least = _CHANCE_OF_WORDS if item.kind in (Kind.NAME, Kind.TEXT) else _CHANCE_OF_NUMBERS
    return bool(np.any((counts >= _TIMES_CHANCE * expected) & (log_chance < math.log(least))))


def _rand_index(pairs: pl.DataFrame) -> float:
    """Hubert and Arabie's adjusted Rand index: 1 if `cell` and `value` group the people alike, and 0 by chance.

    It is 0 too where values hardly repeat, since then any column with a value for each person would be a recoding.
    """
    counts = (pairs.group_by(by).len()["len"].cast(pl.Float64) for by in ("cell", "value", ["cell", "value"]))
    by_cell, by_value, by_both = (float((count * (count - 1) / 2).sum()) for count in counts)
    by_chance = by_cell * by_value / math.comb(pairs.height, 2)
    if 4 * by_value < pairs.height or by_chance >= (most := (by_cell + by_value) / 2):
        return 0
    return (by_both - by_chance) / (most - by_chance)


def _recover(linked: Linked, judged: list[pl.Series], who: pl.Series) -> None:
    """Learn from the encodings what the kept cells have of people without traces, for the tests above to see."""
    for cells in judged:
        rows = pl.DataFrame([who, cells.alias("cell")]).drop_nulls().unique()
        rows = rows.filter(pl.col("who").is_in(linked.encoded_people.implode()))
        for name, spec in linked.schema.fields.items():
            for guesses, is_whole in _guesses(rows, spec.kind):
                found = linked.confirm(name, guesses)
                # Only values that were guessed are learnt, so a few chance hits among numbers would look rare.
                if not is_whole or found.height >= _BORN_THAT_DAY * rows.height:
                    linked.learn(name, found)


def _guesses(rows: pl.DataFrame, kind: Kind) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Cleaned values that the cells may hold, and whether each is a whole cell."""
    words = levelled(rows["cell"]).str.extract_all("[a-z0-9]+")
    if kind is Kind.DATE:
        for batch in phrases_in(rows["cell"]):
            days = batch.filter(pl.col("phrase").str.starts_with(DAY_MARK))
            for century in ("19", "20"):
                yield days.select(rows["who"].gather(days["at"]), value=century + pl.col("phrase").str.slice(1)), False
        return
    yield rows.select("who", value=words.list.join(" " if kind in (Kind.NAME, Kind.TEXT) else "")), True
    if kind is Kind.NAME:
        yield rows.select("who", value=words).explode("value"), False
