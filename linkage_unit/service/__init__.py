"""The rules of a project, free of HTTP. Each call is refused and changes nothing, or is durable when it returns."""

from dataclasses import dataclass

from linkage_unit.jobs.worker import Worker
from linkage_unit.settings import Settings
from linkage_unit.store import Store


@dataclass(frozen=True)
class Unit:
    """One running linkage unit: what every call of the service needs."""

    settings: Settings
    store: Store
    worker: Worker
