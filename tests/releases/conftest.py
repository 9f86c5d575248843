from contextlib import ExitStack
from functools import cache

import pytest

pytest.register_assert_rewrite("tests.releases.archives", "tests.releases.owners")

from tests.releases.archives import restored_server  # noqa: E402
from tests.servers import Server  # noqa: E402


@pytest.fixture(scope="package")
def restore_once(tmp_path_factory):
    with ExitStack() as servers:

        @cache
        def restore(release, kind):
            archive, folder = release / f"projects-{kind}.tar.gz", tmp_path_factory.mktemp("restored")
            return servers.enter_context(restored_server(archive, kind, folder))

        yield restore


@pytest.fixture
def restored(restore_once, release, kind):
    """Today's linkage unit on a release's store. All tests share it, so no two may use the same stored project."""
    return restore_once(release, kind)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Today's linkage unit, with an empty store."""
    with Server(tmp_path_factory.mktemp("unit")) as running:
        yield running
