"""The folder of a past release's page, opened by today's."""

import subprocess

import httpx
import pytest

import data_owner
from linkage_bench.processes import clean_environment
from tests.releases import RELEASES, release_id
from tests.releases.archives import STORED_FOLDER, move_page, readdress_home, stored_notes
from tests.releases.owners import PAGE_HOMES, linked_ids
from tests.system.page.browsing import DATA_OWNER, ForkedUi

WITH_A_PAGE = [release for release in RELEASES if "page" in stored_notes(release)]


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize("release", WITH_A_PAGE, ids=release_id)
def test_the_page_lists_its_projects_and_carries_on_with_the_file_and_columns_that_were_chosen(restored):
    """The page was closed before it could send the joiner's file. Only its memo knows that file, and how to read it."""
    folder = restored.folder / "page"
    inviter, joiner = (folder / home for home in PAGE_HOMES)
    move_page(folder, STORED_FOLDER, folder)
    for home in (inviter, joiner):
        readdress_home(home, restored.server.url)

    with ForkedUi(folder) as ui:
        listing = httpx.get(ui.address, trust_env=False, follow_redirects=True, timeout=120).text
        assert inviter.name in listing
        assert joiner.name in listing
        command = [DATA_OWNER, "link", "left.csv", "--home", inviter, "--out", "inviter.csv"]
        subprocess.run(command, cwd=folder, env=clean_environment(), check=True, timeout=120)

    data_owner.link(None, home=joiner, out=folder / "joiner.csv")
    assert linked_ids(folder) == [[f"L{person}", f"R{person}"] for person in range(10, 32)]
