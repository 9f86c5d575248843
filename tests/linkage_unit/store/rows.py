"""Rows for tests of the store that need no server."""

import time

from linkage_unit.store.models import Party, Project, Run, Submission
from linkage_unit.store.states import PartyState, ProjectState, RunState, SubmissionState, Verdict
from protocol.terms import Terms

ID = "a" * 32


def sealed_submission(number):
    submission = Submission(number=number, state=SubmissionState.OPEN, sealed_chunks=0)
    submission.state = SubmissionState.SEALED
    return submission


def queued_run(number, submissions):
    return Run(number=number, state=RunState.QUEUED, verdict=Verdict.PENDING, claimable_at=0, submissions=submissions)


def queued_project(names=("inviter", "joiner")):
    parties = [
        Party(position=position, name=name, state=PartyState.JOINED, submissions=[sealed_submission(1)])
        for position, name in enumerate(names)
    ]
    project = Project(
        id=ID,
        key_name="test",
        terms=Terms(filter_bits=8).model_dump_json(),
        state=ProjectState.INVITING,
        expires_at=time.time() + 1000,
        parties=parties,
        runs=[queued_run(1, [party.latest_submission for party in parties])],
    )
    project.state = ProjectState.OPEN
    return project
