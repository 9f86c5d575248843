"""Errors and notes are data, and only a face turns them into flags or arguments."""

import ast
import pickle
import re

import pytest

import data_owner
from data_owner.messages.catalogue import ADVICE, COMMAND_LINE, PYTHON
from data_owner.messages.errors import Note
from data_owner.project.home import HomeBusyError
from data_owner.web.words import PAGE_ADVICE, problem_of
from tests import ROOT

BELOW_THE_FACES = {
    path: ast.parse(path.read_text(encoding="utf-8"))
    for package in ("data_owner", "protocol")
    for path in (ROOT / package).rglob("*.py")
    if "cli" not in path.relative_to(ROOT).parts and path.name != "catalogue.py"
}
CALLS = [
    (path, node)
    for path, tree in BELOW_THE_FACES.items()
    for node in ast.walk(tree)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
]
ERRORS = {"PivotlinkError", "InputError", "HomeBusyError", "UnreachableError", "MismatchError", "ProjectEndedError"}


def keywords(call):
    return {keyword.arg: keyword.value for keyword in call.keywords}


def test_no_module_below_the_faces_names_a_flag_or_a_command():
    named = [
        (path.name, node.value)
        for path, tree in BELOW_THE_FACES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w-])--[a-z]{2}|`data-owner ", str(node.value))
    ]
    assert named == []


def test_every_error_has_a_code():
    assert not [
        (path.name, call.lineno) for path, call in CALLS if call.func.id in ERRORS and "code" not in keywords(call)
    ]


def test_every_piece_of_advice_has_a_cause_that_gives_its_facts():
    given = [
        (facts["code"].value, facts)
        for _, call in CALLS
        if isinstance((facts := keywords(call)).get("code"), ast.Constant)
    ]
    assert {*ADVICE, *PAGE_ADVICE} <= {code for code, _ in given}
    for code, facts in given:
        assert None in facts or set(re.findall(r"\{(\w+)}", ADVICE.get(code, ""))) <= set(facts), code


def test_each_face_words_the_advice_and_a_header_stays_text():
    note = Note("It has no column.", code="no-field-column", field="surname", suggestion="Last {name} <link>")
    assert COMMAND_LINE.note(PYTHON.note(note)) == (
        'It has no column. Name one with --column "surname=Last {name} <link>". '
        "If the file lacks it, pass --without surname."
    )
    assert 'Name one with columns={"surname": "Last {name} <link>"}' in PYTHON.note(note)


def test_the_page_names_no_flag_and_makes_buttons_of_the_remedies():
    facts = {"field": "sex", "header": "DOB", "suggestion": "{x} [y]", "best": "dmy", "rival": "mdy", "first": "ymd"}
    facts |= {"columns": "given_name=Name\nsurname=Name", "fields": "a", "sheets": ["One", "Two"], "headers": "A"}
    shown = {code: problem_of(Note("Why.", code=code, **facts)) for code in {*ADVICE, *PAGE_ADVICE}}
    for problem in shown.values():
        assert not re.search(r"--|data-owner|[][<{]|\bpass\b|command|Ctrl", problem.text), problem.text

    def labels(code):
        return [remedy.label for remedy in shown[code].remedies]

    assert labels("sex-not-letters") == ["Read 1 as M and 2 as F", "Choose the column for sex", "Keep sex as it is"]
    assert labels("date-order-undecided") == ["Dates are day, month, year", "Dates are month, day, year"]
    assert labels("several-sheets") == ["Read the sheet “One”", "Read the sheet “Two”"]
    assert labels("no-name-columns") == ["Read given name and surname from “Name”"]
    assert labels("no-id-column-but-people") == ["Rows with the same “{x} [y]” are one person"]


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
