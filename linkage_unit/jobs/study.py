"""One attempt at a study's run: from sealed submissions and what the last good run kept, to each party's keys."""

from typing import Any

import numpy as np

from linkage_unit.jobs.leases import Lease
from linkage_unit.store import Store
from linkage_unit.store.generations import Generation
from linkage_unit.store.people import Changes, current_people, first_variants


def run_study(store: Store, lease: Lease, conditions: dict[str, Any]) -> None:
    """Clusters the parties' current people under the job's `conditions`, and records the verdict.

    It writes only to the lease's own folder, which nobody reads until the verdict names it.
    """
    from linkage_unit.matching.clusters import Holding, cluster  # the compiler loads in the background

    terms, written = lease.terms, lease.generation
    with store.database.read() as session:
        sealed = [(submission.position, Changes.of(session, submission)) for submission in lease.submissions]
    lease.renew()  # the lists are complete only if the run was still ours

    holdings, changed = [], {}
    for party in lease.parties:
        changes = [change for position, change in sealed if position == party.position]
        records = current_people(store.folder, party, changes, terms.filter_bytes)
        firsts = first_variants(records.refs)
        people = np.cumsum(firsts, dtype=np.uint32) - np.uint32(1)
        holdings.append(Holding(party.name, records.refs[firsts], records.filters, people, party.strangers))
        if changes:
            changed[party.position] = int(firsts.sum())
            if terms.standing:
                written.write_people(party.position, records)
        conditions["on_progress"](0)

    earlier = Generation.of(store.folder, lease.last_good_run).read_memory() if lease.last_good_run else None
    clustering = cluster(holdings, terms, earlier, **conditions)
    results = {
        party.position: written.write_keys(party.position, holding.refs, clustering.keys[party.name])
        for party, holding in zip(lease.parties, holdings, strict=True)
    }
    if terms.standing:
        written.write_memory(clustering.memory)
    lease.succeed(clustering.outcome, results, changed)
