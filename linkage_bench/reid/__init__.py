"""A benchmark for re-identification methods, after Torra and Domingo-Ferrer.

docs/measurements/reidentification.md describes it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from linkage_bench.reid.baselines import run_baselines
    from linkage_bench.reid.masking import mask
    from linkage_bench.reid.suite.grading import Grade, grade
    from linkage_bench.reid.suite.writing import disjoin, write_suite
    from linkage_bench.reid.synthesis import synthesize

__all__ = ["Grade", "disjoin", "grade", "mask", "run_baselines", "synthesize", "write_suite"]

_MODULES = {
    "Grade": "suite.grading",
    "disjoin": "suite.writing",
    "grade": "suite.grading",
    "mask": "masking",
    "run_baselines": "baselines",
    "synthesize": "synthesis",
    "write_suite": "suite.writing",
}


def __getattr__(name: str) -> object:
    """Names load on first use, so that masking a file waits for neither scikit-learn nor numba."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
