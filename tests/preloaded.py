"""What every process of `tests.forking` starts with: the imports, the compiled kernels and the page's templates.

Nothing here may leave a thread running, since a fork has none. Importing polars does not start its pool.
"""

import gc
from importlib import import_module
from pkgutil import walk_packages

from tests.speedups import clean_the_probes_once, collect_rarely, derive_each_key_once

# Dask reads its variables as it is imported. The other two are scripts.
LEFT_OUT = ("linkage_unit.jobs.cluster", "linkage_unit.store.migrations.", "data_owner.__main__")
# Each child imports the main module again, which is pytest's. The rest are imported only at their first use.
LIBRARIES = (
    "pytest",
    "anyio._backends._asyncio",
    "httpcore",
    "rich.progress",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "uvicorn.protocols.http.auto",
)

collect_rarely()
for name in ("tests.forking", *LIBRARIES):
    import_module(name)
for package in ("data_owner", "linkage_unit"):
    for module in walk_packages(import_module(package).__path__, f"{package}."):
        if not module.name.startswith(LEFT_OUT):
            import_module(module.name)

import_module("linkage_unit.matching.pipeline").warm_up()
import_module("linkage_unit.matching.pipeline").warm_up(filters=True)
import_module("sqlalchemy.orm").configure_mappers()
import_module("protocol.text").to_ascii("é")  # which unpacks its table
import_module("chardet").detect("Müller".encode("cp1252"))  # which loads its models
templates = import_module("data_owner.web.screens")._TEMPLATES
for name in templates.list_templates():
    templates.get_template(name)
derive_each_key_once()
clean_the_probes_once()
gc.freeze()  # or each child's collector would write to, and so copy, every page of the parent
