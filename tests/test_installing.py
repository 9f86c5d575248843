"""The two installs and the pins stay in step with the code, and an old processor is told what to install."""

import ast
import platform
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import ROOT

WHOLE, OWNER = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text()) for folder in (".", "owner-only"))


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def test_the_owner_s_install_has_what_its_code_imports_and_nothing_else():
    packages = OWNER["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].values()
    imported = {
        module.partition(".")[0]
        for package in packages
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for module in ([node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names])
    }
    providers = packages_distributions()
    needed = names(providers[module][0] for module in imported - {*packages, *sys.stdlib_module_names})
    owner, whole = OWNER["project"], WHOLE["project"]
    extras, brought = owner["optional-dependencies"], {"llvmlite", "pydantic-core", "socksio", "starlette"}
    assert needed == names(owner["dependencies"] + extras["fast"] + extras["stats"]) | brought
    assert set(owner["dependencies"] + extras["fast"]) < set(whole["dependencies"])
    assert extras["stats"] == whole["optional-dependencies"]["stats"]
    assert (owner["version"], owner["requires-python"]) == (whole["version"], whole["requires-python"])


def test_all_that_the_tests_install_is_pinned_to_a_version_that_the_project_allows():
    lines = [line for line in (ROOT / ".ci/constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+( ; .+)?", line) for line in lines)
    here = [pin for pin in map(Requirement, lines) if not pin.marker or pin.marker.evaluate()]
    pins = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in here}
    project = WHOLE["project"]
    for extra in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, extra):
            assert wanted.name == "pivotlink" or pins[canonicalize_name(wanted.name)] in wanted.specifier


ON_AN_OLD_CPU = """
import importlib.util, pathlib, sys
source = pathlib.Path(importlib.util.find_spec("polars").origin).with_name("_cpu_check.py")
spec = importlib.util.spec_from_file_location("polars._cpu_check", source)
spec.loader.exec_module(sys.modules.setdefault(spec.name, check := importlib.util.module_from_spec(spec)))
flags = check._read_cpu_flags() | {"avx2": False}
check._read_cpu_flags = lambda: flags
sys.modules["_polars_runtime_compat"] = None
from data_owner.cli import main
main()
"""


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="only x86 has AVX2")
def test_a_processor_without_avx2_is_told_of_the_compatible_build():
    done = subprocess.run([sys.executable, "-c", ON_AN_OLD_CPU, "schema", "a.csv"], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r'Error: .*AVX2.*pip install "polars\[rtcompat]"\n', done.stderr)
