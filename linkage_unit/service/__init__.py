"""The rules of a project, free of HTTP. Each call is refused and changes nothing, or is durable when it returns.

Every project takes the same steps: it is created and joined (`projects`), its parties agree on a key (`handshake`)
and send their people (`submissions`), and they watch it (`status`) until they can fetch what a run has made
(`results`). Two owners who want pairs are the smallest case: one partner, one submission each, and one run.
"""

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
