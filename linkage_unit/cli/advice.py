"""What an operator can do about each error. Only the command line names flags, variables and commands."""

from protocol.errors import PivotlinkError

_URL_FORMS = "Write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."

ADVICE = {
    "not-a-data-folder": "Name the right one with --data-dir.",
    "damaged-folder-label": "Restore the data folder from a backup.",
    "later-data-folder": "Upgrade Pivotlink.",
    "later-database": "Upgrade Pivotlink, or name another database.",
    "mismatched-store": (
        "Give the --data-dir and --database-url that were used with each other, or a new folder and a new database."
    ),
    "unreadable-database-url": _URL_FORMS,
    "unsupported-database": _URL_FORMS,
    "no-postgresql-driver": 'In the checkout, run: pip install ".[postgres]"',
    "unusable-database": "Check it, and --database-url.",
    "api-key-name-taken": "Choose another.",
    "api-key-is-preset": "Change or unset PIVOTLINK_API_KEY, and restart the server.",
    "no-such-api-key": "`linkage-unit keys list` shows the names.",
    "unusable-tls-files": "--tls-cert and --tls-key must name a PEM certificate and its own unencrypted PEM key.",
    "cannot-listen": "Choose another --host or --port.",
}


def advise(error: PivotlinkError) -> None:
    """Adds the advice for the error's code, if there is any, to what the error says."""
    error.advice = ADVICE.get(error.code, error.advice)
