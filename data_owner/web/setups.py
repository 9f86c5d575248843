"""A file on the screen where its columns are chosen and checked. It is kept in memory alone."""

import hashlib
from functools import partial
from pathlib import Path
from threading import Lock

import data_owner
from data_owner.api import preparing
from data_owner.api.preparing import Glance
from data_owner.api.viewing import Overview
from data_owner.checks.draft_columns import Column
from data_owner.project.invitation import Agreement, parse_invitation
from data_owner.project.passphrase import refuse_if_weak
from data_owner.reports.on_file import FileReport
from data_owner.web import forms
from data_owner.web.choices import Choices, Form
from data_owner.web.jobs import Job
from data_owner.web.project import OpenProject, sha256_of, stamp_of
from protocol.errors import InputError
from protocol.schema import FieldSpec, Kind, Profile, Schema


class Setup:
    """A file for a `project`, or for a new one. That has an `agreed` schema from a file, or else `proposed` fields."""

    def __init__(self, choices: Choices, project: OpenProject | None = None, agreed: Schema | None = None) -> None:
        self.choices, self.project = choices, project
        self.agreed = project.overview().agreement.record_schema if project else agreed
        self.proposed: dict[str, Column] = {}
        self.profile = Profile.DEFAULT
        self.glance: Glance | None = None
        self.report: FileReport | None = None
        self.stamp: tuple[int, int] | None = None
        self._sha256 = ""
        self.duplicates: data_owner.Duplicates | None = None
        self.job = Job("Reading your file", self._check)

    @property
    def file(self) -> Path:
        return self.choices.file

    @property
    def fields(self) -> dict[str, FieldSpec]:
        """Those that have a line on the screen."""
        if self.agreed:
            return self.agreed.fields
        chosen = {*self.choices.columns, *self.choices.without}
        return {name: column.spec for name, column in self.proposed.items() if name in chosen or not column.why_not}

    @property
    def is_ready(self) -> bool:
        """Whether the file, as it is now, has passed its check."""
        has_passed = self.report is not None and not self.report.found.stop and not self.job.is_running
        return has_passed and self.stamp == stamp_of(self.file)

    def check(self, choices: Choices, profile: Profile) -> None:
        """Check the file again, under these choices."""
        if choices.sheet != self.choices.sheet:  # it has other columns
            choices = choices.opening
        if choices.opening != self.choices.opening or not choices.columns or self.stamp != stamp_of(self.file):
            self.glance = None
        self.choices, self.profile, self.report, self.duplicates = choices, profile, None, None
        self.job = Job("Checking your file", self._check)

    def find_duplicates(self) -> None:
        """Look for the rows that are one person, under the schema of the last check."""

        def work(_: Job) -> None:
            assert self.report
            schema = self.report.found.schema
            self.duplicates = data_owner.dedupe(self.file, schema=schema, **self.choices.within(schema.fields).reading)

        self.job = Job("Looking for duplicates", work)

    def hand_to(self, project: OpenProject, *, is_new: bool) -> None:
        """Make this the project's file. `is_new` says that it is still to be linked."""
        assert self.report
        assert self.glance
        found = self.report.found
        names = (header for field in found.fields if field.kind is Kind.NAME for header in field.headers)
        personal = {self.choices.id_column, self.choices.person_column, *names}  # of no use to report by
        project.take_file(
            choices=self.choices.within(found.schema.fields),
            stamp=self.stamp,
            headers=[header for header in self.glance.headers if header not in personal],
            summary=f"{found.rows:,} rows, {found.people:,} people. {self.report.verdict.headline}",
            is_new=is_new,
            sha256=self._sha256,
        )

    def _check(self, job: Job) -> None:
        self.stamp, on_progress = stamp_of(self.file), partial(job.progress, "Checking")
        self._sha256 = sha256_of(self.file)
        self.glance = self.glance or preparing.glance(self.file, self.choices.options)
        if not (self.choices.columns or self.choices.without):
            self._suggest(self.glance.headers)
        if not self.choices.id_column:
            raise InputError("No column was found that has an ID for each row.", code="no-id-chosen")
        options = self.choices.within(self.agreed.fields if self.agreed else self.choices.columns).options
        if self.agreed:
            against = self.project.home if self.project else self.agreed
            self.report = preparing.check_agreed(self.file, against, options, on_progress)
        else:
            self.report = preparing.check_proposal(self.file, self.proposed, self.profile, options, on_progress)

    def _suggest(self, headers: list[str]) -> None:
        options = self.choices.options
        if self.agreed:
            home = self.project.home if self.project else None
            options = preparing.suggest(self.file, self.agreed, options, headers, home)
        else:
            self.proposed, options = preparing.propose(self.file, options, headers)
        self.choices = Choices.of(self.file, options)


# An invitation that the owner has opened, and the joining that it may have led to.


class Offer:
    """`form` is the last acceptance, and `job` is its work. One answer at a time holds the `lock`."""

    def __init__(self, text: str) -> None:
        self.invitation = parse_invitation(text)
        self.agreement = Agreement.model_validate_json(self.invitation.agreement)
        self.name = self.invitation.party or self.agreement.terms.names[1]
        self.text = self.invitation.to_text()
        self.key = hashlib.sha256(self.text.encode()).hexdigest()[:12]  # the same however often it is opened
        self.form = Form()
        self.job: Job | None = None
        self.lock = Lock()

    @property
    def is_being_accepted(self) -> bool:
        return self.job is not None and self.job.is_running

    def leads_to(self, overview: Overview) -> bool:
        """Whether this home came of accepting the invitation."""
        return (overview.project_id, overview.name) == (self.invitation.project_id, self.name)


# The passphrase of a project that is yet to be made. It is kept in memory, and never sent back to the browser.


class Protection:
    """A browser empties a passphrase's boxes at every turn, so empty boxes cannot be taken to mean that none is wanted.

    Once the owner has begun to type one, it `is_wanted` on every form until the page ends. Only a form that says so
    outright then makes a project without one.
    """

    def __init__(self) -> None:
        self.is_wanted = False
        self._kept: dict[str, str] = {}  # by the key of the form's address

    def has(self, key: str) -> bool:
        """Whether an earlier try at this form has left a passphrase."""
        return key in self._kept

    def take(self, key: str, form: Form, present: str | None = None) -> str | None:
        """The passphrase for the project of this form. `present` is the one that its home has already."""
        if form.get("passphrase") or form.get("again"):
            self.is_wanted = True
            self.forget(key)
            refuse_if_weak(typed := forms.new_passphrase(form))
            self._kept[key] = typed
        elif "unprotected" in form:
            self.forget(key)
        # Without its script, the page is not told of what was typed before a reload.
        elif (self.is_wanted or "no_script" in form) and not (self.has(key) or present):
            self.is_wanted = True
            raise InputError(
                "Type the project's passphrase in both boxes, or tick “Do without a passphrase”.",
                code="passphrase-wanted",
            )
        return self._kept.get(key, present)

    def forget(self, key: str) -> None:
        self._kept.pop(key, None)
