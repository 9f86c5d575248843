import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.speedups import collect_rarely, derive_each_key_once

# The tests run on every core already. Libraries that start a thread for each would only spin against each other.
for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# Each encoder reserves large caches, of which a small file touches little. Huge pages would have all of it zeroed.
os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process that a test starts would compile the source again
sys.dont_write_bytecode = False
# The documented scripts call `python3` at every step. That is then this one, and not a version manager's slow shim.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")

collect_rarely()
derive_each_key_once()


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def no_proxy_variables(monkeypatch):
    """Without the proxies and certificates that the machine's own environment names."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared():
    """Public reference data kept beside the checkout; it has its own licences, so it is not in the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return folder
