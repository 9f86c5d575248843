"""A file on the screen where its columns are chosen and checked. It is kept in memory alone."""

from functools import partial
from pathlib import Path

import data_owner
from data_owner.api import preparing
from data_owner.api.preparing import Glance
from data_owner.api.viewing import sha256_of
from data_owner.checks.draft_columns import Column
from data_owner.reports.on_file import FileReport
from data_owner.web.choices import Choices
from data_owner.web.operations import Operation
from data_owner.web.page_state import stamp_of
from data_owner.web.privacy import Privacy
from data_owner.web.project import OpenProject
from protocol.errors import InputError
from protocol.schema import FieldSpec, Kind, Schema


class Setup:
    """A file for a `project`, or for a new one. That has an `agreed` schema from a file, or else `proposed` fields."""

    def __init__(
        self,
        choices: Choices,
        project: OpenProject | None = None,
        privacy: Privacy | None = None,
        schema_text: str | None = None,
    ) -> None:
        self.choices, self.project, self.privacy = choices, project, privacy or Privacy()
        self._schema_text = schema_text
        self.agreed: Schema | None = project.overview().agreement.record_schema if project else None
        if schema_text is not None:
            self.agreed = self.privacy.schema_from(schema_text)
        self.proposed: dict[str, Column] = {}
        self.glance: Glance | None = None
        self.report: FileReport | None = None
        self.stamp: tuple[int, int] | None = None
        self._sha256 = ""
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

    def check(self, choices: Choices) -> None:
        """Check the file again, under these choices."""
        if choices.sheet != self.choices.sheet:  # it has other columns
            choices = choices.opening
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
            sha256=self._sha256,
        )

    def _check(self, operation: Operation) -> None:
        self.stamp, on_progress = stamp_of(self.file), partial(operation.progress, "Checking")
        self._sha256 = sha256_of(self.file)
        self.glance = self.glance or preparing.glance(self.file, self.choices.options)
        if self._schema_text is not None:
            self.agreed = self.privacy.schema_from(self._schema_text)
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
