"""A list of IDs, one a line, and the people that it names: those to withdraw, or to let back in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from data_owner.encoding.files import RowTally
from data_owner.messages.errors import Caution
from data_owner.project.revision import Change
from data_owner.project.study_tables import among, hash_ids, hash_person_values, marking, recording
from data_owner.reading import ReadOptions
from data_owner.reading.other_files import load_lines
from data_owner.reading.table import tidy
from protocol.errors import InputError
from protocol.text import header_key

IdList = Path | Sequence[str]
_MOST_TITLES = 20  # lines above the first known one, in which a header is looked for


@dataclass(frozen=True, repr=False)
class Named:
    """The people on a list: their `rows` in the home, and the `refs` of all, present or absent.

    `unknown` has the numbers of the lines that name nobody.
    """

    rows: pl.DataFrame
    refs: pl.Series
    unknown: list[int]
    notes: list[str]


class Removal(NamedTuple):
    """The change that withdraws a list's people, how many they are, and how many of them were withdrawn before."""

    change: Change
    people: int
    already: int


def find_people(
    ids: IdList, records: pl.DataFrame, absent: pl.DataFrame, options: ReadOptions, ref_key: bytes
) -> Named:
    """Look each line up as an ID, and then as a person value. A header says which of the two all lines are."""
    lines = _read(ids)
    what = str(ids) if isinstance(ids, Path) else "the list"
    # A spreadsheet adds quotation marks and empty cells, and a result has an apostrophe before a formula.
    bare = pl.col("text").str.strip_chars_end(",;").str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"')
    forms = pl.concat([lines, *(lines.with_columns(text=form) for form in (bare, bare.str.strip_prefix("'")))])
    forms = forms.with_columns(tidy(forms["text"])).drop_nulls().unique(maintain_order=True)
    forms = forms.with_columns(
        id_hash=hash_ids(forms["text"], ref_key),
        person_hash=hash_person_values(forms["text"], ref_key),
    )
    is_id = among("text", records["id"]) | among("id_hash", absent["hash"])
    is_value = among("text", records["person"]) & pl.col("person_hash").is_not_null()
    forms = forms.with_columns(is_id=is_id, is_value=is_value | among("person_hash", absent["hash"]))
    known = forms.filter(pl.col("is_id") | pl.col("is_value")).unique("line", keep="first")
    unknown = forms.filter(~among("line", known["line"]))["line"].unique().sort()

    id_key, person_key = header_key(options.id_column), header_key(options.person_column or "")
    titles = lines.filter(among("line", known["line"]).cum_sum() == 0).head(_MOST_TITLES)
    headers = {header_key(text): line for line, text in titles.select("line", "text").rows()}
    header = next((key for key in (id_key, person_key, "id", "ids") if key and key in headers), None)
    notes: list[str] = []
    if header:
        unknown = unknown.filter(unknown != headers[header])
    if header and id_key != person_key and header in (id_key, person_key):
        known = known.with_columns(pl.lit(False).alias("is_value" if header == id_key else "is_id"))
        unknown = pl.concat([unknown, known.filter(~pl.col("is_id"), ~pl.col("is_value"))["line"]]).sort()
    elif id_key != person_key:
        notes += _on_both(what, known, records, options, has_title=bool(headers) and not header)

    by_id, by_value = known.filter("is_id"), known.filter("is_value", ~pl.col("is_id"))
    if by_id.is_empty() and by_value.is_empty():
        raise InputError(
            f"No line of {what} is an ID of this project, so nothing was changed. Give one ID a line, exactly as your "
            "files have it, with any leading zeros and with no other column.",
            code="no-known-ids",
        )
    if len(unknown):
        notes.append(
            Caution(
                f"Lines of {what} that name nobody in this project: {len(unknown):,} ({_listed(unknown)}). They have "
                "no effect, now or on later files. Check them for typing errors and lost leading zeros.",
                code="unknown-ids",
            )
        )
    named = records.filter(among("id", by_id["text"]) | among("person", by_value["text"]))
    gone = absent.filter(among("hash", pl.concat([by_id["id_hash"], by_value["person_hash"]])))
    refs = pl.concat([named["ref"].drop_nulls(), gone["ref"]]).unique()
    # A person with no row that could be encoded has no ref, and is known by its value alone.
    values = named.filter(pl.col("ref").is_null())["person"]
    values = values.filter(hash_person_values(values, ref_key).is_not_null())
    is_unsent = pl.col("ref").is_null() & among("person", values)
    rows = records.filter(among("ref", refs) | among("id", named["id"]) | is_unsent)
    return Named(rows, refs, unknown.to_list(), notes)


def removing(named: Named, records: pl.DataFrame, absent: pl.DataFrame, ref_key: bytes) -> Removal:
    """Take these people out of the records, and keep them out."""
    after = recording(absent, named.rows, ref_key, withdrawn=True)
    after = marking(after, named.refs, withdrawn=True)
    before = absent.filter("withdrawn")["ref"].unique()
    change = Change(
        records=records.filter(~among("id", named.rows["id"])),
        absent=after,
        variants=records.select("ref", "filter").clear(),
        withdrawals=named.rows["ref"].drop_nulls().unique().sort(),
        dropped=records["ref"].clear(),
    )
    people = after.filter("withdrawn", ~among("ref", before))["ref"].n_unique()
    return Removal(change, people, int(named.refs.is_in(before.implode()).sum()))


def _read(ids: IdList) -> pl.DataFrame:
    if isinstance(ids, Path):
        ids = load_lines(ids)
    lines = tidy(pl.Series("text", ids, pl.String)).to_frame().with_row_index("line", 1)
    if (lines := lines.filter(pl.col("text").str.contains(r'[^,;"]'))).is_empty():
        raise InputError("The list of IDs is empty. Give one ID a line.", code="no-ids")
    return lines


def _on_both(
    what: str, known: pl.DataFrame, records: pl.DataFrame, options: ReadOptions, *, has_title: bool
) -> Iterator[Caution]:
    """Where IDs and person values are both plain numbers, one line can name two people. A title may mean either."""
    own = records.filter(pl.col("id") == pl.col("person"))["id"]
    if (both := known.filter("is_id", "is_value", ~among("text", own))["line"].sort()).is_empty():
        return
    cause = f"In {what}, one person's ID is also another's person value ({_listed(both)})."
    if has_title or not known["is_id"].all():
        raise InputError(
            f"{cause} Nothing was changed. Put the header {options.id_column!r} or {options.person_column!r} in the "
            "first line, to say which the lines are.",
            code="ids-or-people",
        )
    yield Caution(
        f"{cause} The lines are read as IDs. A list of person values needs the header {options.person_column!r}.",
        code="read-as-ids",
    )


def _listed(lines: pl.Series) -> str:
    tally = RowTally()
    tally.add(lines)
    return str(tally).replace("row", "line")
