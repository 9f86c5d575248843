import pytest

from tests.releases import RELEASES
from tests.servers import Server

pytest.register_assert_rewrite("tests.releases.archives", "tests.releases.owners")


@pytest.fixture(scope="package", params=RELEASES, ids=lambda release: f"release-{release.name}")
def release(request):
    return request.param


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Today's linkage unit, with an empty store."""
    with Server(tmp_path_factory.mktemp("unit")) as running:
        yield running
