"""The fields of an invented person, and the kinds of error that they suffer."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from protocol.schema import Kind, Profile

KINDS = {
    "given_name": Kind.NAME,
    "surname": Kind.NAME,
    "sex": Kind.CATEGORY,
    "birth_date": Kind.DATE,
    "street": Kind.TEXT,
    "town": Kind.TEXT,
    "postcode": Kind.CODE,
}
DEFAULT_FIELDS = ("given_name", "surname", "birth_date", "street", "postcode")


class ErrorKind(StrEnum):
    """A way in which a person's record comes to differ between two registers."""

    TYPING = "typing"
    OCR = "ocr"
    PHONETIC = "phonetic"
    SWAP = "swap"
    MISSING = "missing"


def write_schema(path: Path, fields: Sequence[str], profile: Profile | None = None) -> None:
    """A schema that links on these of the invented people's fields, and names this profile or none."""
    schema = "".join(f'{field} = "{KINDS[field]}"\n' for field in dict.fromkeys(fields))
    encoding = "" if profile is None else f'[encoding]\nprofile = "{profile}"\n\n'
    path.write_text(f"{encoding}[fields]\n{schema}", encoding="utf-8")
