import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from linkage_bench.people.exports import write_exports
from tests.system.page.browsing import ForkedUi, Tab


@pytest.fixture(scope="package")
def browser():
    found = os.environ.get("PIVOTLINK_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not found:
        pytest.skip("no Chromium: set PIVOTLINK_TEST_CHROMIUM, or run .ci/run, which installs one")
    with sync_playwright() as playwright:
        # No name can be looked up, so the browser can reach nothing but loopback.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        # Emulating a GPU and starting spare processes would only cost time.
        flags += ["--disable-gpu", "--disable-software-rasterizer", "--in-process-gpu", "--renderer-process-limit=1"]
        running = playwright.chromium.launch(executable_path=found, args=flags)
        yield running
        running.close()


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    write_exports(folder, people=1500, seed=3)
    return folder


@pytest.fixture
def owner(browser, tmp_path, exports):
    """Starts the page on the computer of the registry or the hospital, with that owner's export in its folder."""
    with ExitStack() as stack:

        def start(name, **settings):
            ui = stack.enter_context(ForkedUi(tmp_path / name))
            shutil.copy(exports / f"{name}.csv", ui.folder)
            tab = Tab(browser, ui, **settings)
            stack.callback(tab.close)
            return tab

        yield start
