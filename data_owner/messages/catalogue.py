"""What to do about each error and note, wherever the remedy is an option or a command.

The modules below give a cause, a code and facts. Only here do those become advice, in the words of one face: flags on
the command line, and arguments in Python.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from data_owner.messages.errors import Note
from protocol.errors import PivotlinkError, RefusedError

_OTHER_COLUMN = "If it is the wrong column, name the right one with [column={field}=HEADER]."
_ACCEPT = "If it is right as it is, pass [accept={field}]."
_TO_LETTERS = "pass [recode={field}:1=M\n{field}:2=F]."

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
    "without-required": "Name its column with [column={field}=HEADER], or agree on a schema that does not require it.",
    "nothing-to-link-on": "Leave out [without], and name those fields' columns with [column=FIELD=HEADER].",
    "no-field-column": "Name one with [column={field}={suggestion}]. If the file lacks it, pass [without={field}].",
    "unknown-field": "Write [column=FIELD=HEADER], where FIELD is one of: {fields}.",
    "column-read-twice": "Give each its own with [column=FIELD=HEADER].",
    "field-is-row-id": "Name its own column with [column={field}=HEADER].",
    "undecodable": "Save it as UTF-8 or, for a table, name its encoding, such as [encoding=windows-1251].",
    "assumed-windows-1252": "If it is in another legacy encoding, pass [encoding].",
    "no-such-sheet": "Pass [sheet] with one of: {sheets}.",
    "several-sheets": "Choose one with [sheet].",
    "hidden-rows": "To leave them out, pass [hidden_rows=skip]. To read them too, pass [hidden_rows=read].",
    "stray-quote": "If the file quotes no cells, pass [quotes=text]. If the marks enclose one cell, pass "
    "[quotes=csv]. Otherwise close the quotation in that row.",
    "date-order-undecided": "Pass [date_order={best}] or [date_order={rival}].",
    "date-order-assumed": "Pass [date_order={best}] or [date_order={rival}].",
    "date-order-differs": "If this export has another order, pass [date_order={rival}]. If those dates are typing "
    "errors, pass [date_order={first}].",
    "day-numbers-differ": "Pass [day_numbers=excel], [day_numbers=sas] or [day_numbers=unix], whichever this export "
    "counts from, or export the dates as YYYY-MM-DD.",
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
    # Drafts and checks
    "draft-no-id": "Add one that is headed id, or name yours with [id_column=HEADER].",
    "draft-sex-as-numbers": "To use letters instead, if 1 is male and 2 female, draft again with "
    "[recode={field}:1=M\n{field}:2=F].",
    "rows-of-people": "To link people and not rows, pass [person_column={header}].",
    "id-is-person": "Pass [person_column={header}].",
    "repeated-people": "If a column says which rows are one person, name it with [person_column=HEADER]. "
    "If none does, <dedupe> finds the duplicates and gives you such a column. If they are different people, add "
    "fields.",
    "few-tags": "If a person has several rows, name the column that says so with [person_column=HEADER]. Otherwise "
    "link on more fields, or with filters.",
    "field-empty": f"If the file lacks it, pass [without={{field}}]. {_OTHER_COLUMN}",
    "often-missing": f"{_OTHER_COLUMN} If the file lacks it, pass [without={{field}}]. {_ACCEPT}",
    "sex-as-numbers": f"If they have letters, and 1 is male and 2 female here, {_TO_LETTERS} {_ACCEPT}",
    "sex-not-letters": f"If 1 is male and 2 female in this file, {_TO_LETTERS} {_OTHER_COLUMN} {_ACCEPT}",
    "sex-not-numbers": "If the other owner has 1 for male and 2 for female, pass [recode={field}:M=1\n{field}:F=2]. "
    f"{_OTHER_COLUMN} {_ACCEPT}",
    "unexpected-values": f"Translate each value with [recode={{field}}:FROM=TO]. {_OTHER_COLUMN} {_ACCEPT}",
    "unexpected-shapes": f"{_OTHER_COLUMN} If the file lacks it, pass [without={{field}}]. {_ACCEPT}",
    "lost-zeros": f"Export the column as text, with its zeros. {_ACCEPT}",
    "unexpected-years": f"{_OTHER_COLUMN} If its cells count days, pass [day_numbers=sas] for 1960, "
    f"[day_numbers=unix] for 1970, or [day_numbers=excel]. {_ACCEPT}",
    "earlier-dates": f"If that column has the births, pass [column={{field}}={{header}}]. {_ACCEPT}",
    "recent-births": f"{_OTHER_COLUMN} If the people are children, pass [accept={{field}}].",
    "suspicious-values": "<check> shows them. If they are placeholders, list them under `missing` in the schema, as "
    f"the file spells them. {_ACCEPT}",
    "schema-or-home": "Give either [schema], or the [home] of a project.",
    "no-schema-to-check": "<link> checks the filters before it sends them.",
    # Results
    "out-not-a-file": "Name another file.",
    "out-folder-missing": "Make it, or name another file.",
    "out-not-writable": "Name a file in another folder.",
    "out-would-overwrite": "Name another file.",
    "out-exists": "Move it, or choose another name. To replace it, pass [overwrite].",
    "file-in-use": "Close it, and run the same command again.",
    "result-in-use": "Close it and run <link> again, or give another [out]. The file of records may be left out.",
    "list-in-use": "Close it, and <link> writes it with the result, now or when it is run again.",
    "no-report-asked": "Name the report's file with [report].",
    "report-needs-file": "Give <link> the file that you linked, or leave out [report_by].",
    "links-of-equal-records": "In a new project, give [person_column] if a person has several rows (<dedupe> can make "
    "such a column), and list any stand-ins for unknown people under `missing` in the schema.",
    "crowds-left-out": "Look for frequent values with <check>, and list them under `missing` in the schema of a new "
    "project.",
    "fields-disagree": "Each owner can see how its file is read with <check> and its [home].",
    # Exports
    "export-from-pairs": "To join two files of this project, match the `ref` of one owner's result with the "
    "`partner_ref` of the other's. For pseudonyms, start a study: <invite> with [result=keys].",
    "no-keys-yet": "Run <link> first.",
    "nothing-kept": "Name at least one with [keep=HEADER].",
    "not-kept": "Add [keep={header}], or leave it out of [disclose].",
    "column-identifies": "Leave it out or, if the recipient may have it, pass [disclose={headers}].",
    "ids-misplaced": "Export the file again from its source. If a column is not what its header says, pass "
    "[without=FIELD].",
    "rows-of-others": "Put their IDs right. If the rows are right and the linked ones were wrong, <link> them first. "
    "To export the other rows, pass [yes].",
    "rows-unchecked": "Make sure that no ID has been shifted or reused, or add the names and dates of birth to the "
    "file without keeping them.",
    "nothing-to-export": "If they are in another column, name it with [id_column=HEADER].",
    "later-run": "For the latest keys, run <link> without a file, and export again.",
    # Homes
    "home-not-made": "Give another [home].",
    "home-damaged": "To erase what is left of it, run <delete> with [local].",
    "no-project": "Give the [home] that you gave to <invite> or <join>, or run one of them first.",
    "home-in-use": "Carry on there with <link>, end that project with <delete>, or give another [home].",
    "no-passphrase": "Set PIVOTLINK_PASSPHRASE or run the command in a terminal. In Python, pass `passphrase`.",
    "home-unprotected": "To encrypt it, run <set_passphrase>. Back it up too: top-ups and withdrawals need it.",
    "sealed-elsewhere": "Use that copy as [home].",
    # Starting
    "schema-or-bits": "Give either [schema], or [external_bits] for filters that were made elsewhere.",
    "hand-out-key": "<status> and <link> do that for those who have joined.",
    "invitation-too-long": "Give the line that <invite> printed.",
    "no-invitation": "The inviter gets it from <invite>.",
    # The network
    "proxy-and-none": "Give either [proxy] or [no_proxy].",
    "bad-proxy": "Name another with [proxy=URL], or pass [no_proxy].",
    "proxy-password": "Give them with [proxy=http://USER:PASSWORD@HOST:PORT]. If it takes only your Windows sign-in, "
    "see docs/networks.md.",
    "proxy-refused": "If the linkage unit is inside your network, pass [no_proxy].",
    "unit-away": "If your network needs a proxy, name it with [proxy=URL].",
    "unit-away-by-proxy": "To go another way, pass [proxy=URL] or [no_proxy].",
    "not-deleted": "If the linkage unit is gone for good, <delete> with [local] erases your home without it.",
    "plain-http": "Use an https:// URL, or pass [allow_http] if you trust the whole network.",
    "untrusted-certificate": "If the linkage unit uses a private certificate authority, give <invite> or <join> its "
    "[ca_file].",
    # Linking
    "waiting": "You can stop with Ctrl-C, and run the same command later.",
    "person-for-filters": "Leave out [person_column].",
    "no-file": "Give <link> the file to link.",
    "over-max-records": "Link fewer, or start a new project with a higher [max_records].",
    "already-sealed": "For the result of what was sent, run <link> without a file. "
    "To link this file, start a new project.",
    "not-standing": "Leave out [replace] and [readmit]. A new project stands if <invite> is given [standing].",
    "left-out": "To let people back in, list their IDs for [readmit].",
    "withdraws-most": "To add these rows to the others, leave out [replace].",
    "column-changed": "Leave out that [id_column] or [person_column], or pass it the header {header}.",
    "person-column-added": "Leave out [person_column], or link a file of all your rows with [replace].",
    "filters-need-replace": "If this one does, pass [replace].",
    "no-submissions-left": "You can still <withdraw> people. To link more, start a new project.",
    "nobody-sent": "Leave their rows out of the file that you give to <link>.",
    "nobody-withdrawn": "Leave out [readmit].",
    "withdrawal-too-early": "Leave those people's rows out of the file that you give to <link>.",
    "withdrawal-too-late": "Remove those people's lines from your result, or end your part with <delete> and link "
    "again without them. A new project takes withdrawals if <invite> is given [standing].",
    "out-of-step": "Use the newest copy as [home]. If that is lost, give <link> all your rows, with [replace].",
    "unit-behind": "Give <link> a file of all your rows, with [replace].",
    "caught-up": "Give <withdraw> every list since then again, and list for [readmit] whoever should come back.",
    "terms-differ": "Delete the project with <delete>, and tell the other owner and the unit's operator.",
    "invitation-lapsed": "Run <delete>, and invite again.",
    "upload-lost": "Delete the project with <delete>, and start a new one.",
    "project-gone": "To start again, clear your home with <delete>, and use a new invitation.",
    "project-done-and-gone": "Your matches are still in your home: <link> writes them, <delete> erases them.",
}

PART = re.compile(r"\[(?P<option>\w+)(?:=(?P<value>[^]]+))?]|<(?P<command>\w+)>|\{(?P<fact>\w+)}")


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

        return PART.sub(spell, ADVICE.get(code, ""))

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


def check_command(file: str, reading: Mapping[str, Any]) -> str:
    """The command line that checks a file, with a flag for each of these reading options."""
    return " ".join(["data-owner check", _quoted(file), "--schema schema.toml", *_reading_flags(reading)])


def link_command(file: str, home: str, reading: Mapping[str, Any]) -> str:
    """The command line that links a file with these reading options."""
    return " ".join(
        ["data-owner link", _quoted(file), "--out result.csv", _flag("home", home), *_reading_flags(reading)]
    )


def _reading_flags(reading: Mapping[str, Any]) -> list[str]:
    columns, recode = reading.get("columns", {}), reading.get("recode", {})
    given = {name: value for name, value in reading.items() if name != "columns"}
    given["column"] = [f"{field}={header}" for field in columns for header in columns[field]]
    given["recode"] = [f"{field}:{old}={new}" for field in recode for old, new in recode[field].items()]
    return [
        _flag(name, value if isinstance(value, str) else "\n".join(value)) for name, value in given.items() if value
    ]


def _flag(name: str, value: str) -> str:
    if "\n" in value:  # one value a line, for a flag that is repeated
        return " ".join(_flag(name, line) for line in value.split("\n"))
    return f"--{name.replace('_', '-')} {_quoted(value)}".rstrip()


def _quoted(text: str) -> str:
    if re.fullmatch(r"[\w./-]*(=HEADER|:\w+=\w+|://[\w:@]+)?", text):
        return text
    # Double quotes are the only ones that every shell takes, Windows's included, but a few marks act within them.
    return shlex.quote(text) if re.search(r'["$`!]|\\$', text) else f'"{text}"'


def _argument(name: str, value: str) -> str:
    """The flag follows, because the manual describes each option under that name."""
    if name == "column":
        columns = dict(line.partition("=")[::2] for line in value.split("\n"))
        argument = f"columns={json.dumps(columns, ensure_ascii=False)}" if value else "`columns`"
    elif name in ("recode", "disclose") and value:
        argument = f"{name}={json.dumps(value.splitlines(), ensure_ascii=False)}"
    else:
        argument = f"{name}={json.dumps(value, ensure_ascii=False)}" if value else f"`{name}`"
    return f"{argument} ({_flag(name, value)})"


COMMAND_LINE = Face(_flag, lambda name: f"`data-owner {name.replace('_', '-')}`")
PYTHON = Face(_argument, "`data_owner.{}`".format)
