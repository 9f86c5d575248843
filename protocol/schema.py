"""The schema: which fields the owners link on, and how they are encoded. The linkage unit never sees it."""

import operator
import re
import tomllib
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    field_serializer,
    model_validator,
)

from protocol.errors import InputError, describe_faults
from protocol.text import header_key

MAX_FIELDS = 50  # with more, a field's share of the filter would be a handful of bits
MAX_PAPER_FIELDS = 10  # at 20 bits a token, more would fill the filter
MAX_DEPTH = 20  # of tables and lists within each other; a schema needs four
MAX_DIGITS = 100

_MAX_FAULTS_CHARACTERS = 2_000  # of a message
# The parser's memory grows with the square of the parts of a key such as a.b.c, so they are counted before it runs.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")
_NEW = object()
_TOML_WORDS = {
    "extra_forbidden": "there is no such setting; check its spelling and the table that it is in",
    "FieldSpec": 'write a kind in quotes, such as "name"',
    "Encoding": "should be a table, [encoding]",
    "Expectations": "should be a table, as in { max_missing = 0.5 }",
    "dict_type": "should be a table, [fields]",
}


class Kind(StrEnum):
    """What a field holds, which decides how it is cleaned and which errors it tolerates."""

    NAME = "name"
    DATE = "date"
    TEXT = "text"
    CODE = "code"
    CATEGORY = "category"
    NUMBER = "number"


class Profile(StrEnum):
    """The family of encodings: match keys, our filters, or those of Sehili and Rahm's paper."""

    MATCH_KEYS = "match-keys"
    FILTERS = "filters"
    PAPER = "paper"


DEFAULT_PROFILE = Profile.MATCH_KEYS
BITS = {Profile.FILTERS: 1024, Profile.PAPER: 1000}  # before any folding


def _usable_name(name: str, info: ValidationInfo) -> str:
    if not re.fullmatch(r"[\w .-]{1,100}", name) or not any(map(str.isalnum, name)):
        raise ValueError("name a field with up to 100 letters, digits, spaces, dots, hyphens and underscores")
    # Only a schema that a user offers is refused. One that is part of a running project must open as it is.
    if info.context is _NEW and header_key(name) == "id":
        raise ValueError(
            "`id` is each owner's own row ID, however it is spelt. To link on a number that both hold, "
            "give the field another name, such as national_id, and name its column when you link"
        )
    return name


def _as_markers(markers: Any) -> list[str]:
    """TOML reads -99 and 1900-01-01 as a number and a date, but cells are text."""
    return [str(marker) for marker in (markers if isinstance(markers, list | tuple) else [markers])]


def _is_a_shape(shape: str) -> str:
    if not re.fullmatch("0?[NA]+", shape):
        raise ValueError('write N for a digit, A for a letter and 0 for a leading zero, as in "AANNAA"')
    return shape


_Markers = Annotated[tuple[str, ...], BeforeValidator(_as_markers)]
_Shapes = Annotated[tuple[Annotated[str, AfterValidator(_is_a_shape)], ...], BeforeValidator(_as_markers)]
_Year = Annotated[int, Field(ge=1000, le=9999, strict=True)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Expectations(_Table):
    """What a field's column looks like in the large. They change no filter; a file that contradicts them is stopped."""

    values: _Markers = ()  # a category's common ones
    years: tuple[_Year, _Year] | None = None  # the first and last of most dates
    shapes: _Shapes = ()  # a code's common ones
    max_missing: float | None = Field(None, ge=0, le=1, strict=True)  # a share of the rows

    @model_validator(mode="after")
    def _years_are_ordered(self) -> Self:
        if self.years and self.years[0] > self.years[1]:
            raise ValueError("give the earlier of the two years first")
        return self


_EXPECTED_OF = {"values": Kind.CATEGORY, "years": Kind.DATE, "shapes": Kind.CODE}


class FieldSpec(_Table):
    """One entry under `[fields]`. `column` is a header to read where a file has none of the field's own name."""

    kind: Kind
    weight: float = Field(1, ge=0.01, le=100, strict=True)
    tolerance: float | None = Field(None, gt=0, strict=True)  # numbers this far apart have nothing in common
    required: bool = Field(False, strict=True)
    gold: bool = Field(False, strict=True, exclude_if=operator.not_)  # so other schemas are written as they were
    missing: _Markers = ()
    column: str | None = Field(None, min_length=1)
    expect: Expectations = Expectations()

    def reads_like(self, other: Self) -> bool:
        """Whether the two would make the same of one column."""
        ignored = ("column", "expect", "required", "gold")
        return self.model_copy(update={name: getattr(other, name) for name in ignored}) == other

    @model_validator(mode="before")
    @classmethod
    def _from_bare_kind(cls, value: Any) -> Any:
        for profile in Profile:
            if value in (profile, {"profile": profile}):  # written at the end of a file
                raise ValueError(f'this is no field; put the line [encoding], and then profile = "{profile}"')
        if value is True:  # as a line `gold = true` of its own is
            raise ValueError(
                'this is no field; put a setting in its own, as in number = { kind = "code", gold = true }'
            )
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _settings_suit_the_kind(self) -> Self:
        if self.tolerance is not None and self.kind is not Kind.NUMBER:
            raise ValueError('only a field of the kind "number" has a tolerance')
        if self.gold and self.kind is not Kind.CODE:
            raise ValueError('only a field of the kind "code" can be gold')
        if self.gold and (self.required or self.weight != 1):
            raise ValueError("a gold field plays no part in linking, so it cannot be required or have a weight")
        for setting, kind in _EXPECTED_OF.items():
            if getattr(self.expect, setting) and self.kind is not kind:
                raise ValueError(f'only a field of the kind "{kind}" can expect {setting}')
        return self


class Encoding(_Table):
    """The table `[encoding]`."""

    profile: Profile = DEFAULT_PROFILE
    fold: bool = Field(False, strict=True)  # XOR the filter's two halves
    salt: str | None = None  # the field whose value goes into every hash of its record


class Schema(_Table):
    """A whole schema. `version` is that of the encoding scheme, and `missing` lists markers of a missing value.

    A gold field is written among the `fields`, and is moved out of them as they are read. So they are always those
    that are linked on, and only code that asks for the gold field can see it.
    """

    version: Literal[1, 2] = 2
    missing: _Markers = ()
    encoding: Encoding = Encoding()
    fields: dict[Annotated[str, AfterValidator(_usable_name)], FieldSpec]
    _gold: dict[str, FieldSpec] = PrivateAttr({})

    @property
    def gold(self) -> dict[str, FieldSpec]:
        """The gold field by its name, or nothing."""
        return self._gold

    @property
    def as_read(self) -> Self:
        """The schema for finding and guarding columns, in which a gold field is one of the `fields`."""
        whole = self.model_copy(update={"fields": self.fields | self.gold})
        whole._gold = {}
        return whole

    @field_serializer("fields", mode="wrap")
    def _with_the_gold_field(self, fields: dict[str, FieldSpec], serialize: SerializerFunctionWrapHandler) -> Any:
        return serialize(fields | self.gold)

    @property
    def filter_bits(self) -> int:
        """The length of a filter under this schema, whose profile must be one of filters."""
        bits = BITS[self.encoding.profile]
        return bits // 2 if self.encoding.fold else bits

    @model_validator(mode="before")
    @classmethod
    def _the_papers_profile_is_encoding_1(cls, value: Any) -> Any:
        return {"version": 1, **value} if isinstance(value, dict) and named_profile(value) == Profile.PAPER else value

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        self._gold |= {name: self.fields.pop(name) for name, field in list(self.fields.items()) if field.gold}
        if conflicts := [*self._clashing_names(), *self._conflicts()]:
            raise ValueError("; ".join(conflicts))
        return self

    def _clashing_names(self) -> Iterator[str]:
        first: dict[str, str] = {}
        # Names in other scripts can be spelt alike in ASCII and still be two headers, such as 姓 and 性.
        for name in filter(str.isascii, self.fields | self.gold):
            if (other := first.setdefault(header_key(name), name)) != name:
                yield f"fields.{name}: this would read the same column as {other}; rename or remove one of them"

    def _conflicts(self) -> Iterator[str]:
        if len(self.gold) > 1:
            yield f"fields: only one can be gold, so choose between {' and '.join(self.gold)}"
        if self.gold and not self.fields:
            yield "fields: a gold field plays no part in linking, so list others to link on"
        elif not 1 <= len(self.fields) <= MAX_FIELDS:
            yield f"fields: list between 1 and {MAX_FIELDS} fields"
        if self.encoding.salt is not None and self.encoding.salt not in self.fields:
            yield "encoding.salt: should be the name of one of the fields that are linked on"
        if self.encoding.profile is Profile.MATCH_KEYS:
            if self.version != 2:
                yield "version: match keys belong to version 2"
            if self.encoding.fold or self.encoding.salt:
                yield "encoding: fold and salt harden filters, and match keys have no use for them"
        else:
            for name in (name for name, field in self.fields.items() if field.required):
                yield f"fields.{name}.required: a filter does not show which field agrees, so this needs match keys"
        if self.encoding.profile is Profile.PAPER:
            if self.version != 1:
                yield "version: the paper's profile belongs to version 1"
            if len(self.fields) > MAX_PAPER_FIELDS:
                yield f"fields: the paper's profile has room for at most {MAX_PAPER_FIELDS} fields"
            for name, field in self.fields.items():
                if field.weight != 1 or field.tolerance is not None:
                    yield f"fields.{name}: the paper's profile has no weights and no tolerances"


def parse_schema(text: str | Mapping[str, Any], profile: Profile | str | None = None) -> Schema:
    """Read a schema that a user offers, from TOML or from a dict with the same tables, reporting its faults together.

    `profile` is the one that the user has chosen beside the schema. If neither names one, it is the default.
    """
    tables = _from_toml(text) if isinstance(text, str) else dict(text)
    _refuse_beyond_limits(tables)
    try:
        return Schema.model_validate(_with_profile(tables, profile), context=_NEW)
    except ValidationError as error:
        faults = describe_faults(error.errors(), words=_TOML_WORDS)
    if len(faults) > _MAX_FAULTS_CHARACTERS:
        faults = f"{faults[:_MAX_FAULTS_CHARACTERS]}, and more"
    raise InputError(f"The schema has faults: {faults}", code="schema-faults", faults=faults)


def named_profile(tables: Mapping[str, Any]) -> Any:
    """What a schema's tables give as their profile, valid or not. None if they name none, or `default`."""
    encoding = tables.get("encoding")
    named = encoding.get("profile") if isinstance(encoding, Mapping) else getattr(encoding, "profile", None)
    return None if named == "default" else named


def naming(profile: Profile, tables: Mapping[str, Any]) -> dict[str, Any]:
    """A schema's tables with this profile, unless they name one."""
    encoding = tables.get("encoding", {})
    if named_profile(tables) is not None or not isinstance(encoding, Mapping):
        return dict(tables)
    return {**tables, "encoding": {**encoding, "profile": profile}}


def as_profile(name: Profile | str) -> Profile:
    """The profile that a user has typed."""
    if name not in list(Profile):
        raise InputError(f"The profile should be one of: {', '.join(Profile)}.", code="no-such-profile")
    return Profile(name)


def refuse_settings_of_filters(settings: Mapping[str, bool]) -> None:
    """For a project of match keys. `settings` says of each setting that only filters have whether it was given."""
    if given := [name for name, is_given in settings.items() if is_given]:
        raise InputError(
            f"People are sent as match keys, but these settings are only for Bloom filters: {', '.join(given)}.",
            code="needs-filters",
            settings=given,
        )


def _with_profile(tables: dict[str, Any], chosen: Profile | str | None) -> dict[str, Any]:
    profile, named = DEFAULT_PROFILE if chosen is None else as_profile(chosen), named_profile(tables)
    if chosen is not None and named in list(Profile) and named != profile:
        raise InputError(
            f"The schema names the profile {named}, but {profile} was chosen.", code="profiles-differ", named=named
        )
    tables = naming(profile, tables)
    if isinstance(encoding := tables["encoding"], Mapping) and encoding["profile"] == Profile.MATCH_KEYS:
        hardenings = {name: bool(encoding.get(name)) for name in ("fold", "salt")}
        refuse_settings_of_filters(hardenings | {"version = 1": tables.get("version") == 1})
    return tables


def _from_toml(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise _too_deep()
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The schema is not valid TOML: {error}", code="schema-not-toml") from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError:  # Python's own limit on digits
        raise _too_many_digits() from None


def _refuse_beyond_limits(value: object, depth: int = 0) -> None:
    if isinstance(value, int) and abs(value) >= 10**MAX_DIGITS:
        raise _too_many_digits()
    if isinstance(value, Mapping | list | tuple):
        if depth > MAX_DEPTH:
            raise _too_deep()
        for inner in value.values() if isinstance(value, Mapping) else value:
            _refuse_beyond_limits(inner, depth + 1)


def _too_deep() -> InputError:
    return InputError(
        f"The schema has lists or tables within each other beyond the limit of {MAX_DEPTH} levels.",
        code="schema-too-deep",
    )


def _too_many_digits() -> InputError:
    return InputError(f"The schema has a number beyond the limit of {MAX_DIGITS} digits.", code="schema-long-number")
