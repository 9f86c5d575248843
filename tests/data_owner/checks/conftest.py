import pytest

from data_owner.reports import on_file


@pytest.fixture(autouse=True)
def without_rehearsals(monkeypatch):
    """A rehearsal is three more linkages in each check. Its own tests are in tests/data_owner/reports."""
    monkeypatch.setattr(on_file, "rehearse", lambda *_: None)
