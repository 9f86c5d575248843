"""Retakes the tutorial's pictures, by following it. It runs only by name: pytest tests/system/page/pictures.py"""

import io
from pathlib import Path

from PIL import Image

from linkage_bench.people.exports import write_exports

IMAGES = Path(__file__).parents[3] / "docs" / "images"
WIDTH = 1120
# A picture shows the tutorial's folder and port, and not those of this run.
REPLACE = """pairs => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) for (const pair of pairs) texts.currentNode.data = texts.currentNode.data.replace(...pair);
}"""


def test_take_the_pictures(owner, server):
    registry, hospital = owner("registry"), owner("hospital")

    def take(tab, name, last):
        """From the top of the screen to the end of its `last` part."""
        page = tab.page
        page.set_viewport_size({"width": WIDTH, "height": 900})
        page.locator(last).last.wait_for()
        page.evaluate(REPLACE, [[str(tab.ui.folder), "practice"], [server.url, "http://127.0.0.1:8400"]])
        height = page.locator(last).last.evaluate("part => part.getBoundingClientRect().bottom + scrollY + 12")
        shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
        Image.open(io.BytesIO(shot)).convert("RGB").quantize().save(IMAGES / f"{name}.png", optimize=True)

    for tab in (registry, hospital):
        write_exports(tab.ui.folder, people=8000, seed=0)
    registry.press("Start a project")
    registry.press("registry.csv")
    take(registry, "page-fields", "#privacy")
    registry.start_project(server, "Cancer admissions", "Hospital")
    hospital.open_invitation(registry.download("Save the invitation"))
    take(hospital, "page-terms", "form.card")
    for name in ("Accept and join", "Choose your file", "hospital.csv"):
        hospital.press(name)
    take(hospital, "page-remedy", ".card:has(.preview)")
    hospital.press("Read 1 as M and 2 as F")
    hospital.press("Continue")
    take(hospital, "page-link", "#link:has(#fingerprint)")
    hospital.link()
    registry.link()
    take(hospital, "page-result", "#result")
    hospital.page.goto(f"{hospital.page.url}/report")
    take(hospital, "report", "table >> nth=2")
