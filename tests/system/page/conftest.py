import os
import shutil
from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest
from playwright.sync_api import sync_playwright

from linkage_bench.people.exports import write_exports
from tests.system.page.browsing import ForkedUi, Tab, Window


@pytest.fixture(scope="package")
def browser():
    names = ("chromium-headless-shell", "chromium", "google-chrome")  # the first draws no window, in half the time
    found = os.environ.get("PIVOTLINK_TEST_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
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


@pytest.fixture(scope="package")
def window(browser):
    """Gives the first or the second window of a test, with or without scripts."""
    return cache(lambda _, has_script: Window(browser, java_script_enabled=has_script))


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    write_exports(folder, people=1500, seed=3)
    return folder


@pytest.fixture
def owner(window, tmp_path, exports):
    """Starts the page on the computer of the registry or the hospital, with that owner's export in its folder."""
    numbers = count()
    with ExitStack() as stack:

        def start(name, *, has_script=True, is_open=True):
            ui = stack.enter_context(ForkedUi(tmp_path / name))
            shutil.copy(exports / f"{name}.csv", ui.folder)
            tab = Tab(window(next(numbers), has_script), ui)
            stack.callback(tab.close)
            if is_open:
                tab.open()
            return tab

        yield start
