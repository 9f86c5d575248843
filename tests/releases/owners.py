"""Owners of any release, and a linkage between two of them. Today's owner is the package `data_owner` itself."""

import csv
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

ROLES = ("inviter", "joiner")
# Within the user's folder. The inviter's is outside the page's own folder, and was added to its list.
PAGE_HOMES = ("elsewhere/Hospital admissions", "Pivotlink/Cancer cases")
READING = {
    "right.csv": {"id_column": "Case", "columns": {"surname": "Nom de famille"}},
    "north.csv": {"id_column": "Admission", "person_column": "Patient", "columns": {"surname": "Family"}},
}
# Terms whose parts have no documented Python names.
UNDOCUMENTED = {"calibration", "match_keys"}


class OldClientError(Exception):
    """A past release's client raised one of its own errors."""


class OldClient:
    """A past release's `data_owner`, in a process of its own. Its functions return plain JSON."""

    def __init__(self, process, source):
        self._process = process
        self._source = source

    def __getattr__(self, function):
        return partial(self._call, function)

    def _call(self, function, *arguments, **options):
        self._process.stdin.write(json.dumps([function, arguments, options], default=str).encode() + b"\n")
        self._process.stdin.flush()
        answer = json.loads(self._process.stdout.readline())
        assert {Path(file).is_relative_to(self._source) for file in answer["files"]} == {True}, "other code has run"
        if "raised" in answer:
            raise OldClientError(answer["raised"])
        return answer["returned"]


@contextmanager
def old_client(source, python=sys.executable):
    command = [python, "-P", Path(__file__).with_name("owner_process.py")]
    environment = os.environ | {"PYTHONPATH": str(source)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield OldClient(process, source)
        finally:
            process.kill()


def link(client, folder, role, file, **options):
    """A project's folder has a home and a result for each role."""
    return client.link(file, home=folder / role, out=folder / f"{role}.csv", **READING.get(file.name, {}), **options)


def link_both(clients, folder, files):
    """Each call waits for the other, so both run at once, in threads that cannot keep a failed test alive."""

    def run(future, client, role, file):
        try:
            future.set_result(link(client, folder, role, file))
        except Exception as error:
            future.set_exception(error)
            with suppress(Exception):
                client.delete(home=folder / role)  # ends the other owner's wait

    futures = [Future(), Future()]
    for arguments in zip(futures, clients, ROLES, files, strict=True):
        threading.Thread(target=run, args=arguments, daemon=True).start()
    for future in list(as_completed(futures, timeout=300)):  # the first to fail has the cause
        future.result()
    return [future.result() for future in futures]


def linked_ids(folder):
    """The sorted pairs of the inviter's and the joiner's IDs. Two files of matches must be each other's mirror."""
    left, right = (read_rows(folder / f"{role}.csv") for role in ROLES)
    if left and "person" in left[0]:  # a study
        return sorted([one["id"], other["id"]] for one in left for other in right if one["person"] == other["person"])
    mirrored = sorted((row["partner_ref"], row["ref"]) for row in right)
    assert list(dict.fromkeys((row["ref"], row["partner_ref"]) for row in left)) == mirrored  # a person's rows are one
    right_ids = {row["ref"]: row["id"] for row in right}
    return sorted([row["id"], right_ids[row["partner_ref"]]] for row in left)


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def assert_attributes(today, then, where="the result"):
    """`then` is a past release's object as JSON. Today's has each of its attributes, with the same value."""
    if isinstance(then, dict):
        for name in then.keys() - UNDOCUMENTED:
            assert_attributes(today[name] if isinstance(today, Mapping) else getattr(today, name), then[name], name)
    elif (where, then) == ("profile", "default"):  # which is what releases 1 and 2 called filters
        assert today == "filters"
    else:
        assert (list(today) if isinstance(today, tuple) else today) == then, where
