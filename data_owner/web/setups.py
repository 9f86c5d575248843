"""A file on the screen where its columns are chosen and checked. It is kept in memory alone."""

from functools import partial
from pathlib import Path

import data_owner
from data_owner.api import preparing
from data_owner.api.preparing import Glance
from data_owner.api.viewing import sha256_of
from data_owner.checks.draft_columns import Column
from data_owner.reports.on_file import FileReport
from data_owner.web.choices import Change, Choices, Form
from data_owner.web.operations import Operation
from data_owner.web.page_state import stamp_of
from data_owner.web.privacy import Privacy
from data_owner.web.project import OpenProject
from protocol.errors import InputError
from protocol.schema import FieldSpec, Kind, Schema


class Setup:
    """A file for a `project`, or for a new one. That has an `agreed` schema from a file, or else `proposed` fields.

    The choices of columns stay for as long as the file has those columns.
    """

    def __init__(
        self,
        choices: Choices,
        project: OpenProject | None = None,
        privacy: Privacy | None = None,
        schema_text: str | None = None,
        proposed: dict[str, Column] | None = None,
    ) -> None:
        self.choices, self.project, self.privacy = choices, project, privacy or Privacy()
        self.schema_text = schema_text
        self.agreed: Schema | None = project.overview().agreement.record_schema if project else None
        if schema_text is not None:
            self.agreed = self.privacy.schema_from(schema_text)
        self.proposed = proposed or {}
        self.glance: Glance | None = None
        self.report: FileReport | None = None
        self.stamp: tuple[int, int] | None = None
        self.sha256 = ""
        self._may_be_other_table = True
        self._continued_past: FileReport | None = None
        self.duplicates: data_owner.Duplicates | None = None
        self.operation = Operation("Reading your file", self._check)

    @property
    def file(self) -> Path:
        return self.choices.file

    @property
    def fields(self) -> dict[str, FieldSpec]:
        """Those that have a line on the screen."""
        if self.agreed:
            return self.agreed.as_read.fields
        chosen = {*self.choices.columns, *self.choices.without}
        return {name: column.spec for name, column in self.proposed.items() if name in chosen or not column.why_not}

    @property
    def is_ready(self) -> bool:
        """Whether the file, as it is now, has passed its check under the encoding that is chosen now."""
        if not self.report or self.report.found.stop or self.operation.is_running:
            return False
        is_as_chosen = bool(self.project) or self.privacy.gives(self.report.found.schema)
        return is_as_chosen and self.stamp == stamp_of(self.file)

    @property
    def is_outdated(self) -> bool:
        """Whether the file has been saved again, or moved, since its check."""
        return not self.operation.is_running and self.stamp != stamp_of(self.file)

    def choices_in(self, form: Form) -> Choices:
        """The choices as the screen's form has them. An empty form changes nothing."""
        if not form:
            return self.choices
        headers = self.glance.headers if self.glance else []
        choices = self.choices.after_form(form, list(self.fields)).after_remedies(form, headers)
        for name in self.proposed.keys() & form.getlist("add"):
            choices = choices.after(Change("column", name, value=self.proposed[name].header), headers)
        return choices

    def may_continue(self) -> bool:
        """Once after Continue was pressed: whether the check that it began has found nothing new to warn of."""
        shown, self._continued_past = self._continued_past, None
        if not (shown and self.report and self.is_ready):
            return False
        is_no_worse = self.report.verdict.tone == "good" or self.report.verdict == shown.verdict
        return is_no_worse and set(self.report.found.warnings) <= set(shown.found.warnings)

    def check(self, choices: Choices, *, to_continue: bool = False) -> None:
        """Check the file again, under these choices."""
        self._continued_past = self.report if to_continue else None
        self._may_be_other_table |= choices.sheet != self.choices.sheet
        if choices.opening != self.choices.opening or not choices.columns or self.stamp != stamp_of(self.file):
            self.glance = None
        self.choices, self.report, self.duplicates = choices, None, None
        self.operation = Operation("Checking your file", self._check)

    def find_duplicates(self) -> None:
        """Look for the rows that are one person, under the schema of the last check."""

        def work(_: Operation) -> None:
            assert self.report
            schema = self.report.found.schema
            reading = self.choices.within(schema.as_read.fields).reading
            self.duplicates = data_owner.dedupe(self.file, schema=schema, **reading)

        self.operation = Operation("Looking for duplicates", work)

    def hand_to(self, project: OpenProject, *, is_new: bool) -> None:
        """Make this the project's file. `is_new` says that it is still to be linked."""
        assert self.report
        assert self.glance
        found = self.report.found
        names = (header for field in found.fields if field.kind is Kind.NAME for header in field.headers)
        personal = {self.choices.id_column, self.choices.person_column, *names}  # of no use to report by
        project.take_file(
            choices=self.choices.within(found.schema.as_read.fields),
            stamp=self.stamp,
            headers=[header for header in self.glance.headers if header not in personal],
            summary=f"{found.rows:,} rows, {found.people:,} people. {self.report.verdict.headline}",
            is_new=is_new,
            sha256=self.sha256,
        )

    def _check(self, operation: Operation) -> None:
        self.stamp, on_progress = stamp_of(self.file), partial(operation.progress, "Checking")
        self.sha256 = sha256_of(self.file)
        self.glance = self.glance or preparing.glance(self.file, self.choices.options)
        if self._may_be_other_table and not self.choices.fits(self.glance.headers):
            self.choices = self.choices.opening
        self._may_be_other_table = False
        if self.schema_text is not None:
            self.agreed = self.privacy.schema_from(self.schema_text)
        if not (self.choices.columns or self.choices.without):
            self._suggest(self.glance.headers)
        if not self.choices.id_column:
            raise InputError("No column was found that has an ID for each row.", code="no-id-chosen")
        options = self.choices.within(self.fields if self.agreed else self.choices.columns).options
        if self.agreed:
            against = self.project.home if self.project else self.agreed
            self.report = preparing.check_agreed(self.file, against, options, on_progress)
        else:
            self.report = preparing.check_proposal(self.file, self.proposed, self.privacy.profile, options, on_progress)

    def _suggest(self, headers: list[str]) -> None:
        options = self.choices.options
        if self.agreed:
            home = self.project.home if self.project else None
            options = preparing.suggest(self.file, self.agreed, options, headers, home)
        else:
            self.proposed, options = preparing.propose(self.file, options, headers)
        self.choices = Choices.of(self.file, options)
