"""Looking at a file. Nothing here sends anything."""

from dataclasses import replace
from pathlib import Path

from data_owner.advice import Face
from data_owner.output.private_files import replacing
from data_owner.records import inspection
from data_owner.records.inspection import Examination
from data_owner.records.reading import Input, ReadOptions, load_schema
from protocol.errors import InputError


def draft_schema(file: Input, options: ReadOptions, face: Face) -> str:
    """The text of a schema.toml for this file, with comments that give advice in the words of `face`."""
    return inspection.draft_schema(file, options, face.note)


def check(file: Input, schema: Path, options: ReadOptions, face: Face) -> Examination:
    """All that `link` would do with the file short of sending it. It raises whatever `link` would."""
    found = inspection.examine(file, load_schema(schema), options)
    return replace(found, notes=list(map(face.note, found.notes)), warnings=list(map(face.note, found.warnings)))


def write_report(examination: Examination, report: Path, schema: Path) -> None:
    """Write the examination as one page, which only this user can read."""
    inputs = [path for path in (examination.path, schema) if isinstance(path, Path)]
    if report.exists() and (not report.is_file() or any(map(report.samefile, inputs))):
        raise InputError(f"The report must not replace {report}.", code="report-would-overwrite", path=report)
    with replacing(report) as page:
        page.write(inspection.as_html(examination).encode())
