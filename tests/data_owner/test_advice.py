"""Errors and notes are data, and only a face turns them into flags or arguments."""

import ast
import inspect
import pickle
import re
from collections import defaultdict
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest
import typer

import data_owner
from data_owner.cli import answers, app
from data_owner.messages.catalogue import CATALOGUE, COMMAND_LINE, PYTHON
from data_owner.messages.encodings import ENCODINGS, profile_words
from data_owner.messages.errors import Note
from data_owner.messages.remedies import Command
from data_owner.project.home import HomeBusyError
from data_owner.web.choices import Choices, Form
from data_owner.web.problems import problem_of
from protocol.errors import Cause
from protocol.schema import Profile
from protocol.terms import EncodingName
from tests import ROOT

SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for package in ("data_owner", "protocol")
    for path in (ROOT / package).rglob("*.py")
}
NODES = [(path, node) for path, tree in SOURCES.items() for node in ast.walk(tree)]
CALLS = [(path, node) for path, node in NODES if isinstance(node, ast.Call)]
REMEDIES = [(code, remedy) for code, remedies in CATALOGUE.items() for remedy in remedies]
FACTS = {"field": "sex", "header": "DOB", "suggestion": "{x} [y]", "best": "dmy", "rival": "mdy", "first": "ymd"}
FACTS |= {"columns": "given_name=Name\nsurname=Name", "fields": "a", "sheets": ["One", "Two"], "headers": "A"}


def keywords(call):
    return {keyword.arg: keyword.value for keyword in call.keywords}


def strings(node):
    return [part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def codes(node):
    """Those that an expression can be. One that only passes another message's code on has none."""
    if isinstance(node, ast.IfExp):
        return codes(node.body) + codes(node.orelse)
    if isinstance(node, ast.Constant):
        return [node.value]
    assert ast.unparse(node).endswith("code"), f"write {ast.unparse(node)} as a literal code"
    return []


def facts_given(path, call):
    """The call's keywords. A `**name` gives the keys of the dictionaries that its file assigns to that name."""
    spread = {ast.unparse(keyword.value) for keyword in call.keywords if keyword.arg is None}
    given = set(keywords(call))
    for node in ast.walk(SOURCES[path]) if spread else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Dict):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if ast.unparse(target) in spread:
                given.update(key.value for key in node.value.keys if key)
    return given


@pytest.fixture(scope="module")
def raised():
    """For each code, every place that gives it, with the names of the facts that go with it there."""
    places = defaultdict(dict)
    for path, call in CALLS:
        for code in codes(keywords(call)["code"]) if "code" in keywords(call) else ():
            places[code][f"{path}:{call.lineno}"] = facts_given(path, call)
    return places


def gaps(template):
    return [name for _, name, _, _ in Formatter().parse(template) if name is not None]


def options_of(remedy):
    return [option for together in remedy.settings for option in together]


def facts_needed(remedy):
    templates = [remedy.words, remedy.page_words, *(option.value for option in options_of(remedy))]
    named = [*(name for template in templates for name in gaps(template)), *(one.among for one in options_of(remedy))]
    return set(filter(None, named))


def test_no_module_below_the_faces_names_a_flag_or_a_command():
    named = [
        (path.name, node.value)
        for path, node in NODES
        if "cli" not in path.parts and path.name not in ("faces.py", "remedies.py")
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w-])--[a-z]{2}|`data-owner ", str(node.value))
    ]
    assert named == []


def test_every_error_has_a_code():
    errors = {"PivotlinkError"}
    classes = [node for _, node in NODES if isinstance(node, ast.ClassDef) and node.name != "RefusedError"]
    while found := {node.name for node in classes if errors & set(map(ast.unparse, node.bases))} - errors:
        errors |= found
    assert {"InputError", "HomeBusyError", "StoppedError", "ProjectEndedError"} <= errors
    calls = [(path, call) for path, call in CALLS if isinstance(call.func, ast.Name) and call.func.id in errors]
    assert not [(path.name, call.lineno) for path, call in calls if "code" not in keywords(call)]


def test_every_code_in_the_catalogue_is_raised_and_is_there_once(raised):
    assert not set(CATALOGUE) - set(raised)
    tree = SOURCES[Path("data_owner/messages/catalogue.py")]
    assert [len(node.keys) for node in ast.walk(tree) if isinstance(node, ast.Dict)] == [len(CATALOGUE)]


def test_every_cause_gives_the_facts_that_its_remedies_need(raised):
    lacking = [
        (code, place, facts_needed(remedy) - given)
        for code, remedy in REMEDIES
        for place, given in raised.get(code, {}).items()
        if remedy.holds(dict.fromkeys(given, True)) and not facts_needed(remedy) <= given
    ]
    assert lacking == []


def test_every_code_that_is_asked_for_is_raised(raised):
    asked = {
        code
        for _, node in NODES
        if isinstance(node, ast.Compare) and re.search(r"(^|\.)code$", ast.unparse(node.left))
        for code in strings(node)
    }
    assert "waiting" in asked
    asked |= answers._PASSING | answers._MISUSES | answers._FINDINGS
    assert not asked - {*raised, *Cause, "note"}


def test_every_remedy_has_a_gap_for_each_action_and_names_real_options_and_commands():
    group = typer.main.get_command(app)
    commands = {name.replace("-", "_"): group.get_command(None, name) for name in group.list_commands(None)}
    for code, remedy in REMEDIES:
        assert (gaps(remedy.words).count(""), gaps(remedy.page_words).count("")) == (len(remedy.actions), 0), code
        for action in remedy.actions:
            if isinstance(action, Command):
                assert action.name in commands.keys() & set(data_owner.__all__), code
    flags = {flag for command in commands.values() for parameter in command.params for flag in parameter.opts}
    functions = [getattr(data_owner, name) for name in commands.keys() & set(data_owner.__all__)]
    arguments = {name for function in functions for name in inspect.signature(function).parameters}
    names = {option.name for _, remedy in REMEDIES for option in options_of(remedy)}
    assert not {f"--{name.replace('_', '-')}" for name in names} - flags
    assert names - arguments == {"column"}  # which Python calls `columns`


def test_a_remedy_can_depend_on_a_fact():
    assert COMMAND_LINE.advice("ids-misplaced", {"field": "sex"}).endswith("says, pass --without sex.")
    assert COMMAND_LINE.advice("ids-misplaced", {"field": None}).endswith("says, pass --without FIELD.")
    assert COMMAND_LINE.advice("ids-misplaced", {}).count("--without") == 1


def test_every_encoding_and_profile_has_its_words():
    assert set(ENCODINGS) == set(get_args(EncodingName))
    assert {profile_words(profile) for profile in Profile} == {ENCODINGS["match-keys"], ENCODINGS["filters"]}
    for words in ENCODINGS.values():
        assert not [name for name in inspect.get_annotations(words.__base__) if not hasattr(words, name)]


def test_each_face_words_the_advice_and_a_header_stays_text():
    note = Note("It has no column.", code="no-field-column", field="surname", suggestion="Last {name} <link>")
    assert COMMAND_LINE.note(PYTHON.note(note)) == (
        'It has no column. Name one with --column "surname=Last {name} <link>". '
        "If the file lacks it, pass --without surname."
    )
    assert 'Name one with columns={"surname": "Last {name} <link>"}' in PYTHON.note(note)


def test_the_page_names_no_flag_and_makes_buttons_of_the_remedies():
    shown = {code: problem_of(Note("Why.", code=code, **FACTS)) for code in CATALOGUE}
    for problem in shown.values():
        assert not re.search(r"--|data-owner|[][<{]|\bpass\b|command|Ctrl", problem.text), problem.text

    def labels(code):
        return [button.label for button in shown[code].buttons]

    assert labels("sex-not-letters") == ["Read 1 as M and 2 as F", "Choose the column for sex", "Keep sex as it is"]
    assert labels("date-order-undecided") == ["Dates are day, month, year", "Dates are month, day, year"]
    assert labels("several-sheets") == ["Read the sheet “One”", "Read the sheet “Two”"]
    assert labels("no-name-columns") == ["Read given name and surname from “Name”"]
    assert labels("no-id-column-but-people") == ["Rows with the same “{x} [y]” are one person"]


def test_every_button_changes_how_the_file_is_read():
    choices = Choices(file=Path("people.csv"))
    for code in CATALOGUE:
        for button in problem_of(Note("Why.", code=code, **FACTS)).buttons:
            if button.changes:
                changed = choices.after_remedies(Form(remedy=button.changes), ["Name", "DOB", "{x} [y]"])
                assert changed.options != choices.options, button


def test_the_page_gives_a_field_its_title_only_where_the_cause_starts_with_that_fact():
    assert problem_of(Note("birth_date: it is odd.", field="birth_date")).text == "Birth date: it is odd."
    assert problem_of(Note("my_file is empty.", path="my_file")).text == "my_file is empty."
    assert problem_of(Note("sexes differ.", field="sex")).text == "sexes differ."


def test_an_error_from_python_has_its_code_facts_and_advice(tmp_path):
    with pytest.raises(data_owner.InputError, match=r"no project in .*`data_owner\.invite`") as caught:
        data_owner.status(home=tmp_path)
    assert (caught.value.code, caught.value.facts) == ("no-project", {"home": tmp_path})


@pytest.mark.parametrize(
    "error",
    [
        data_owner.RefusedError("conflict", "It was sent before."),
        data_owner.InputError(
            "It lacks a column.", code="missing-columns", parts=[Note("No ID.", code="no-id-column", suggestion="MRN")]
        ),
        *(kind("Why.", code="no-project", home="a") for kind in (HomeBusyError, data_owner.MismatchError)),
        *(kind("Why.") for kind in (data_owner.UnreachableError, data_owner.ProjectEndedError)),
    ],
)
def test_errors_survive_pickling(error):
    with pytest.raises(type(error)), COMMAND_LINE.advising():
        raise error
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.args, vars(copy)) == (type(error), str(error), error.args, vars(error))
    assert COMMAND_LINE.advice(copy.code, copy.facts) == error.advice
