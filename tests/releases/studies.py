"""The studies that a release stored, from release 2 on.

A study's folder has the files of `inputs/study`, and for each owner a home and what the release wrote from it last:
`north`, `north-keys.csv` and `north-export.csv`. The digits of an ID name the person, so N10a, N10b and S10 are one.

North has several rows for some people, and only the former name and address in N10b can link them to S10. After the
first run of a standing study, north sent `north-top-up.csv` and withdrew `withdrawn.txt`. The other owners have not
been back since the first run. `north-later.csv` is left for a later release to send. N13b was at first
somebody else's row, and the top-up corrected it, so its key has changed. `north-corrected.csv` is `north.csv` with
the right person in that row, and is the file that north exports from a standing study.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.releases.archives import readdress_home, stored_notes, unpack
from tests.releases.owners import read_rows

RELEASE_2 = Path(__file__).with_name("2")
EXPORTING = {"keep": ["diagnosis", "year"], "recipient": "Survival team"}


@dataclass(frozen=True)
class Study:
    folder: Path
    passphrases: dict[str, str | None]  # for each owner, the inviter first
    standing: bool

    @property
    def owners(self):
        return list(self.passphrases)

    def access(self, owner):
        """The keyword arguments that open this owner's home."""
        return {"home": self.folder / owner, "passphrase": self.passphrases[owner]}

    def file_to_export(self, owner):
        return "north-corrected.csv" if self.standing and owner == "north" else f"{owner}.csv"

    def stored_keys(self, owner):
        return read_keys(self.folder / f"{owner}-keys.csv")

    def stored_export(self, owner):
        """The rows that the release exported from `file_to_export`, with the arguments `EXPORTING`."""
        return read_rows(self.folder / f"{owner}-export.csv")


def unpack_study(name, folder, url, release=RELEASE_2):
    """A fresh copy of a stored study, whose homes call `url`. `freeze.STUDIES` has the names.

    Exports and receipts work with any linkage unit there. To link or withdraw, it must be the release's, restored.
    """
    with TemporaryDirectory() as store:
        shutil.copytree(unpack(release / "projects-sqlite.tar.gz", Path(store)) / "studies" / name, folder / name)
    return resume_study(release, folder / name, url, stored_notes(release)["studies"][name])


def resume_study(release, folder, url, notes):
    """Puts the input files beside a study's homes, and points the homes to the server."""
    shutil.copytree(release / "inputs/study", folder, dirs_exist_ok=True)
    for owner, passphrase in notes["passphrases"].items():
        readdress_home(folder / owner, url, passphrase=passphrase)
    return Study(folder, notes["passphrases"], notes["standing"])


def read_keys(path):
    return {row["id"]: row["person"] for row in read_rows(path)}
