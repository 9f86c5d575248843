"""A command in a real process of its own, forked from one that has done the imports, which are most of a start.

It has its own folder, variables and streams, and can be signalled and killed. A variable that a library reads as it is
imported has no effect, so a test of one starts the installed command.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_FORKS = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
if sys.platform != "win32":
    _FORKS.set_forkserver_preload(["tests.preloaded"])


class Forked:
    """The part of `subprocess.Popen` that the tests use. The streams are paths, and the outputs are appended to.

    `args` begins with the name of an installed script, or with `python -c`.
    """

    def __init__(self, args, *, env, stdout, stderr, stdin=os.devnull, cwd="."):
        self.args, self._outputs = [str(part) for part in args], (stdout, stderr)
        for path in self._outputs:
            path.touch()
        self._process = _FORKS.Process(target=_run, args=(self.args, dict(env), cwd, stdin, stdout, stderr))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def communicate(self, timeout=None):
        self.wait(timeout)
        return tuple(path.read_text("utf-8") for path in self._outputs)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()


def run(args, *, env=os.environ, cwd=".", timeout=240):
    """As `subprocess.run`, with the outputs captured as text."""
    with TemporaryDirectory() as folder:
        with Forked(args, env=env, cwd=cwd, stdout=Path(folder, "out"), stderr=Path(folder, "errors")) as process:
            try:
                outputs = process.communicate(timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(args, process.returncode, *outputs)


def _run(args, env, cwd, stdin, stdout, stderr):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({name: str(value) for name, value in env.items()})
    for number, (name, path, mode) in enumerate(
        [("stdin", stdin, "r"), ("stdout", stdout, "a"), ("stderr", stderr, "a")]
    ):
        opened = os.open(path, os.O_RDONLY if mode == "r" else os.O_WRONLY | os.O_APPEND)
        os.dup2(opened, number)
        setattr(sys, name, open(number, mode, buffering=1, encoding="utf-8", closefd=False))  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if args[:2] == ["python", "-c"]:
        sys.argv = ["-c", *args[3:]]
        exec(args[2], {"__name__": "__main__"})
    else:
        sys.argv = args
        runpy.run_path(str(Path(sys.executable).with_name(args[0])), run_name="__main__")
