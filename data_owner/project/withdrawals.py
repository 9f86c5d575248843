"""A list of IDs, one a line, and the people that it names: those to withdraw, or to let back in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from data_owner.encoding.files import RowTally
from data_owner.messages.errors import Caution, StoppedError
from data_owner.project.corrections import with_the_same
from data_owner.project.keep_out import KeepOut
from data_owner.project.study_tables import StudyTables, among, hash_ids, hash_person_values, marking, recording
from data_owner.reading import ReadOptions
from data_owner.reading.other_files import load_lines
from data_owner.reading.table import tidy
from protocol.errors import InputError
from protocol.text import header_key

IdList = Path | Sequence[str]
CURRENT = "current"  # as a title, it says that each line means whoever has it now
_MOST_TITLES = 20  # lines above the first known one, in which a header is looked for


@dataclass(frozen=True, repr=False)
class Named:
    """The people on a list: their `rows` in the home, and the `refs` of all, present or absent.

    `people` counts those who have not withdrawn yet, and `ids` are theirs: those of the rows, and for somebody who was
    dropped the line that names them. `unknown` has the numbers of the lines that name nobody.
    `lines` has each as an ID and as a person value, and `absent` is the table in which they were looked up.
    """

    rows: pl.DataFrame
    refs: pl.Series
    people: int
    ids: list[str]
    unknown: list[int]
    notes: list[str]
    lines: pl.DataFrame
    absent: pl.DataFrame


class Removal(NamedTuple):
    """The two tables once a list's people are withdrawn, how many they are, and how many were withdrawn before."""

    records: pl.DataFrame
    absent: pl.DataFrame
    people: int
    already: int


def find_people(
    ids: IdList, tables: StudyTables, ref_key: bytes, *, to_readmit: bool = False, keep_out: KeepOut | None = None
) -> Named:
    """Look each line up as an ID, and then as a person value. A header says which of the two all lines are.

    It raises if a line could mean two people, of whom only the withdrawn count if the list is `to_readmit` people.
    A line that withdraws somebody also means whoever the corrections call the same person.
    """
    lines, records, options = _read(ids), tables.records, tables.first or ReadOptions()
    what = str(ids) if isinstance(ids, Path) else "the list"
    forms = _forms(lines)
    as_names = forms.select(id="text", person="text")
    absent = keep_out.recognising(tables.absent, as_names) if keep_out else tables.absent
    forms = forms.with_columns(
        id_hash=hash_ids(forms["text"], ref_key),
        person_hash=hash_person_values(forms["text"], ref_key),
    )
    is_id = among("text", records["id"]) | among("id_hash", absent["hash"])
    is_value = among("text", records["person"]) & pl.col("person_hash").is_not_null()
    forms = forms.with_columns(is_id=is_id, is_value=is_value | among("person_hash", absent["value"]))
    known = forms.filter(pl.col("is_id") | pl.col("is_value"))
    unknown = forms.filter(~among("line", known["line"]))["line"].unique().sort()

    id_key, person_key = header_key(options.id_column), header_key(options.person_column or "")
    titles = lines.filter(among("line", known["line"]).cum_sum() == 0).head(_MOST_TITLES)
    headers = {header_key(text): line for line, text in titles.select("line", "text").rows()}
    header = next((key for key in (id_key, person_key, "id", "ids") if key and key in headers), None)
    notes: list[str] = []
    unknown = unknown.filter(~unknown.is_in([line for key, line in headers.items() if key in (header, CURRENT)]))
    if header and id_key != person_key and header in (id_key, person_key):
        known = known.with_columns(pl.lit(False).alias("is_value" if header == id_key else "is_id"))
        unused = known.filter(~(pl.col("is_id") | pl.col("is_value")).any().over("line"))
        unknown = pl.concat([unknown, unused["line"].unique()]).sort()

    if (meant := _meant(known, records, absent, ref_key, only_current=CURRENT in headers)).is_empty():
        raise InputError(
            f"No line of {what} is an ID of this project, so nothing was changed. Give one ID a line, exactly as your "
            "files have it, with any leading zeros and with no other column.",
            code="no-known-ids",
        )
    if len(unknown):
        notes.append(
            Caution(
                f"Lines of {what} that name nobody in this project: {len(unknown):,} ({listed_lines(unknown)}). They "
                "have no effect, now or on later files. Check them for typing errors and lost leading zeros.",
                code="unknown-ids",
            )
        )
    if to_readmit:
        meant = meant.filter("withdrawn")
    # It does not matter whom a line means if all of them are where the list would put them.
    _refuse_two_people(what, meant.filter(pl.col("withdrawn").eq(to_readmit).any().over("line")), options)
    refs = meant.filter("has_ref")["who"].unique().alias("ref")
    if not to_readmit and len(same := with_the_same(refs, tables.corrections)) > len(refs):
        cause = f"People who go too, since you have called them the same as one on the list: {len(same) - len(refs):,}."
        notes.append(Caution(cause, code="same-go-too"))
        refs = same
    rows = records.filter(_who(records, ref_key).is_in(meant["who"].implode()) | among("ref", refs))
    going = meant.filter(~pl.col("withdrawn"))
    dropped = going.filter(~among("who", going.filter("is_row")["who"]), ~among("who", rows["ref"])).sort("line")
    ids_going = pl.concat([rows["id"], dropped["text"]]).unique(maintain_order=True).to_list()
    return Named(rows, refs, going["who"].n_unique(), ids_going, unknown.to_list(), notes, as_names, absent)


def as_rows(ids: IdList) -> pl.DataFrame:
    """Each `line` as an ID and as a person value, for a home without records. A title `id` or `person` says which."""
    forms = _forms(lines := _read(ids))
    title = header_key(forms.filter(line=lines["line"][0])["text"][-1])
    if title in ("id", "ids", "person"):
        forms = forms.filter(pl.col("line") > lines["line"][0])
    id_, person = (pl.when(title not in others).then("text") for others in (["person"], ["id", "ids"]))
    return forms.select("line", id=id_, person=person)


def _forms(lines: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet adds quotation marks and empty cells, and a result has an apostrophe before a formula."""
    bare = pl.col("text").str.strip_chars_end(",;").str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"')
    forms = pl.concat([lines, *(lines.with_columns(text=form) for form in (bare, bare.str.strip_prefix("'")))])
    return forms.with_columns(tidy(forms["text"])).drop_nulls().unique(maintain_order=True)


def _who(records: pl.DataFrame, ref_key: bytes) -> pl.Series:
    """Each row's ref. A person with no row that could be encoded has none, and is known by its value or ID alone."""
    unsent = records.select(pl.when(pl.col("ref").is_null()).then("person")).to_series()
    who = pl.coalesce(
        "ref", pl.lit(hash_person_values(unsent, ref_key)) + b"\xff", pl.col("id").cast(pl.Binary) + b"\xfe"
    )
    return records.select(who=who).to_series()


def _meant(
    known: pl.DataFrame, records: pl.DataFrame, absent: pl.DataFrame, ref_key: bytes, *, only_current: bool
) -> pl.DataFrame:
    """Each `line` with `who` it may mean: whoever has it, or has had it, in the `column` of IDs or of person values."""
    rows = records.select("id", "person", _who(records, ref_key), has_ref=pl.col("ref").is_not_null())
    rows = rows.with_columns(withdrawn=False, is_row=True, is_now=True)
    entries = absent.select("hash", "value", "withdrawn", who="ref", has_ref=True, is_row=False, is_now="held")
    ids, values = known.filter("is_id").with_columns(column=0), known.filter("is_value").with_columns(column=1)
    found = [
        ids.join(rows, left_on="text", right_on="id"),
        values.join(rows, left_on="text", right_on="person"),
        ids.join(entries, left_on="id_hash", right_on="hash"),
        values.join(entries, left_on="person_hash", right_on="value"),
    ]
    columns = ("line", "text", "column", "who", "has_ref", "withdrawn", "is_row", "is_now")
    meant = pl.concat(some.select(columns) for some in found)
    # The line as it is written counts, if it names anybody, and not what is left without a spreadsheet's marks.
    meant = meant.filter(pl.col("text").str.len_chars() == pl.col("text").str.len_chars().max().over("line"))
    if only_current:  # or, if nobody has it now, whoever has been withdrawn by it
        standing = 2 * pl.col("is_now") + pl.col("withdrawn")
        return meant.filter(standing == standing.max().over("line", "column"))
    return meant


def _refuse_two_people(what: str, meant: pl.DataFrame, options: ReadOptions) -> None:
    if (meant := meant.filter(pl.col("who").n_unique().over("line") > 1)).is_empty():
        return
    twice = meant.filter(pl.col("who").n_unique().over("line", "column") > 1)
    if not (both := meant.filter(~among("line", twice["line"]))).is_empty():
        raise StoppedError(
            f"In {what}, one person's ID is also another's person value ({listed_lines(both['line'])}). Nothing was "
            f"changed. Put the header {options.id_column!r} or {options.person_column!r} in the first line, to say "
            "which the lines are.",
            code="ids-or-people",
        )
    raise StoppedError(
        f"In {what}, an ID or a person value has been given to different people ({listed_lines(twice['line'])}). "
        f"Nothing was changed. List the person by an ID that only they have had, or put the word {CURRENT!r} in the "
        "first line if you mean those who have these IDs now.",
        code="line-means-two",
    )


def removing(named: Named, records: pl.DataFrame, ref_key: bytes) -> Removal:
    """Take these people out of the records, and keep them out."""
    after = marking(recording(named.absent, named.rows, ref_key, withdrawn=True), named.refs, withdrawn=True)
    already = named.absent.filter("withdrawn", among("ref", named.refs))["ref"].n_unique()
    return Removal(records.filter(~among("id", named.rows["id"])), after, named.people, already)


def _read(ids: IdList) -> pl.DataFrame:
    if isinstance(ids, Path):
        ids = load_lines(ids)
    lines = tidy(pl.Series("text", ids, pl.String)).to_frame().with_row_index("line", 1)
    if (lines := lines.filter(pl.col("text").str.contains(r'[^,;"]'))).is_empty():
        raise InputError("The list of IDs is empty. Give one ID a line.", code="no-ids")
    return lines


def listed_lines(lines: pl.Series) -> str:
    """The first few of these numbers, for a message."""
    tally = RowTally()
    tally.add(lines.unique().sort())
    return str(tally).replace("row", "line")
