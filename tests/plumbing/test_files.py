import os
import subprocess
import sys
import threading

import pytest

from plumbing.files import atomic_file, is_private

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows does this")


def write(path, content=b"line\n"):
    with atomic_file(path) as file:
        file.write(content)
    return path


def test_a_file_is_private_and_holds_its_bytes_under_any_umask(tmp_path):
    before = os.umask(0)
    try:
        path = write(tmp_path / "Imię.csv")
    finally:
        os.umask(before)
    assert is_private(path)
    assert path.read_bytes() == b"line\n"


@on_windows
def test_a_file_inherits_no_reader_from_its_folder(tmp_path):
    subprocess.run(["icacls", tmp_path, "/grant", "*S-1-1-0:(OI)(CI)R"], check=True)
    (tmp_path / "plain.csv").write_bytes(b"")
    write(tmp_path / "private.csv")

    def access_list(name):
        subprocess.run(["icacls", name, "/save", "list.txt"], check=True, cwd=tmp_path)
        if not (tmp_path / "list.txt").exists():
            pytest.skip("this icacls shows no access lists")
        return (tmp_path / "list.txt").read_text("utf-16-le")

    assert ";WD)" in access_list("plain.csv")  # everyone
    assert ";WD)" not in access_list("private.csv")
    assert "D:P" in access_list("private.csv")


@on_windows
def test_a_brief_reader_does_not_stop_a_write(tmp_path):
    path = write(tmp_path / "state.json")
    with path.open("rb") as reader:
        threading.Timer(0.1, reader.close).start()
        assert write(path, b"new").read_bytes() == b"new"
