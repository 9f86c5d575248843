"""How the owner has chosen to read a file: from a form, from a remedy, and as the API takes it."""

from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self, cast

from pydantic import BaseModel, ConfigDict, TypeAdapter
from starlette.datastructures import ImmutableMultiDict

from data_owner.checks.draft import exact_headers
from data_owner.columns.mapping import PERSON_COLUMN
from data_owner.messages.remedies import ROW_NUMBERS
from data_owner.reading import Reading, ReadOptions, options_for, read_options

Form = ImmutableMultiDict[str, str]

LACKING = " "  # in place of a field's header. No header is blank
_OPENING = ("encoding", "sheet", "hidden_rows", "quotes")  # which decide what the rows and cells are
SETTINGS = (*_OPENING, "date_order", "day_numbers")
_CHANGES = TypeAdapter(list[tuple[str, str]])


class Change(NamedTuple):
    """One reading option with its value taken apart. Only `recode` has an `old` value."""

    option: str
    field: str = ""
    old: str = ""
    value: str = ""

    @classmethod
    def of(cls, option: str, text: str) -> Self:
        """From a value as the option's flag takes it: `surname=Name` for `column`, or `sex:1=M` for `recode`."""
        match option:
            case "column":
                field, _, header = text.partition("=")
                return cls(option, field, value=header)
            case "recode":
                field, _, translation = text.partition(":")
                old, _, new = translation.partition("=")
                return cls(option, field, old, new)
            case "without" | "accept":
                return cls(option, text)
            case _:
                return cls(option, value=text)


class Choices(BaseModel):
    """The reading options, with exact headers. A field in neither `columns` nor `without` is still to be chosen."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    file: Path
    id_column: str = ""
    person_column: str | None = None
    columns: dict[str, list[str]] = {}
    without: list[str] = []
    accept: list[str] = []
    recode: dict[str, dict[str, str]] = {}
    encoding: str | None = None
    sheet: str | None = None
    hidden_rows: str | None = None
    quotes: str | None = None
    date_order: str | None = None
    day_numbers: str | None = None

    @classmethod
    def of(cls, file: Path, options: ReadOptions) -> Self:
        return cls.model_validate({"file": file} | vars(options))

    @property
    def reading(self) -> Reading:
        """As keyword arguments of the API."""
        return cast(Reading, self.model_dump(exclude={"file"}) | {"id_column": self.id_column or "id"})

    @property
    def options(self) -> ReadOptions:
        return options_for(self.file, read_options(**self.reading))

    @property
    def opening(self) -> Self:
        """Only how the file is opened, and nothing about its columns."""
        return self.model_validate(self.model_dump(include={"file", *_OPENING}))

    def within(self, fields: Collection[str]) -> Self:
        """Without what is said of fields that a schema does not have."""
        return self.model_copy(
            update={
                "without": [field for field in self.without if field in fields],
                "accept": [field for field in self.accept if field in fields or field == PERSON_COLUMN],
                "recode": {field: values for field, values in self.recode.items() if field in fields},
            }
        )

    def fits(self, headers: list[str]) -> bool:
        """Whether a table with these headers has every column that is chosen."""
        named = (self.id_column, self.person_column, *chain(*self.columns.values()))
        return all(exact_headers([header], headers) for header in named if header and header != ROW_NUMBERS)

    def with_settings(self, form: Form) -> Self:
        """With what the form says under "If it was read wrongly"."""
        return self.model_copy(update={name: form.get(name) or None for name in SETTINGS})

    def after_form(self, form: Form, fields: list[str]) -> Self:
        """With what the form has. What was said of a field's values does not go for another column."""
        if "id_column" not in form:  # no column was offered, as when the file could not be opened
            return self.with_settings(form)
        chosen = {field: list(filter(None, form.getlist(f"column:{field}"))) for field in fields}
        columns = {field: headers for field, headers in chosen.items() if headers and LACKING not in headers}
        same = [field for field in columns if columns[field] == self.columns.get(field)]
        is_person_kept = PERSON_COLUMN in self.accept and form.get("person_column") == self.person_column
        recode = {
            field: {
                old: new.strip()
                for old, new in zip(form.getlist(f"from:{field}"), form.getlist(f"to:{field}"), strict=False)
                if new.strip()
            }
            for field in same
        }
        return self.with_settings(form).model_copy(
            update={
                "id_column": form["id_column"],
                "person_column": form.get("person_column") or None,
                "columns": columns,
                "without": [field for field in fields if LACKING in chosen[field]],
                "accept": [field for field in same if field in form.getlist("accept")]
                + [PERSON_COLUMN] * is_person_kept,
                "recode": {field: values for field, values in recode.items() if values},
            }
        )

    def after_remedies(self, form: Form, headers: list[str]) -> Self:
        """With the changes of the remedy's button that was pressed, if one was."""
        changed = self
        for option, value in _CHANGES.validate_json(form.get("remedy", "[]")):
            changed = changed.after(Change.of(option, value), headers)
        return changed

    def after(self, change: Change, headers: list[str]) -> Self:
        """With one change, for a file that has these headers."""
        changed, (option, field, old, value) = self.model_dump(), change
        if option in ("id_column", "person_column"):
            changed[option] = [*exact_headers([value], headers), value][0]
        elif option in SETTINGS:
            changed[option] = value
        elif option == "accept":
            changed["accept"].append(field)
        elif option == "recode":
            changed["recode"].setdefault(field, {})[old] = value
        elif option in ("column", "without"):
            for name in ("columns", "recode"):
                changed[name].pop(field, None)
            for name in ("without", "accept"):
                changed[name] = [other for other in changed[name] if other != field]
            if option == "without":
                changed["without"].append(field)
            elif found := exact_headers([value], headers):
                changed["columns"][field] = found
        return self.model_validate(changed)
