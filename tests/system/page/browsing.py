"""A real `data-owner ui` process, and a tab of a real Chromium that uses it as a person would."""

import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from linkage_bench.processes import clean_environment
from tests.forking import Forked
from tests.servers import wait_for

DATA_OWNER = str(Path(sys.executable).with_name("data-owner"))
PATIENCE_MS = 120_000
DESK, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
expect.set_options(timeout=PATIENCE_MS)


class Ui:
    """One owner's computer: `folder` is the user's home, where the command is started and the files lie."""

    def __init__(self, folder, flags=("--no-browser",), env=None):
        self.flags, self.env = flags, env or {}
        self.folder, self.log = folder, folder.with_name(f"{folder.name}.log")
        self.temporary = folder.with_name(f"{folder.name}-temp")
        self.process = None

    def start(self):
        for folder in (self.folder, self.temporary):
            folder.mkdir(parents=True, exist_ok=True)
        env = clean_environment() | {"HOME": self.folder, "USERPROFILE": self.folder, "TMPDIR": self.temporary}
        self.address = self._launch(env | self.env).strip()
        assert self.address, self.log.read_text()
        parts = urlsplit(self.address)
        self.origin, self.token = f"http://{parts.netloc}", parts.query.removeprefix("token=")
        return self

    def _launch(self, env):
        """Returns the first line that the command prints."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [DATA_OWNER, "ui", *self.flags], cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=log
            )
        with self.process.stdout:
            return self.process.stdout.readline().decode()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def home(self, project):
        return self.folder / "Pivotlink" / project

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class ForkedUi(Ui):
    """The same command in a process of its own, but forked from one that has its imports, which are most of a start."""

    def _launch(self, env):
        output = self.log.with_suffix(".out")
        output.write_text("")
        self.process = Forked(
            ["data-owner", "ui", *self.flags], env=env, cwd=self.folder, stdout=output, stderr=self.log
        )
        wait_for(lambda: "\n" in output.read_text() or self.process.poll() is not None)
        return output.read_text().partition("\n")[0]


class Window:
    """It notes whatever no screen may do. Opening one is costly, and the page stores nothing in it, so it is reused."""

    def __init__(self, browser, **settings):
        self.faults = []
        self.context = browser.new_context(viewport=DESK, **settings)
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.on("request", self._watch)
        self.context.on("dialog", lambda dialog: (self.faults.append("a script ran"), dialog.dismiss()))
        self.context.on("weberror", lambda error: self.faults.append(error.error.message))
        self.context.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        self.page = self.context.new_page()

    def _watch(self, request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            self.faults.append(request.url)

    def clear(self):
        """Leave one blank tab. Returns the faults since it was last cleared."""
        for other in self.context.pages[1:]:
            other.close()
        self.page.goto("about:blank")
        faults, self.faults = self.faults, []
        return faults


class Tab:
    """Controls are found by their roles and labels, as a screen reader finds them."""

    def __init__(self, window, ui):
        self.window, self.page, self.ui = window, window.page, ui

    def open(self):
        self.page.goto(self.ui.address)

    def control(self, name):
        return self.page.get_by_role("button", name=name).or_(self.page.get_by_role("link", name=name)).first

    def press(self, name):
        with self.page.expect_navigation():
            self.control(name).click()

    def unfold(self, summary):
        self.page.locator("summary", has_text=summary).first.click()

    def fill(self, values):
        for label, value in values.items():
            self.page.get_by_label(label, exact=True).fill(value)

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).select_option(label=option)

    def tick(self, label):
        self.page.get_by_label(label).first.check()

    def sees(self, text):
        expect(self.page.locator("main, .notices").get_by_text(text).filter(visible=True).first).to_be_visible()

    def is_usable(self):
        """The screen has help, breaks none of axe's rules, and fits a phone."""
        page = self.page
        address, topic = self.control("Help with this screen").get_attribute("href").split("#")
        assert f'id="{topic}"' in page.request.get(self.ui.origin + address).text()
        page.set_viewport_size(PHONE)
        found, width = Axe().run(page), page.evaluate("document.documentElement.scrollWidth")
        page.set_viewport_size(DESK)
        assert not found.violations_count, [
            (one["id"], one["nodes"][0]["html"]) for one in found.response["violations"]
        ]
        assert width <= PHONE["width"]

    def download(self, name):
        with self.page.expect_download() as started:
            self.control(name).click()
        return Path(started.value.path())

    def start_project(self, server, name, partners, *ticks, **more):
        """From the screen of a checked file."""
        self.press("Continue")
        own = {"Project name": name, "Your organisation": "Registry", "Partners": partners}
        self.fill(own | {"Address": server.url, "Access code": server.api_key})
        for label in ticks:
            self.tick(label)
        if passphrase := more.get("passphrase"):
            self.type_passphrase(passphrase)
        self.press("Start the project")

    def type_passphrase(self, passphrase, again=None):
        if not self.page.get_by_label("The same again").is_visible():
            self.unfold("Protect this project")
        self.fill({"Passphrase": passphrase, "The same again": again or passphrase})

    def paste_invitation(self, text):
        self.open()
        self.press("Join a project")
        self.fill({"Or paste it here": text})
        self.press("Read the terms")

    def open_invitation(self, file):
        self.press("Join a project")
        with self.page.expect_navigation():
            self.page.get_by_label("The invitation's file").set_input_files(file)

    def link(self):
        self.tick("We have compared the fingerprint")
        self.press("Encode and link")

    def close(self):
        assert not self.window.clear()
        assert "Traceback" not in self.ui.log.read_text()
        assert "Unexpected" not in self.ui.log.read_text()
