"""Errors and notes as the page shows them: the cause, and a button or a link for each remedy."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from data_owner.messages.catalogue import ADVICE, PART
from data_owner.messages.errors import Caution, Note
from protocol.errors import PivotlinkError, RefusedError

# Of a piece of advice, a sentence that names an option becomes buttons, and one that names a command is left out.
# These say what the page has in their place.
PAGE_ADVICE = {
    "no-id-chosen": "If your file has none, add a column that numbers its rows. [id_column].",
    "no-header": "Add a header row to the file.",
    "undecodable": "Save it as UTF-8, or name its encoding. [encoding].",
    "stray-quote": "If the file quotes no cells, its quotation marks are ordinary characters. Otherwise close the "
    "quotation in that row. [quotes=text].",
    "repeated-id": "Choose a column that has a different value in each row. If rows with one ID are one person, make "
    "it the person column too. [id_column]. [person_column].",
    "not-a-person-column": "Choose a column with one value for each person, such as a patient number, or none. "
    "[person_column].",
    "repeated-people": "If a column says which rows are one person, choose it. If none does, find the duplicates at "
    "the foot of this page. [person_column].",
    "few-tags": "If a person has several rows, choose the column that says so. Otherwise link on more fields, or with "
    "Bloom filters. [person_column].",
    "column-changed": "[id_column]. [person_column].",
    "person-column-added": "[person_column].",
    "frequent-values": "That is nearly always right. If those values are real, you can keep them. [accept={field}].",
    "home-damaged": "",
    "equal-records": "",
    "large-file": "A new project can choose the faster search.",
    "waiting": "",
    "left-out": "To let people back in, list their IDs when you send a top-up.",
    "no-submissions-left": "You can still withdraw people. To link more, start a new project.",
    "over-max-records": "Link fewer people, or start a new project.",
    "already-sealed": "To link this file, start a new project.",
    "check-again": "Check it again, or choose it where it is now.",
    "confirm-withdrawals": "If you mean that, send the top-up again and confirm it.",
    "out-of-step": "Use the newest copy of this project's folder. If that is lost, send a file of all your rows, and "
    "let it replace the earlier ones.",
    "unit-behind": "Send a file of all your rows, and let it replace the earlier ones.",
    "caught-up": "Withdraw the people of every list since then again.",
    "terms-differ": "Delete the project, and tell the other owner and the linkage unit's operator.",
    "invitation-lapsed": "Delete the project, and start a new one.",
    "upload-lost": "Delete the project, and start a new one.",
    "project-gone": "Delete it here too. To link again, start a new project or ask for a new invitation.",
    "project-done-and-gone": "Your result is still here.",
    "home-in-use": "Give the new project another name.",
    "home-unprotected": "You can give it one under Settings. Back the folder up too: top-ups and withdrawals need it.",
    "hand-out-key": "This page does that by itself while the project is open.",
    "no-invitation": "Ask the owner who started the project for it.",
    "plain-http": "Use an address that starts with https://, or allow plain HTTP under Network settings.",
    "untrusted-certificate": "If the linkage unit has a private certificate authority, give its certificate under "
    "Network settings when you start or join a project.",
    "unit-away": "If your network needs a proxy, name it under Network settings.",
    "unit-away-by-proxy": "You can choose another way under Network settings.",
    "bad-proxy": "Choose another way under Network settings.",
    "proxy-password": "Give them under Network settings, as in http://USER:PASSWORD@HOST:PORT.",
    "proxy-refused": "If the linkage unit is inside your network, choose no proxy under Network settings.",
    "no-passphrase": "",
    "file-in-use": "Close it, and try again.",
    "out-not-a-file": "Choose another place.",
    "out-folder-missing": "Choose another place.",
    "out-would-overwrite": "Choose another name.",
    "nothing-kept": "Tick at least one.",
    "column-identifies": "Leave it out, or confirm below that the recipient may have it.",
    "later-run": "Get the current keys, and export again.",
    "links-of-equal-records": "In a new project, choose a person column if a person has several rows.",
}
_IN_A_TERMINAL = {
    "run the same command again": "try again",
    "Run the same command again": "Try again",
    "URL": "address",
}
_OPTIONS_TOGETHER = re.compile(r"(?:\[\w+(?:=[^]]+)?] ?)+")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z<[])")
_UNSTATED = ("", "HEADER", "TO")

SETTINGS = {
    "hidden_rows": {"skip": "Leave the hidden rows out", "read": "Read the hidden rows too"},
    "quotes": {"text": "Read quotation marks as ordinary characters", "csv": "Read quotation marks as enclosing cells"},
    "date_order": {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"},
    "day_numbers": {"excel": "1900, as in Excel", "sas": "1960, as in SAS", "unix": "1970, as in R"},
}
_CONTROLS = {
    "id_column": "Choose the ID column",
    "person_column": "Choose the person column",
    "encoding": "Name the encoding",
    "sheet": "Name the sheet",
    "hidden_rows": "Choose what to do with hidden rows",
    "quotes": "Choose what quotation marks mean",
    "date_order": "Choose the order of dates",
    "day_numbers": "Choose how days are counted",
}


class Remedy(NamedTuple):
    """A button that makes `changes`, which are options and values as JSON, or else a link to a `control`."""

    label: str
    changes: str = ""
    control: str = ""

    @property
    def option(self) -> str:
        """The reading option that it is about."""
        return self.control.partition(":")[0] or str(json.loads(self.changes)[0][0])


class Problem(NamedTuple):
    """`tone` is bad if it stops the work, care if links will suffer, and plain for a remark."""

    tone: str
    text: str
    remedies: list[Remedy]


def field_title(name: str) -> str:
    """`birth_date` as `Birth date`."""
    words = name.replace("_", " ")
    return words[:1].upper() + words[1:]


def problems_of(error: PivotlinkError) -> list[Problem]:
    """One for each of its faults."""
    cause, parts = " ".join(map(str, error.args)), error.facts.get("parts")
    if not isinstance(parts, list):
        return [_problem("bad", cause, "" if isinstance(error, RefusedError) else error.code, error.facts)]
    told = [problem_of(part)._replace(tone="bad") for part in parts if part.code != "note"]
    is_only_a_heading = error.code in ("missing-columns", "contradicts-schema")
    return told if is_only_a_heading else [told[0]._replace(text=f"{cause} {told[0].text}"), *told[1:]]


def problem_of(note: str) -> Problem:
    if not isinstance(note, Note):
        return _problem("plain", note, "", {})
    return _problem("care" if isinstance(note, Caution) else "plain", note.cause, note.code, note.facts)


def _problem(tone: str, cause: str, code: str, facts: Mapping[str, Any]) -> Problem:
    sentences, remedies = [cause], list[Remedy]()
    for sentence in _SENTENCE_END.split(PAGE_ADVICE.get(code, ADVICE.get(code, ""))):
        if not any(part["option"] or part["command"] for part in PART.finditer(sentence)):
            sentences.append(sentence.format_map(facts))
        for together in _OPTIONS_TOGETHER.findall(sentence):
            changes = [
                (part["option"], value)
                for part in PART.finditer(together)
                for value in (part["value"] or "").format_map(facts).split("\n")
            ]
            remedies += _remedies(changes, facts)
    text = re.sub(r"\[(Errno|WinError) -?\d+] ", "", " ".join(filter(None, sentences)))
    text = re.sub(r"^\w+(?=: | is )", lambda name: field_title(name[0]), text)
    for there, here in _IN_A_TERMINAL.items():
        text = text.replace(there, here)
    return Problem(tone, text, remedies)


def _remedies(changes: list[tuple[str, str]], facts: Mapping[str, Any]) -> Iterator[Remedy]:
    option, value = changes[0]
    field = re.split("[=:]", value)[0]
    if option == "sheet" and isinstance(sheets := facts.get("sheets"), list):
        yield from (Remedy(f"Read the sheet “{sheet}”", json.dumps([("sheet", sheet)])) for sheet in sheets)
    elif value.rpartition("=")[2] not in _UNSTATED:
        if label := _label(changes):
            yield Remedy(label, json.dumps(changes))
    elif option in _CONTROLS:
        yield Remedy(_CONTROLS[option], control=option)
    elif option in ("column", "recode") and field not in ("", "FIELD"):
        verb = "Choose the column for" if option == "column" else "Translate the values of"
        yield Remedy(f"{verb} {field_title(field).lower()}", control=f"{option}:{field}")


def _label(changes: list[tuple[str, str]]) -> str:
    """What a button does. It is empty for an option that is not about reading a file."""
    option, value = changes[-1]
    title = field_title(re.split("[=:]", value)[0]).lower()
    match option:
        case "id_column":
            return f"Take the IDs from “{value}”"
        case "person_column":
            return f"Rows with the same “{value}” are one person"
        case "column":
            fields = " and ".join(field_title(one.partition("=")[0]).lower() for _, one in changes)
            return f"Read {fields} from “{value.partition('=')[2]}”"
        case "without":
            return f"Link without {title}"
        case "accept":
            return f"Keep {title} as it is"
        case "recode":
            return "Read " + " and ".join(one.partition(":")[2].replace("=", " as ") for _, one in changes)
        case "hidden_rows" | "quotes":
            return SETTINGS[option][value]
        case "date_order":
            return f"Dates are {SETTINGS[option][value]}"
        case "day_numbers":
            return f"Days count from {SETTINGS[option][value]}"
        case _:
            return ""
