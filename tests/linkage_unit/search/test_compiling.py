"""The kernel cache, in real processes on a copy of the package, and the rule that makes its key complete."""

import ast
import os
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from linkage_unit.search.kernels.bits import frozen
from linkage_unit.search.kernels.compiling import USED, kernel
from tests import ROOT

IMPORTS = """
from numba.core.event import install_recorder
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.kernels.instructions import popcount
"""
REPORT = """
for each in [{}]:
    with install_recorder("numba:compile") as compiling:
        result = each()
    print(result, "compiled" if compiling.buffer else "cached")
"""


class Copy:
    """The package, and beside it a module of tiny kernels that inline its `popcount`, as the benchmark's do."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "linkage_unit", folder / "linkage_unit", ignore=shutil.ignore_patterns("__pycache__"))

    def write(self, names, word=7):
        kernels = "".join(f"@kernel\ndef {name}():\n    return popcount({word})\n" for name in names)
        report = REPORT.format(", ".join(names))
        (self.folder / "tiny.py").write_text(IMPORTS + kernels + report)

    def edit(self, name, old, new):
        path = self.folder / "linkage_unit/search" / name
        assert old in path.read_text(encoding="utf-8")
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    def run(self, first=""):
        env = os.environ | {"NUMBA_CACHE_DIR": str(self.folder / "cache"), "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-B", "-c", f"{first}\nimport tiny"]
        return subprocess.check_output(command, cwd=self.folder, env=env, text=True).splitlines()

    def entries(self, name=""):
        return [path for path in (self.folder / "cache").rglob("*.nb?") if name in path.name]


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


def test_a_kernel_is_compiled_again_when_its_sources_change_and_only_then(copy):
    copy.write(["count"])
    assert copy.run() == ["3 compiled"]
    copy.edit("similarity.py", "import numpy as np", "import numpy as np  # no kernel uses this file")
    assert copy.run() == ["3 cached"]

    copy.edit("kernels/instructions.py", "builder.ctpop(arguments[0])", "arguments[0]")
    assert copy.run() == ["7 compiled"]

    (copy.entries()[0].parent / "removed.kernel-12.py311.nbi").touch()
    copy.write(["renamed"], word=5)
    assert copy.run() == ["5 compiled"]
    assert copy.entries() == copy.entries("renamed") != []


def test_a_damaged_entry_is_a_miss_and_is_repaired(copy):
    damages = {
        "emptied": lambda content: b"",
        "halved": lambda content: content[: len(content) // 2],
        "zeroed": lambda content: bytes(len(content)),
        # Still a pickle, so only a checksum can tell.
        "garbled": lambda content: content.replace(b"popcount", b"POPCOUNT").replace(b"cpython", b"CPYTHON"),
    }
    copy.write([*damages, "sound"])
    copy.run()
    for name, damage in damages.items():
        for path in copy.entries(f".{name}"):
            path.write_bytes(damage(path.read_bytes()))
    assert copy.run() == 4 * ["3 compiled"] + ["3 cached"]
    assert copy.run() == 5 * ["3 cached"]


def test_a_kernel_runs_though_nothing_can_be_written(copy):
    pytest.importorskip("resource")
    copy.write(["count"])
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert copy.run(full_disk) == ["3 compiled"]
    assert copy.entries() == []


def test_a_kernel_is_compiled_for_each_kind_of_arguments():
    words = np.array([[1, 3, 7], [15, 0, 0]], np.uint64)
    for form in (np.asarray, frozen, np.asfortranarray, lambda words: words.astype(np.uint8)):
        assert last_of_first_row(form(words)) == 7


@kernel
def last_of_first_row(words):
    return words[0, -1]


@cache
def definitions(path):
    """For each name at the top of a module, the statements that bind it."""
    found = {}
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            names = [(alias.asname or alias.name).partition(".")[0] for alias in statement.names]
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = [statement.name]
        else:
            stored = (node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store))
            names = [node.id for node in stored if isinstance(node, ast.Name)]
        for name in names:
            found.setdefault(name, []).append(statement)
    return found


def files_used(path, name, root, seen):
    """The files under `root` that a name's code or value comes from, through any chain of calls and constants."""
    if (path, name) not in seen:
        seen.add((path, name))
        for statement in definitions(path).get(name, []):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for source, original in imported(statement, name, path, root):
                    files_used(source, original, root, seen)
                continue
            # A function's annotations are not compiled.
            is_function = isinstance(statement, ast.FunctionDef)
            for part in [*statement.body, *statement.args.defaults] if is_function else [statement]:
                for node in ast.walk(part):
                    if isinstance(node, ast.Name):
                        files_used(path, node.id, root, seen)
    return {path for path, _ in seen}


def imported(statement, name, path, root):
    """(file, name in it) for what an import binds to `name`, if it is under `root`. A whole module gives every name."""
    alias = next(alias for alias in statement.names if (alias.asname or alias.name).partition(".")[0] == name)
    base = path.parents[statement.level - 1] if getattr(statement, "level", 0) else root
    target = base.joinpath(*(getattr(statement, "module", None) or "").split("."), *alias.name.split("."))
    for module, names in ((target, None), (target.parent, [target.name])):
        for file in (module.with_suffix(".py"), module / "__init__.py"):
            if file.is_file():
                return [(file, each) for each in names or ["", *definitions(file)]]
    return []


def unkeyed_uses(root, pattern):
    """For each kernel, the files that it uses and that its cache entry is not keyed on."""
    return {
        f"{path.stem}.{name}": files_used(path, name, root, set()) - {path, ROOT / "plumbing/compiling.py", *USED}
        for path in root.glob(pattern)
        if "@kernel" in path.read_text(encoding="utf-8")
        for name, statements in definitions(path).items()
        if "kernel" in map(ast.unparse, getattr(statements[0], "decorator_list", []))
    }


def test_no_kernel_uses_a_file_outside_its_key():
    uses = unkeyed_uses(ROOT, "linkage_*/**/*.py")
    assert {"rings._probe", "rivals._probe", "slices._transpose"} <= uses.keys()
    assert {name: files for name, files in uses.items() if files} == {}
    owners = ROOT / "data_owner/encoding/kernels.py"
    used = set().union(*(files_used(owners, name, ROOT, set()) for name in definitions(owners)))
    assert used == {owners, ROOT / "plumbing/compiling.py"}


@pytest.mark.parametrize(
    "source", ["from other import LIMIT\nTWICE = 2 * LIMIT", "import other\nTWICE = 2 * other.LIMIT"]
)
def test_a_constant_frozen_from_another_file_is_noticed(tmp_path, source):
    (tmp_path / "other.py").write_text("LIMIT = 3")
    (tmp_path / "tiny.py").write_text(f"{source}\ndef part(): return TWICE\n@kernel\ndef whole(): return part()")
    assert unkeyed_uses(tmp_path, "*.py") == {"tiny.whole": {tmp_path / "other.py"}}
