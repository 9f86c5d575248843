"""The manual's links lead somewhere, and it names only what the page has."""

import re

from tests import ROOT

PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"))}
PROSE = {path: re.sub(r"(?s)```.*?```", "", text) for path, text in PAGES.items()}


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.+)", PROSE[path])
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(path):
    for file, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", PROSE[path]):
        yield (path.parent / file).resolve() if file else path, anchor


def test_every_link_has_its_target_and_the_readme_lists_every_page():
    broken = [
        (path.name, target.name, anchor)
        for path in PAGES
        for target, anchor in links(path)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
    assert set(PAGES) - {target for target, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_the_source_cites_only_pages_that_exist():
    sources = [path for package in ROOT.glob("*/py.typed") for path in package.parent.rglob("*.py")]
    cited = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert cited
    assert [name for name in cited if not (ROOT / name).exists()] == []


def test_the_buttons_that_the_manual_names_are_in_the_page():
    sources = [*(ROOT / "data_owner/web/templates").iterdir(), ROOT / "data_owner/messages/deliveries.py"]
    screens = "".join(path.read_text("utf-8") for path in sources)
    guides = " ".join(" ".join(PROSE[ROOT / "docs" / name].split()) for name in ("tutorial.md", "guide.md"))
    named = set(re.findall(r"(?:[Pp]ress|[Oo]pen|Go to) \*\*(.+?)\*\*", guides))
    assert {name for name in named if name not in screens} == {"Read 1 as M and 2 as F"}  # which comes from the advice
