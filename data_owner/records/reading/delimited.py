"""CSV, TSV and their kin: from a text file to its encoding, its separator and its header."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from data_owner.records.reading.layouts import is_fixed_width, json_lines, markup
from data_owner.records.reading.options import Quotes, ReadOptions
from data_owner.records.reading.signatures import EXPORT, unreadable_format
from data_owner.records.reading.splitting import Delimited
from data_owner.records.reading.stray_quotes import Candidate, guarded_blocks, stray_row
from data_owner.records.reading.table import Block, Table, find_header, pick_columns
from data_owner.records.reading.text import BOM, ENCODING_NAMES, codec_name, detect_encoding, open_text, undecodable
from data_owner.reporting import Note

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEPARATOR_HINT = re.compile(r'"?sep=([^"\n ])"?[,;\t ]*\n', re.IGNORECASE)
_TOP_CHARACTERS = 2**17  # enough to show what kind of text it is
# Words that were decoded wrongly: another script as Windows-1252 (Èâàíîâà for Иванова), or wide characters as bytes.
_GARBLED_WORDS = {"cp1252": r"\b[À-ÿ]{4,}\b|\w\0+\w\0+\w", "ascii": r"\w\0+\w\0+\w"}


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
    if layout := json_lines(top):
        raise unreadable_format(path, layout, EXPORT)

    def best(quotes: Quotes) -> Candidate:
        files = (Delimited(path, encoding, preamble, separator, quotes) for separator in separators)
        found = (Candidate(file, find_header(enumerate(file.top_rows()), expected)) for file in files)
        return max(found, key=lambda candidate: candidate.header.merit)

    chosen = best(options.quotes or Quotes.CSV)
    # A line of JSON can look like a header of one column.
    if chosen.header.matches < min(2, len(expected)) and (layout := markup(top)):
        raise unreadable_format(path, layout, EXPORT)
    if expected and not chosen.header.matches and is_fixed_width(top, separators):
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
