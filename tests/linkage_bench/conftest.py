import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """On arrays this small, a pool of threads only spins."""
    with threadpool_limits(1):
        yield
