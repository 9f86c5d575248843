"""A real `linkage-unit serve` process on loopback.

Unlike the benchmark's `local_unit`, it does not wait for the kernels, and can be killed and started again.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from linkage_bench.processes import clean_environment, logged_events
from tests.forking import Forked

LINKAGE_UNIT = str(Path(sys.executable).with_name("linkage-unit"))


def wait_for(condition, seconds=120, longest_pause=0.15):
    """Polls until the condition gives something true, and returns that."""
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, "waited in vain"
        time.sleep(min(0.02 + waited / 5, longest_pause))
    return result


class Server:
    """It keeps its port and data across restarts. A value of None in `env` unsets the variable.

    It is forked, unless it is given an `installed` command to run, or a variable of a library that a fork has loaded.
    """

    def __init__(self, folder, *flags, env=None, installed=None):
        self.installed = installed
        folder.mkdir(parents=True, exist_ok=True)
        self.flags = [str(flag) for flag in flags]
        self.api_key = "an-api-key-for-the-tests"
        self.data_dir = Path((env or {}).get("PIVOTLINK_DATA_DIR", folder / "data"))
        self.log = folder / "server.log"
        self.output = folder / "server.out"
        # A short lease, so that a killed server's job is soon taken up again.
        self.env = {"PIVOTLINK_API_KEY": self.api_key, "PIVOTLINK_LEASE_SECONDS": "1", **(env or {})}
        self.url = None
        self.process = None

    def start(self):
        port = self.url.rpartition(":")[2] if self.url else "0"
        self.log.touch()
        starts = len(self.events("listening"))
        self.process = self._launch(["serve", "--port", port, *self.flags], self.output, self.log)
        try:
            wait_for(lambda: len(self.events("listening")) > starts or self.process.poll() is not None)
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.kill()
            raise
        self.url = self.events("listening")[-1]["url"]
        return self

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def events(self, name):
        return logged_events(self.log, name)

    def command(self, *arguments):
        """Runs another `linkage-unit` command on this server's store."""
        with TemporaryDirectory() as folder:
            outputs = Path(folder, "out"), Path(folder, "errors")
            status = self._launch(arguments, *outputs).wait(120)
            return subprocess.CompletedProcess(arguments, status, *(path.read_text("utf-8") for path in outputs))

    def _launch(self, arguments, output, log):
        env = self._environment()
        if not self.installed and all(name.startswith(("PIVOTLINK_", "DASK_")) for name in self.env.keys() & env):
            return Forked(["linkage-unit", *arguments], env=env, stdout=output, stderr=log)
        with output.open("ab") as out, log.open("ab") as errors:
            command = [self.installed or LINKAGE_UNIT, *arguments]
            return subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)

    def _environment(self):
        merged = {**clean_environment(), "PIVOTLINK_DATA_DIR": self.data_dir, **self.env}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
