import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The tests run on every core already. Libraries that start a thread for each would only spin against each other.
for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process that a test starts would compile the source again

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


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
