"""What to do about each error and note, wherever the remedy is an option or a command.

The modules below give a cause, a code and facts. Only here do those become advice, in the words of one face: flags on
the command line, and arguments in Python.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from data_owner.reporting import Note
from protocol.errors import PivotlinkError, RefusedError

# `{fact}` is filled in, `[option]` and `[option=VALUE]` name an option, and `<link>` names a command.
ADVICE: dict[str, str] = {
    # Files
    "no-header": "Add a header row, or name the file's own headers with [id_column=HEADER] and [column=FIELD=HEADER].",
    "no-id-column": "Name one with [id_column={suggestion}].",
    "no-id-column-but-people": "If rows with the same {suggestion} are one person, pass [id_column={suggestion}] "
    "[person_column={suggestion}].",
    "no-person-column": "Name one with [person_column={suggestion}].",
    "no-name-columns": "To split its full names, pass [column={columns}].",
    "no-such-column": "Name one with [column={field}=HEADER] or, if the file lacks it, pass [without={field}].",
    "unknown-field-in-option": "The fields are: {fields}.",
    "column-and-without": "Leave out either that [column] or [without={field}].",
    "nothing-to-link-on": "Leave out [without], and name those fields' columns with [column=FIELD=HEADER].",
    "no-field-column": "Name one with [column={field}={suggestion}]. If the file lacks it, pass [without={field}].",
    "unknown-field": "Write [column=FIELD=HEADER], where FIELD is one of: {fields}.",
    "column-read-twice": "Give each its own with [column=FIELD=HEADER].",
    "field-is-row-id": "Name its own column with [column={field}=HEADER].",
    "undecodable": "Save it as UTF-8 or, for a table, name its encoding, such as [encoding=windows-1251].",
    "assumed-windows-1252": "If it is in another legacy encoding, pass [encoding].",
    "no-such-sheet": "Pass [sheet] with one of: {sheets}.",
    "several-sheets": "Choose one with [sheet].",
    "date-order-undecided": "Pass [date_order={best}] or [date_order={rival}].",
    "date-order-assumed": "Pass [date_order={best}] or [date_order={rival}].",
    "six-digits-undecided": "If they are whole dates, pass [date_order=ymd], [date_order=dmy] or [date_order=mdy]. "
    "If they are months, export them as YYYY-MM.",
    "day-numbers-undecided": "Pass [day_numbers=excel], [day_numbers=sas] or [day_numbers=unix], whichever gives the "
    "right years, or export the dates as YYYY-MM-DD.",
    "day-numbers-assumed": "If the years are wrong, pass [day_numbers].",
    "late-timestamps": "Export the local dates without a time. If the days are right as written, pass "
    "[accept={field}].",
    "impossible-dates": "Export it as YYYY-MM-DD, or name another column with [column={field}=HEADER].",
    "impossible-in-order": "Pass another [date_order], or export it as YYYY-MM-DD.",
    "frequent-values": "To keep what is real, pass [accept={field}].",
    "other-script": "If the other file has the same script, pass [accept={field}]. If not, link on a column in Latin "
    "letters with [column={field}=HEADER].",
    "unreadable-field": "Or name another column with [column={field}=HEADER].",
    "repeated-id": "Give each row its own ID, or name another column with [id_column]. "
    "If rows with one ID are one person, name the ID column as [person_column] too.",
    "not-a-person-column": "Name a column with one value for each person, such as a patient number, or leave out "
    "[person_column].",
    "equal-records": "If they are placeholders for unknown people, they will be linked wrongly: <check> shows frequent "
    "values.",
    "large-file": "<invite> with [method=lsh] finds 99.5% of its pairs, or the [recall] that you give, sooner.",
    "draft-no-id": "Add one, or name it with [id_column].",
    "draft-other-id": "To check and link, pass [id_column={header}]",
    # Results
    "out-not-a-file": "Give another [out].",
    "out-folder-missing": "Make it, or give another [out].",
    "out-not-writable": "Give another [out].",
    "out-would-overwrite": "Give another [out].",
    "report-would-overwrite": "Give [report] another name, such as check.html.",
    # Homes
    "home-not-made": "Give another [home].",
    "no-project": "Give the [home] that you gave to <invite> or <join>, or run one of them first.",
    "home-in-use": "Carry on there with <link>, end that project with <delete>, or give another [home].",
    "sealed-elsewhere": "Use that copy as [home].",
    # Starting
    "schema-or-bits": "Give either [schema], or [external_bits] for filters that were made elsewhere.",
    "invitation-too-long": "Give the line that <invite> printed.",
    "no-invitation": "The other owner gets it from <invite>.",
    "plain-http": "Use an https:// URL, or pass [allow_http] if you trust the whole network.",
    "untrusted-certificate": "If the linkage unit uses a private certificate authority, give <invite> or <join> its "
    "[ca_file].",
    # Linking
    "person-for-filters": "Leave out [person_column].",
    "no-file": "Give <link> the file to link.",
    "over-max-records": "Link fewer, or start a new project with a higher [max_records].",
    "already-sealed": "For the result of what was sent, run <link> without a file. "
    "To link this file, start a new project.",
    "terms-differ": "Delete the project with <delete>, and tell the other owner and the unit's operator.",
    "invitation-lapsed": "Run <delete>, and invite again.",
    "upload-lost": "Delete the project with <delete>, and start a new one.",
    "project-gone": "To start again, clear your home with <delete>, and use a new invitation.",
    "project-done-and-gone": "Your matches are still in your home: <link> writes them, <delete> erases them.",
}

_PART = re.compile(r"\[(?P<option>\w+)(?:=(?P<value>[^]]+))?]|<(?P<command>\w+)>|\{(?P<fact>\w+)}")


@dataclass(frozen=True)
class Face:
    """A way of using Pivotlink, and how it spells an option (with a value, or an empty one) and a command."""

    option: Callable[[str, str], str]
    command: Callable[[str], str]

    def advice(self, code: str, facts: Mapping[str, Any]) -> str:
        """Empty where the cause says all that is needed."""
        if parts := facts.get("parts"):  # several faults at once, each with a remedy of its own
            return " ".join(map(self.note, parts))

        def spell(part: re.Match[str]) -> str:
            if part["option"]:
                return self.option(part["option"], (part["value"] or "").format_map(facts))
            return self.command(part["command"]) if part["command"] else str(facts[part["fact"]])

        return _PART.sub(spell, ADVICE.get(code, ""))

    def note(self, note: str) -> str:
        """The note with this face's advice, in place of any other's."""
        if not isinstance(note, Note):
            return note
        return type(note)(note.cause, self.advice(note.code, note.facts), code=note.code, **note.facts)

    def notes(self, on_note: Callable[[str], None]) -> Callable[[str], None]:
        """A callback that passes each note on with its advice."""
        return lambda note: on_note(self.note(note))

    @contextmanager
    def advising(self) -> Iterator[None]:
        """Give this face's advice to any error that leaves the block. It also serves as a decorator."""
        try:
            yield
        except PivotlinkError as error:
            if not isinstance(error, RefusedError):  # that has the server's code, and the server's own advice
                error.advice = self.advice(error.code, error.facts)
            raise


def _flag(name: str, value: str) -> str:
    if "\n" in value:  # one value a line, for a flag that is repeated
        return " ".join(_flag(name, line) for line in value.split("\n"))
    # Double quotes are the only ones that every shell takes, Windows's included.
    shown = value if re.fullmatch(r"[\w.-]*(=HEADER)?", value) else f'"{value}"'
    return f"--{name.replace('_', '-')} {shown}".rstrip()


def _argument(name: str, value: str) -> str:
    """The flag follows, because the manual describes each option under that name."""
    if name == "column":
        columns = dict(line.partition("=")[::2] for line in value.split("\n"))
        argument = f"columns={json.dumps(columns, ensure_ascii=False)}" if value else "`columns`"
    else:
        argument = f"{name}={json.dumps(value, ensure_ascii=False)}" if value else f"`{name}`"
    return f"{argument} ({_flag(name, value)})"


COMMAND_LINE = Face(_flag, "`data-owner {}`".format)
PYTHON = Face(_argument, "`data_owner.{}`".format)
