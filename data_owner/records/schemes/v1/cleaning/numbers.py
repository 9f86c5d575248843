"""Numbers, with either decimal mark and any grouping, as canonical decimals such as -1234.5."""

import re
from decimal import Decimal
from typing import Literal

from protocol.text import to_ascii

DecimalMark = Literal[".", ","]

_MAX_LENGTH = 40
_DECORATION = re.compile(r"[\s$£€¥%]")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'][0-9]{{2,3}})*[{group}'][0-9]{{3}}"
    return re.compile(rf"[+-]?(?=[{decimal}]?[0-9])(?:{whole})(?:[{decimal}][0-9]*)?(?:e[+-]?0?[0-9]{{1,2}})?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def read_number(value: str, mark: DecimalMark) -> str:
    """Empty if the value is no number with this decimal mark."""
    value = to_ascii(_DECORATION.sub("", value))
    if negative := _NEGATIVE.fullmatch(value):
        value = "-" + (negative[1] or negative[2])
    if len(value) > _MAX_LENGTH or not _GRAMMARS[mark].fullmatch(value):
        return ""
    number = Decimal(re.sub(rf"[^0-9e+\-{mark}]", "", value).replace(",", "."))
    return f"{number.normalize():f}" if number else "0"


def clean_number(value: str, mark: DecimalMark) -> str:
    """The column's decimal mark decides only for a value such as 1,234, which can be read with both."""
    return read_number(value, mark) or read_number(value, "," if mark == "." else ".")
