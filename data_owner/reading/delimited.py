"""CSV, TSV and their kin: from a text file to its encoding, its separator and its header."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from data_owner.messages.errors import Note
from data_owner.reading.options import Quotes, ReadOptions
from data_owner.reading.signatures import EXPORT, unreadable_format
from data_owner.reading.splitting import Delimited
from data_owner.reading.stray_quotes import Candidate, guarded_blocks, stray_row
from data_owner.reading.table import Block, Table, find_header, pick_columns
from data_owner.reading.text import BOM, ENCODING_NAMES, codec_name, detect_encoding, open_text, undecodable

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEPARATOR_HINT = re.compile(r'"?sep=([^"\n ])"?[,;\t ]*\n', re.IGNORECASE)
_TOP_CHARACTERS = 2**17  # enough to show what kind of text it is
# Words that were decoded wrongly: another script as Windows-1252 (Èâàíîâà for Иванова), or wide characters as bytes.
_GARBLED_WORDS = {"cp1252": r"\b[À-ÿ]{4,}\b|\w\0+\w\0+\w", "ascii": r"\w\0+\w\0+\w"}

# Text that is no delimited table. Naming its layout helps more than saying that it has no header.
_OPENINGS = {
    r'(\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\[': "JSON",
    r"(?i)(<\?xml[^>]*>\s*)?<(!doctype html|html|table)\b": "HTML",
    r"<\?xml\b": "XML",
    r"\x0b?[MFB][SH][HS]\|\^~": "a file of HL7 messages",
}
_ENOUGH_LINES = 3  # to show that they are laid out alike
_MOSTLY = 0.9  # of the lines; the others may be titles and totals
_PACKED_CHARACTERS = 20  # shorter lines of one length are more likely a single column


def open_delimited(path: Path, options: ReadOptions, expected: Collection[str]) -> Table:
    """The separator is the one under which some row near the top has most of the `expected` header keys."""
    notes: list[str] = []
    encoding = codec_name(options.encoding) if options.encoding else detect_encoding(path)
    with open_text(path, encoding) as text:
        top = text.read(_TOP_CHARACTERS)
    if not options.encoding and encoding in _GARBLED_WORDS and re.search(_GARBLED_WORDS[encoding], top):
        raise undecodable(path, "UTF-8, UTF-16 or Windows-1252")
    if not options.encoding and encoding == "cp1252":
        notes.append(Note("The file is read as Windows-1252.", code="assumed-windows-1252"))

    preamble = len(top) - len(top := top.lstrip(BOM))
    separators = list(_SEPARATORS)
    if hint := _SEPARATOR_HINT.match(top):  # Excel hides this line, so it has no row number
        separators, top, preamble = [hint[1]], top[hint.end() :], preamble + hint.end()
    if top.lstrip().startswith(("{", "[")) and '"resourceType"' in top:
        raise unreadable_format(path, "FHIR as one JSON document", "Export NDJSON, with a Patient in each line.")
    if layout := _json_lines(top):
        raise unreadable_format(path, layout, EXPORT)

    def best(quotes: Quotes) -> Candidate:
        files = (Delimited(path, encoding, preamble, separator, quotes) for separator in separators)
        found = (Candidate(file, find_header(enumerate(file.top_rows()), expected)) for file in files)
        return max(found, key=lambda candidate: candidate.header.merit)

    chosen = best(options.quotes or Quotes.CSV)
    # A line of JSON can look like a header of one column.
    if chosen.header.matches < min(2, len(expected)) and (layout := _markup(top)):
        raise unreadable_format(path, layout, EXPORT)
    if expected and not chosen.header.matches and _is_fixed_width(top, separators):
        raise unreadable_format(path, "a fixed-width file", EXPORT)
    if not options.quotes and (row := stray_row(chosen, as_text := best(Quotes.TEXT))):
        chosen = as_text
        cause = f"Quotation marks are read as ordinary characters, since row {row:,} opens one that encloses no cell."
        notes.append(Note(cause, code="quotes-as-text"))
    file, header = chosen

    def blocks() -> Iterator[Block]:
        return file.blocks() if options.quotes else guarded_blocks(chosen)

    separated_by = _SEPARATORS.get(file.separator, repr(file.separator))
    return Table(
        f"{ENCODING_NAMES.get(encoding, encoding)} text, separated by {separated_by}, "
        f"with the header in row {header.position + 1}",
        header.cells,
        lambda positions, *_: pick_columns(blocks(), header, positions),
        tuple(notes),
    )


def _json_lines(top: str) -> str | None:
    """The name of a text that has a JSON object in every line. Its keys could pass for a header."""
    lines = [line for line in top.split("\n") if line.strip()]
    if lines and all(re.match(r'\s*\[?\{\s*"[^"]*"\s*:', line) for line in lines[:-1] or lines):
        is_one_a_line = len(lines) > 1 and lines[0].rstrip().endswith("}") and lines[1].lstrip().startswith("{")
        if is_one_a_line or len(lines) == 1:
            return "NDJSON (a JSON object in each line)" if is_one_a_line else "JSON"
    return None


def _markup(top: str) -> str | None:
    """The name of the language that a text starts in, if it is not that of a table."""
    return next((name for opening, name in _OPENINGS.items() if re.match(opening, top.lstrip())), None)


def _is_fixed_width(top: str, separators: Collection[str]) -> bool:
    """Whether the lines are not delimited, and have one length or are padded so that their words start in columns."""
    lines = [line for line in top.split("\n")[:-1] if line.strip()]
    most = _MOSTLY * len(lines)
    if len(lines) < _ENOUGH_LINES or any(sum(line.count(one) > 1 for line in lines) >= most for one in separators):
        return False
    if len(set(map(len, lines))) == 1:
        return len(lines[0]) >= _PACKED_CHARACTERS
    starts = Counter(gap.end() for line in lines for gap in re.finditer(r"(?<=\S) +(?=\S)", line))
    return any("  " in line.strip() for line in lines) and max(starts.values(), default=0) >= most
