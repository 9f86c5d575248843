"""Looking at a file: drafting its schema, checking it, and finding its duplicates. Nothing here sends anything."""

import os
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from data_owner.messages import outcomes
from data_owner.messages.catalogue import COMMAND_LINE, PYTHON
from data_owner.messages.errors import Note, ignore
from data_owner.messages.faces import Face, check_command
from data_owner.output.destinations import CHECK_REPORT, DUPLICATES, Destination, files_among
from data_owner.project.home import Home
from protocol.errors import InputError
from protocol.schema import Profile, as_profile
from protocol.terms import Terms

if TYPE_CHECKING:
    import polars as pl

    from data_owner.checks import Examination
    from data_owner.reading import Input, Reading, ReadOptions, Records, SchemaSource


# Each function imports what it needs to read a file, since that loads the table library, which `status` can do without.


class Draft(str):
    """The text of a schema.toml, which also serves as a `schema` argument. `reading` are the options for its file."""

    reading: dict[str, Any]

    def __new__(cls, text: str, reading: dict[str, Any] | None = None) -> Self:
        draft = super().__new__(cls, text)
        draft.reading = reading or {}
        return draft

    def as_dict(self) -> dict[str, Any]:
        """The same schema, to edit."""
        return tomllib.loads(self)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What `check` found. `text` is what the command prints, and it alone shows values from the file.

    `simulated_recall` has the rehearsal's recall at each error rate. It is empty for a file of few people.
    """

    rows: int
    set_aside: int
    people: int
    notes: list[str]
    warnings: list[str]
    text: str = field(repr=False)
    verdict: str = ""
    simulated_recall: dict[float, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Duplicates:
    """What `dedupe` found. `rows` has the columns `id` and `person`, and a row for each ID.

    `merged` counts the people who were put together from several rows, or from several values of the person column.
    `false_merge_share` is None without any. `undecided` counts the pairs of people who may be one and were left apart,
    and `relatives` those who look like twins, or like a parent and child of one name.
    """

    rows: "pl.DataFrame" = field(repr=False, compare=False)
    people: int
    merged: int
    false_merge_share: float | None
    undecided: int
    relatives: int


@PYTHON.advising()
def draft_schema(file: "Records", *, on_note: Callable[[str], None] = ignore, **reading: "Unpack[Reading]") -> Draft:
    """A first schema for this file or data frame, with what it expects of each field."""
    from data_owner import checks
    from data_owner.reading import ReadOptions, as_input, options_for, read_options

    source = as_input(file)
    drafted = checks.draft_schema(source, options_for(source, read_options(**reading)))
    defaults = vars(ReadOptions())
    given = {name: value for name, value in vars(drafted.options).items() if value and value != defaults[name]}
    for note in drafted.notes:
        on_note(PYTHON.note(note))
    command = check_command(str(source) if isinstance(source, Path) else "FILE", given)
    return Draft(drafted.as_toml(COMMAND_LINE.note, command), given)


@PYTHON.advising()
def check(
    file: "Records",
    *,
    schema: "SchemaSource | None" = None,
    profile: Profile | str | None = None,
    home: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    shareable: bool = True,
    overwrite: bool = False,
    strict: bool = False,
    passphrase: str | None = None,
    **reading: "Unpack[Reading]",
) -> Findings:
    """All that `link` would do with the file, short of sending it, under `schema` or the one agreed in `home`.

    It raises whatever `link` would and, if `strict`, on any warning too. `report` is the path of a page with plots,
    which can be passed on. It shows values from the file only if `shareable` is false. `profile` is as in `invite`.
    """
    page = claim_report(report, file, schema, overwrite=overwrite)
    findings, refusal = look(
        file,
        schema,
        home,
        page,
        reading,
        profile=profile,
        strict=strict,
        shareable=shareable,
        face=PYTHON,
        passphrase=passphrase,
    )
    if refusal:
        raise refusal
    return findings


def claim_report(report: str | os.PathLike[str] | None, *inputs: object, overwrite: bool) -> Destination | None:
    """Where the report of a check goes, if there is to be one."""
    if report is None:
        return None
    return Destination.claim(report, CHECK_REPORT, overwrite=overwrite, sparing=files_among(*inputs))


def look(
    file: "Records",
    schema: "SchemaSource | None",
    home: str | os.PathLike[str] | None,
    report: Destination | None,
    reading: "Reading",
    *,
    profile: Profile | str | None,
    strict: bool,
    shareable: bool,
    face: Face,
    passphrase: str | None = None,
) -> tuple[Findings, InputError | None]:
    """`check` in the words of any face. A file that can be read but fails has its findings, and the error beside."""
    from data_owner import checks
    from data_owner.reading import as_input, load_schema, options_for, read_options
    from data_owner.reports.on_file import FileReport

    if (schema is None) == (home is None):
        raise InputError("A check needs one schema to go by.", code="schema-or-home")
    source = as_input(file)
    options = options_for(source, read_options(**reading))
    own = None if home is None else Home(Path(home), passphrase)
    terms = None
    if own:
        _refuse_another_profile(own, profile)
        found, terms = examine_for(own, source, options)
    else:
        assert schema is not None
        found = checks.examine(source, load_schema(schema, profile), options)

    found = replace(found, notes=list(map(face.note, found.notes)), warnings=list(map(face.note, found.warnings)))
    refusal = found.stop
    if refusal:
        refusal.advice = face.advice(refusal.code, refusal.facts)
    elif strict and found.warnings:
        codes = [warning.code for warning in found.warnings if isinstance(warning, Note)]
        cause = f"A strict check allows no warning, and {source} has {len(codes)}."
        refusal = InputError(cause, code="has-warnings", warnings=codes, parts=found.warnings)
    checked = FileReport.of(found, terms)
    if report:
        warnings = report.write(checked.as_html(is_shareable=shareable).encode())
        checked = replace(checked, found=replace(found, notes=[*found.notes, *warnings]))
    trials = checked.rehearsal.trials if checked.rehearsal else []
    findings = Findings(
        rows=found.rows,
        set_aside=found.rows_set_aside,
        people=found.people,
        notes=checked.found.notes,
        warnings=found.warnings,
        text=checked.as_text(),
        verdict=checked.verdict.headline,
        simulated_recall={trial.error_rate: trial.recall for trial in trials},
    )
    return findings, refusal


def _refuse_another_profile(home: Home, profile: Profile | str | None) -> None:
    if profile is not None and (schema := home.load().agreed.record_schema):
        agreed = schema.encoding.profile
        if as_profile(profile) is not agreed:
            raise InputError(f"This project has the profile {agreed}, which cannot change.", code="profile-of-project")


def examine_for(
    home: Home, source: "Input", options: "ReadOptions", on_progress: Callable[[float], None] | None = None
) -> tuple["Examination", Terms]:
    """A file as this project would take it, which for a top-up is with the earlier rows, and the project's terms."""
    import polars as pl

    from data_owner.checks import examine
    from data_owner.project.keep_out import KeepOut
    from data_owner.project.source import Source, refuse_too_many
    from data_owner.project.study_tables import read_tables
    from data_owner.project.top_ups import TopUp

    saved = home.load()
    agreement = saved.agreed
    schema, terms = agreement.record_schema, agreement.terms
    if not schema:
        raise InputError(
            "This project takes filters that were made elsewhere, so it has no schema to check a file against.",
            code="no-schema-to-check",
        )
    if saved.ref_key and saved.ledger.slot is not None:
        tables = read_tables(home, saved.ledger.slot)
        top_up = TopUp(
            Source(source, options), tables, agreement, bytes.fromhex(saved.ref_key), keep_out=KeepOut(saved)
        )
        key = bytes.fromhex(saved.master or "")
        batches: list[pl.DataFrame] = []
        group = partial(top_up.as_checked, batches=batches, master=key, export_key=saved.export_key or "")
        found = examine(source, schema, top_up.options, terms, group, key, on_progress, batches.append)
        if saved.ledger.is_old_copy:  # as the last command that asked the linkage unit has found
            found = replace(found, warnings=[outcomes.behind("home"), *found.warnings])
        return found, terms
    found = examine(source, schema, options, terms, on_progress=on_progress)
    refuse_too_many(source, found.people, terms)
    return found, terms


@PYTHON.advising()
def dedupe(
    file: "Records",
    *,
    schema: "SchemaSource",
    profile: Profile | str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    on_note: Callable[[str], None] = ignore,
    **reading: "Unpack[Reading]",
) -> Duplicates:
    """Find which rows of `file` are one person and, given `out`, write `id,person` there.

    People are numbered in the order of their first rows, so a label shows nothing of any cell.
    """
    # These load the table library, which `status` and `delete` can do without.
    import polars as pl

    from data_owner.checks.duplicates import read_rows
    from data_owner.output.tables import write_table_or_spare
    from data_owner.people.duplicates import find_duplicates
    from data_owner.reading import as_input, load_schema, options_for, read_options

    records, tell = as_input(file), PYTHON.notes(on_note)
    options = options_for(records, read_options(**reading))
    inputs = files_among(records, schema)
    destination = None if out is None else Destination.claim(out, DUPLICATES, overwrite=overwrite, sparing=inputs)
    agreed = load_schema(schema, profile)
    read = read_rows(records, agreed, options)
    before = read.ids["person"].n_unique()
    found = find_duplicates(read.values, read.holders, int(read.ids["person"].to_numpy().max()) + 1, agreed)

    groups = read.ids.with_columns(group=pl.Series(found.groups).gather(read.ids["person"])).with_row_index()
    rows = groups.select("id", person=pl.format("P{}", pl.col("index").min().over("group").rank("dense")))
    sizes = groups.unique("person")["group"].unique_counts()
    for note in *read.notes, *found.notes:
        tell(note)
    for note in write_table_or_spare(rows, destination) if destination else ():
        tell(note)
    return Duplicates(
        rows=rows,
        people=len(sizes),
        merged=int((sizes > 1).sum()),
        false_merge_share=found.wrong / (before - len(sizes)) if before > len(sizes) else None,
        undecided=found.undecided,
        relatives=found.relatives,
    )
