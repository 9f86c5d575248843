"""Errors and notes as the page shows them: the cause, and the catalogue's remedies as words, buttons and links."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from data_owner.messages.catalogue import CATALOGUE
from data_owner.messages.errors import Caution, Note
from data_owner.messages.remedies import PLACEHOLDERS, ROW_NUMBERS, Facts, Together, remedies_for
from data_owner.web.choices import Change
from protocol.errors import PivotlinkError, RefusedError

Tone = Literal["bad", "care", "plain"]  # it stops the work, links will suffer, or it is only worth knowing

# The options that have a few fixed values, and what each value is called.
SETTINGS = {
    "hidden_rows": {"skip": "Leave the hidden rows out", "read": "Read the hidden rows too"},
    "quotes": {"text": "Read quotation marks as ordinary characters", "csv": "Read quotation marks as enclosing cells"},
    "date_order": {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"},
    "day_numbers": {"excel": "1900, as in Excel", "sas": "1960, as in SAS", "unix": "1970, as in R"},
}
# The links to the controls that the whole file has, and to those that each field has.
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
_FIELD_CONTROLS = {"column": "Choose the column for", "recode": "Translate the values of"}
# Errors whose own cause, such as "The file lacks a column", says nothing that their parts do not.
_ONLY_A_HEADING = ("missing-columns", "contradicts-schema")


class Button(NamedTuple):
    """It makes `changes` to a reading `option`, which are JSON for the form, or else it is a link to a `control`."""

    label: str
    option: str
    changes: str = ""
    control: str = ""


class Problem(NamedTuple):
    """One fault or note, ready to be shown."""

    tone: Tone
    text: str
    buttons: list[Button]


def problems_of(error: PivotlinkError) -> list[Problem]:
    """One for each of its faults."""
    cause, parts = " ".join(map(str, error.args)), error.facts.get("parts")
    if not isinstance(parts, list):
        code = "" if isinstance(error, RefusedError) else error.code  # the linkage unit's codes are not ours
        return [_problem("bad", cause, code, error.facts)]
    first, *others = (problem_of(part)._replace(tone="bad") for part in parts if part.code != "note")
    return [first if error.code in _ONLY_A_HEADING else first._replace(text=f"{cause} {first.text}"), *others]


def problem_of(note: str) -> Problem:
    """A note, whatever advice another face has given it."""
    if not isinstance(note, Note):
        return Problem("plain", note, [])
    return _problem("care" if isinstance(note, Caution) else "plain", note.cause, note.code, note.facts)


def field_title(name: str) -> str:
    """`birth_date` as `Birth date`."""
    words = name.replace("_", " ")
    return words[:1].upper() + words[1:]


def _problem(tone: Tone, cause: str, code: str, facts: Facts) -> Problem:
    if isinstance(field := facts.get("field"), str) and cause.startswith((f"{field}:", f"{field} ")):
        cause = field_title(field) + cause.removeprefix(field)
    remedies = remedies_for(CATALOGUE, code, facts)
    words = [remedy.page_words.format_map(facts) for remedy in remedies if remedy.page_words]
    buttons = [button for remedy in remedies for options in remedy.settings for button in _buttons(options, facts)]
    return Problem(tone, " ".join([cause, *words]), buttons)


def _buttons(options: Together, facts: Facts) -> Iterator[Button]:
    """A button where the values are known, and else a link. An option that is not about reading a file has neither."""
    option = options[0]
    if option.among and isinstance(values := facts.get(option.among), list):
        alternatives = [[(option.name, value)] for value in values]
    else:
        alternatives = [[(one.name, value) for one in options for value in one.values(facts) or [""]]]
    for settings in alternatives:
        changes = [Change.of(*setting) for setting in settings]
        field = changes[0].field
        if field in PLACEHOLDERS:
            continue
        if all(map(_is_settled, changes)) and (label := _label(changes)):
            yield Button(label, option.name, changes=json.dumps(settings))
        elif option.name in _CONTROLS:
            yield Button(_CONTROLS[option.name], option.name, control=option.name)
        elif option.name in _FIELD_CONTROLS and field:
            label = f"{_FIELD_CONTROLS[option.name]} {_in_a_sentence(field)}"
            yield Button(label, option.name, control=f"{option.name}:{field}")


def _is_settled(change: Change) -> bool:
    """Whether nothing is left for the owner to choose."""
    return bool(change.field or change.value) and change.value not in PLACEHOLDERS


def _label(changes: list[Change]) -> str:
    """What a button does. It is empty where the page has no button, as for an encoding, which is only an example."""
    option, field, _, value = changes[-1]
    match option:
        case "id_column" if value == ROW_NUMBERS:
            return "Number the rows"
        case "id_column":
            return f"Take the IDs from “{value}”"
        case "person_column":
            return f"Rows with the same “{value}” are one person"
        case "sheet":
            return f"Read the sheet “{value}”"
        case "column" if changes[0].value != value:
            return "Read " + " and ".join(f"{_in_a_sentence(one.field)} from “{one.value}”" for one in changes)
        case "column":
            return f"Read {' and '.join(_in_a_sentence(change.field) for change in changes)} from “{value}”"
        case "without":
            return f"Link without {_in_a_sentence(field)}"
        case "accept":
            return f"Keep {_in_a_sentence(field)} as it is"
        case "recode":
            return "Read " + " and ".join(f"{change.old} as {change.value}" for change in changes)
        case "hidden_rows" | "quotes":
            return SETTINGS[option][value]
        case "date_order":
            return f"Dates are {SETTINGS[option][value]}"
        case "day_numbers":
            return f"Days count from {SETTINGS[option][value]}"
        case _:
            return ""


def _in_a_sentence(field: str) -> str:
    return field_title(field).lower()
