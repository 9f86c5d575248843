"""The schema: which fields the owners link on, and how they are encoded. The linkage unit never sees it."""

import tomllib
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from protocol.errors import InputError, describe_faults


class Kind(StrEnum):
    NAME = "name"
    DATE = "date"
    TEXT = "text"
    CODE = "code"
    CATEGORY = "category"
    NUMBER = "number"


class Profile(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class FieldSpec(_Table):
    kind: Kind
    weight: float = Field(1, gt=0, le=100)
    missing: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_bare_kind(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value


class Encoding(_Table):
    profile: Profile = Profile.DEFAULT


class Schema(_Table):
    version: Literal[1] = 1
    missing: tuple[str, ...] = ()
    encoding: Encoding = Encoding()
    fields: dict[str, FieldSpec] = Field(min_length=1, max_length=50)

    @property
    def filter_bits(self) -> int:
        return 1000 if self.encoding.profile is Profile.PAPER else 1024


def parse_schema(text: str) -> Schema:
    """Read a schema from TOML, reporting all of its faults together."""
    try:
        return Schema.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The schema is not valid TOML: {error}") from None
    except ValidationError as error:
        raise InputError(f"The schema has faults: {describe_faults(error)}") from None
