"""What pytest's process and `tests.preloaded` both do to save time. None of it changes a result."""

import gc
import pickle
import subprocess
import sys
from functools import cache


def collect_rarely():
    """The imports make a million objects that never die, and the usual threshold has them scanned again and again."""
    gc.set_threshold(50_000)


def derive_each_key_once():
    """scrypt is slow on purpose, and a test opens the same home many times. Each new key still costs in full."""
    from data_owner.project import passphrase

    scrypt = passphrase.Scrypt

    @cache
    class Remembered:
        def __init__(self, *given, **cost):
            self.derive = cache(lambda typed: scrypt(*given, **cost).derive(typed))

    passphrase.Scrypt = Remembered


def clean_the_probes_once():
    """Each command would clean them again for the encoder's digest. Another process does it, as polars cannot fork."""
    from data_owner.cleaning import probes

    script = (
        "import pickle, sys; from data_owner.cleaning.probes import Kind, _cleaned;"
        "pickle.dump({(kind, at): _cleaned(kind, at) for kind in Kind for at in (1, 2)}, sys.stdout.buffer)"
    )
    cleaned = pickle.loads(subprocess.check_output([sys.executable, "-c", script]))
    probes._cleaned = lambda kind, version: cleaned[kind, version]
