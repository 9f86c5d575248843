"""Text that is no delimited table. Naming its layout helps more than saying that it has no header."""

import re
from collections import Counter
from collections.abc import Collection

_OPENINGS = {
    r'(\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\[': "JSON",
    r"(?i)(<\?xml[^>]*>\s*)?<(!doctype html|html|table)\b": "HTML",
    r"<\?xml\b": "XML",
    r"\x0b?[MFB][SH][HS]\|\^~": "a file of HL7 messages",
}
_ENOUGH_LINES = 3  # to show that they are laid out alike
_MOSTLY = 0.9  # of the lines; the others may be titles and totals
_PACKED_CHARACTERS = 20  # shorter lines of one length are more likely a single column


def json_lines(top: str) -> str | None:
    """The name of a text that has a JSON object in every line. Its keys could pass for a header."""
    lines = [line for line in top.split("\n") if line.strip()]
    if lines and all(re.match(r'\s*\[?\{\s*"[^"]*"\s*:', line) for line in lines[:-1] or lines):
        is_one_a_line = len(lines) > 1 and lines[0].rstrip().endswith("}") and lines[1].lstrip().startswith("{")
        if is_one_a_line or len(lines) == 1:
            return "NDJSON (a JSON object in each line)" if is_one_a_line else "JSON"
    return None


def markup(top: str) -> str | None:
    """The name of the language that a text starts in, if it is not that of a table."""
    return next((name for opening, name in _OPENINGS.items() if re.match(opening, top.lstrip())), None)


def is_fixed_width(top: str, separators: Collection[str]) -> bool:
    """Whether the lines are not delimited, and have one length or are padded so that their words start in columns."""
    lines = [line for line in top.split("\n")[:-1] if line.strip()]
    most = _MOSTLY * len(lines)
    if len(lines) < _ENOUGH_LINES or any(sum(line.count(one) > 1 for line in lines) >= most for one in separators):
        return False
    if len(set(map(len, lines))) == 1:
        return len(lines[0]) >= _PACKED_CHARACTERS
    starts = Counter(gap.end() for line in lines for gap in re.finditer(r"(?<=\S) +(?=\S)", line))
    return any("  " in line.strip() for line in lines) and max(starts.values(), default=0) >= most
