"""What every process of `tests.forking` starts with: the imports of both commands, and the compiled kernels.

Nothing here may leave a thread running, since a fork has none. Importing polars does not start its pool.
"""

from importlib import import_module

from linkage_unit.matching.pipeline import warm_up

for name in (
    "pytest",  # each child imports the main module again
    "tests.forking",
    "linkage_unit.cli",
    "linkage_unit.api.server",
    "linkage_unit.jobs.job",
    "data_owner.cli.link",
    "data_owner.cli.project",
    "data_owner.cli.export",
    "data_owner.project.steps",
    "data_owner.web.server",
):
    import_module(name)
warm_up()
