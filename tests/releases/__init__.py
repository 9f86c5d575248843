"""What past releases stored, sent and documented. Every later commit is held to it.

A numbered folder belongs to one release. Never edit or remake one: if a test here fails, today's code broke a promise.

    inputs/                made-up people, clkhash filters of others, and schemas that use every setting
    projects-KIND.tar.gz   a linkage unit's store with a project at every stage, the owners' homes, and the results;
                           from release 2, also studies (see `studies.py`) and, with SQLite, a folder of the page
    outputs/               every kind of file that the commands write, and the files that they read (`freeze.OUTPUTS`)
    walk-through.md        the curl walk-through of docs/rest.md
    example.md             the example of docs/python.md
    interface.json         the Python signatures and attributes, and the commands' flags

Release 1 has no outputs, and release 2 has only the first three.

To add a release, check it out, with a .venv of its own if it needs other packages. Copy the last release's `inputs`
into a folder with the new number and add what is new, in `freeze.py` too. Then run the line below, where a PART is
`projects`, `outputs`, `client` or `manual`. The tests find the folder and its parts by themselves.

    .ci/run .venv/bin/python -m tests.releases.freeze NUMBER CHECKOUT PART...

The tests use only commands, routes and documented Python names, so that all else is free to move.
"""

from pathlib import Path

RELEASES = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdecimal())


def releases_with(part):
    return [release for release in RELEASES if (release / part).exists()]


def release_id(release):
    return f"release-{release.name}"
