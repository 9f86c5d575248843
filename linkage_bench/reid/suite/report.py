"""Grades as Markdown for a terminal, and as one page that needs no network and runs no script."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from jinja2 import Environment, PackageLoader, StrictUndefined

from linkage_bench.reid.methods import Disjoining, Masking
from linkage_bench.reid.suite.grading import Grade
from linkage_bench.reid.suite.layout import Manifest, Problem

_TITLES = {
    Problem.RECORDS: "Records, common variables",
    Problem.DISJOINT: "Records, no common variables",
    Problem.VARIABLES: "Variables, one to one",
    Problem.DECOMPOSITION: "Variable decomposition, one to many",
    Problem.SCHEMAS: "Schemas, many to many",
}
_LEVEL_MEANINGS = {
    Masking.NOISE: "noise, in standard deviations",
    Masking.CORRELATED_NOISE: "noise, in standard deviations",
    Masking.RANK_SWAP: "widest swap, % of the records",
    Masking.MICROAGGREGATE: "least size of a group",
    Masking.FUZZY_MICROAGGREGATE: "records behind a centre",
    Masking.RECODE: "steps up the hierarchy",
    Disjoining.SPLIT: "from strong to weak correlations across",
    Disjoining.AUTOENCODER: "hidden neurons",
    "people": "chance of an error in each field",
    "damage": "share of the words damaged",
    "changes": "splits and merges in each table",
}
_SYNTHETIC_LEVEL = "noise added before synthesis"
_MARKUP = re.compile(r"[\\|<>&\[\]*`]")  # in a solver's name, these would end its cell or be read as tags and links


@dataclass(frozen=True)
class Panel:
    """One series. Each solver has its grades at each level, one for each repeat."""

    problem: Problem
    series: str
    solvers: dict[str, dict[float, list[Grade]]]

    @property
    def levels(self) -> list[float]:
        """The series' levels, from easy to hard."""
        return list(next(iter(self.solvers.values())))

    @property
    def level_meaning(self) -> str:
        return _LEVEL_MEANINGS.get(self.series, _SYNTHETIC_LEVEL)

    def means(self, solver: str, measure: str = "score") -> list[float]:
        return [fmean(getattr(grade, measure) for grade in repeats) for repeats in self.solvers[solver].values()]


def panels(manifest: Manifest, grades: Mapping[str, Sequence[Grade]]) -> list[Panel]:
    """A panel for each series that has grades, in the manifest's order. `grades` is keyed by solver."""
    found = {(task.problem.value, task.series): Panel(task.problem, task.series, {}) for task in manifest.tasks}
    for solver, its_grades in grades.items():
        for grade in its_grades:
            by_level = found[grade.problem, grade.series].solvers.setdefault(solver, defaultdict(list))
            by_level[grade.level].append(grade)
    return [panel for panel in found.values() if panel.solvers]


def as_markdown(every_panel: Sequence[Panel]) -> str:
    """A table with each solver's mean score at each level of each series."""
    lines = [["problem", "series", "levels, easy to hard", "solver", "scores"], ["---"] * 5]
    for panel in every_panel:
        levels = ", ".join(f"{level:g}" for level in panel.levels)
        for solver in panel.solvers:
            scores = ", ".join(f"{score:z.2f}" for score in panel.means(solver))
            lines.append([panel.problem, panel.series, levels, _MARKUP.sub(r"\\\g<0>", solver), scores])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_html(manifest: Manifest, grades: Mapping[str, Sequence[Grade]]) -> str:
    """The whole report as one page. `grades` is keyed by solver."""
    pages = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return pages.get_template("report.html").render(
        manifest=manifest,
        titles=_TITLES,
        panels=panels(manifest, grades),
        grades=grades,
        fmean=fmean,
        two_places="{:z.2f}".format,
    )
