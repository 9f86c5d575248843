"""A real Dask scheduler and worker processes on loopback, with no dashboard."""

import json
import os

from distributed import Client

from tests.forking import Forked
from tests.servers import wait_for

# Workers spill whatever they can at once, so that anything which could reach a spill file does.
EAGER_SPILL = {"DASK_DISTRIBUTED__WORKER__MEMORY__TARGET": "0.0001", "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False"}


class DaskCluster:
    """It keeps its address across restarts."""

    def __init__(self, folder):
        self.folder = folder
        self.address = None
        self.scheduler = None
        self.workers = []

    def start(self):
        description = self.folder / "scheduler.json"
        description.unlink(missing_ok=True)
        port = self.address.rpartition(":")[2] if self.address else "0"
        self.scheduler = self._run("scheduler", "--port", port, "--scheduler-file", description)
        wait_for(lambda: description.exists() and description.read_text().endswith("}"))
        self.address = json.loads(description.read_text())["address"]
        self.add_workers(2)
        return self

    def add_workers(self, count):
        options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "4GB", "--local-directory", self.folder]
        self.workers += [self._run("worker", self.address, *options) for _ in range(count)]
        with self.client() as client:
            client.wait_for_workers(sum(worker.poll() is None for worker in self.workers), 120)

    def client(self):
        return Client(self.address, set_as_default=False)

    def kill(self):
        for process in (self.scheduler, *self.workers):
            process.kill()
            process.wait()

    def _run(self, *arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        log = self.folder / "dask.log"
        return Forked(["dask", *arguments, *loopback], env=os.environ | EAGER_SPILL, stdout=log, stderr=log)
