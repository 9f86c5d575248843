"""A real `linkage-unit serve` process on loopback, by its installed command.

Unlike the benchmark's `local_unit`, it does not wait for the kernels, and can be killed and started again.
"""

import subprocess
import sys
import time
from pathlib import Path

from linkage_bench.processes import clean_environment, logged_events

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
    """It keeps its port and data across restarts. A value of None in `env` unsets the variable."""

    def __init__(self, folder, *flags, env=None):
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
        with self.log.open("ab") as log, self.output.open("ab") as output:
            starts = len(self.events("listening"))
            command = [LINKAGE_UNIT, "serve", "--port", port, *self.flags]
            self.process = subprocess.Popen(command, env=self._environment(), stdout=output, stderr=log)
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
        return subprocess.run(
            [LINKAGE_UNIT, *arguments], env=self._environment(), input="", capture_output=True, text=True, timeout=120
        )

    def _environment(self):
        merged = {**clean_environment(), "PIVOTLINK_DATA_DIR": self.data_dir, **self.env}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
