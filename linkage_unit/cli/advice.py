"""What an operator can do about each error. Only the command line names flags, variables and commands."""

from linkage_unit.service.verification import Kind
from protocol.errors import PivotlinkError

_URL_FORMS = "Write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."

ADVICE = {
    "not-a-data-folder": "Name the right one with --data-dir.",
    "damaged-folder-label": "Restore the data folder from a backup.",
    "damaged-database": "Restore the database and the data folder from a backup.",
    "damaged-row": "`linkage-unit verify` tells whose it is.",
    "later-data-folder": "Upgrade Pivotlink, or restore the folder from a backup.",
    "later-database": "Upgrade Pivotlink, name another database, or restore a backup.",
    "mismatched-store": (
        "Give the --data-dir and --database-url that were used with each other, restore both from a backup, "
        "or give a new folder and a new database."
    ),
    "folder-in-use": "Name a new folder. Nothing is ever overwritten.",
    "database-in-use": "Create a new database, and name it with --database-url.",
    "unreadable-database-url": _URL_FORMS,
    "unsupported-database": _URL_FORMS,
    "no-postgresql-driver": 'In the checkout, run: pip install ".[postgres]"',
    "unusable-database": "Check it, and --database-url. If it is damaged, restore a backup.",
    "api-key-name-taken": "Choose another.",
    "api-key-is-preset": "Change or unset PIVOTLINK_API_KEY, and restart the server.",
    "no-such-api-key": "`linkage-unit keys list` shows the names.",
    "unusable-tls-files": "--tls-cert and --tls-key must name a PEM certificate and its own PEM key.",
    "no-tls-passphrase": "Set PIVOTLINK_TLS_PASSPHRASE, or start the server in a terminal.",
    "wrong-tls-passphrase": "Type it again, or correct PIVOTLINK_TLS_PASSPHRASE.",
    "no-kernels": "Nothing is lost. Unset any NUMBA_ variable but NUMBA_CACHE_DIR, or install Pivotlink afresh.",
    "no-such-project": "`linkage-unit projects` shows the IDs.",
    "cannot-listen": "Choose another --host or --port.",
}


_FROM_A_BACKUP = "Copy the file from a backup."
_ENDS_THE_STUDY = f"{_FROM_A_BACKUP} Until then the study's runs fail, so nobody can be withdrawn."
REMEDIES = {
    Kind.ROWS: "Restore a backup of the whole store, or end the project with `linkage-unit delete`.",
    Kind.UPLOAD: f"{_FROM_A_BACKUP} Otherwise its run fails, unless its owner sends it again before the seal.",
    Kind.CHECKPOINT: "The job will make it again.",
    Kind.PAIRS: f"{_FROM_A_BACKUP} Otherwise an owner who has not fetched it needs a new project.",
    Kind.KEYS: f"{_FROM_A_BACKUP} In a standing study, the next run replaces it too.",
    Kind.PEOPLE: _ENDS_THE_STUDY,
    Kind.MEMORY: _ENDS_THE_STUDY,
    Kind.UNDO_LOG: _ENDS_THE_STUDY,
    Kind.NOTE: f"{_FROM_A_BACKUP} Otherwise an old copy of that owner's home cannot be brought up to date.",
}


def advise(error: PivotlinkError) -> None:
    """Adds the advice for the error's code, if there is any, to what the error says."""
    error.advice = ADVICE.get(error.code, error.advice)
