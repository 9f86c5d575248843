"""What an owner can say about a file where the file does not show it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, TypedDict, TypeVar, Unpack

from pydantic import AliasChoices, Field

from data_owner.messages.remedies import ROW_NUMBERS
from protocol.errors import InputError

_STORED_AS = Field(validation_alias=AliasChoices("conventions", "precedent"))  # the second in version 1 of the tables
_Choice = TypeVar("_Choice", bound=StrEnum)


class DateOrder(StrEnum):
    """The order of day, month and year in a date such as 03/04/50."""

    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class DayNumbers(StrEnum):
    """Which day a column of day numbers counts from. SAS and Stata count from 1960, and R and Unix from 1970."""

    EXCEL = "excel"
    SAS = "sas"
    UNIX = "unix"


class HiddenRows(StrEnum):
    """What to do with the rows of a sheet that a filter or a user has hidden."""

    SKIP = "skip"
    READ = "read"


class Quotes(StrEnum):
    """Whether a text file's quotation marks are characters like any other, or enclose cells as in CSV."""

    TEXT = "text"
    CSV = "csv"


@dataclass(frozen=True, kw_only=True, repr=False)
class Conventions:
    """What one cell cannot show, and its whole column does. Whatever the column did not show is empty.

    A study keeps those of its first file, for a top-up that is too small to show them again. They are stored under
    these names. `frequent` holds cell values, so this is as private as the file.
    """

    date_order: DateOrder | None = None  # None where every date shows its own
    day_numbers: DayNumbers | None = None
    lost_zeros: bool = False  # six-digit dates have been through a column of numbers, so that 010350 is 10350
    month_layout: str | None = None  # YYYYMM or MMYYYY, where six digits are a month
    day_before: bool = False  # a time after noon is the local midnight that starts the next day
    decimal_mark: Literal[".", ","] | None = None
    nulls: frozenset[str] = frozenset()  # the words, such as NULL, that are no name in this file
    numbered: bool = False  # most names end in digits, which then do not make one a placeholder
    frequent: frozenset[str] = frozenset()  # cleaned values that too many people share; of a name field, whole names

    def completed_by(self, later: Self) -> Self:
        """With what a later file has shown where this one showed nothing, and with its missing values too."""
        settled: dict[str, Any] = {name: value or vars(later)[name] for name, value in vars(self).items()}
        # One odd export must not change how the usual ones' numbers, times and names are read.
        settled |= {"lost_zeros": self.lost_zeros, "day_before": self.day_before, "numbered": self.numbered}
        settled |= {"nulls": self.nulls | later.nulls, "frequent": self.frequent | later.frequent}
        return type(self)(**settled)


class Reading(TypedDict, total=False):
    """The reading options in the loose forms that users give them in. docs/python.md describes each."""

    id_column: str
    person_column: str | None
    columns: Mapping[str, str | Sequence[str]] | None
    recode: Mapping[str, Mapping[object, object]] | Sequence[str] | None
    without: str | Sequence[str] | None
    accept: str | Sequence[str] | None
    encoding: str | None
    sheet: str | None
    hidden_rows: str | None
    quotes: str | None
    date_order: str | None
    day_numbers: str | None


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is taken from the file itself.

    `columns` maps a field of the schema to the headers of the columns that are joined into it. `recode` maps a
    field to its values and what to read in their place. `without` lists the fields that the file lacks, and `accept`
    those that are taken as they are though they look wrong. `conventions` has those of each field in a study's
    earlier files, and is empty except in a top-up.
    """

    id_column: str = "id"
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    encoding: str | None = None
    sheet: str | None = None
    hidden_rows: HiddenRows | None = None
    quotes: Quotes | None = None
    date_order: DateOrder | None = None
    day_numbers: DayNumbers | None = None
    person_column: str | None = None
    recode: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    without: Sequence[str] = ()
    accept: Sequence[str] = ()
    conventions: Annotated[Mapping[str, Conventions], _STORED_AS] = field(default_factory=dict)

    @property
    def numbers_rows(self) -> bool:
        """Whether each row's ID is its number, which means something only in this very file."""
        return self.id_column == ROW_NUMBERS


def read_options(**reading: Unpack[Reading]) -> ReadOptions:
    """The options from the loose forms that users give them in."""
    if unknown := reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    return ReadOptions(
        id_column=reading.get("id_column", "id"),
        columns={name: _as_list(headers) for name, headers in (reading.get("columns") or {}).items()},
        encoding=reading.get("encoding"),
        sheet=reading.get("sheet"),
        hidden_rows=_one_of(HiddenRows, reading.get("hidden_rows"), "The choice for hidden rows"),
        quotes=_one_of(Quotes, reading.get("quotes"), "The meaning of quotation marks"),
        date_order=_one_of(DateOrder, reading.get("date_order"), "The date order"),
        day_numbers=_one_of(DayNumbers, reading.get("day_numbers"), "The kind of day numbers"),
        person_column=reading.get("person_column"),
        recode=_recodings(reading.get("recode") or {}),
        without=_as_list(reading.get("without") or ()),
        accept=_as_list(reading.get("accept") or ()),
    )


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _one_of(choices: type[_Choice], given: str | None, what: str) -> _Choice | None:
    if given is not None and given not in list(choices):
        raise InputError(f"{what} must be one of: {', '.join(choices)}.", code="bad-choice")
    return None if given is None else choices(given)


def _recodings(given: Mapping[str, Mapping[object, object]] | Sequence[str]) -> dict[str, dict[str, str]]:
    if isinstance(given, Mapping):
        if not all(isinstance(values, Mapping) for values in given.values()):
            raise InputError('Give each field\'s recodings as a dict, such as {"sex": {1: "M"}}.', code="bad-recoding")
        return {
            name: {str(old): "" if new is None else str(new) for old, new in values.items()}
            for name, values in given.items()
        }
    recodings: dict[str, dict[str, str]] = {}
    for text in _as_list(given):
        if not (parts := re.fullmatch(r"([^:]+):([^=]+)=(.*)", text)):
            raise InputError("A recoding is written FIELD:FROM=TO, such as sex:1=M.", code="bad-recoding")
        name, old, new = map(str.strip, parts.groups())
        if recodings.setdefault(name, {}).setdefault(old, new) != new:
            raise InputError(f"One value of {name} is recoded in two ways.", code="recoded-twice", field=name)
    return recodings
