"""Jobs and slices written out by hand, to put the store through states that a sampler seldom reaches."""

import numpy as np

from hastings_sampler.limits import Limits
from hastings_sampler.rounds import Ending, Round, ShardReport, Slice
from hastings_worker.store import Definition, NewJob
from hastings_worker.store.tasks import Effort, ShardView

OWNER = "owner"
BRIEFLY = Effort(0.001, go_on=False)


def new_job(draws=10, shards=(2,), columns=1, labels=None, dataset=None, goal=None):
    names = tuple(f"x[{column}]" for column in range(columns))
    definition = Definition(7, names, (False,) * columns, tuple(shards), labels or {}, Limits())
    return NewJob(b'{"target": {}}', definition, dataset, goal or draws, Round("sample", draws, 1), {}, 1000)


def submit(store, owner=OWNER, **options):
    return store.jobs.submit(owner, new_job(**options))


def commit(tasks, claim, draws, *, done, burn_in=None, effort=BRIEFLY, checkpoint=b"state", statistics=None):
    """Commit an array (chain, draw, column), or that many draws of zeros for a job of the default shape."""
    values = np.zeros((2, draws, 2)) if isinstance(draws, int) else draws
    chains = len(values)
    report = ShardReport(values.shape[1], 0, values.shape[1], [1.0] * chains, [0.0] * chains)
    result = Slice(
        checkpoint, report, values, values[:, :0] if burn_in is None else burn_in, done, statistics or {}
    )
    return tasks.commit_slice(
        claim, effort, result, ShardView(0.5, ([0.25] * chains, [0.5] * chains), None, None)
    )


def summary_of(draws):
    return {"columns": {}, "passed": True, "findings": [], "ess": 5.0, "rhat": 1.0, "draws": draws}


def conclude(tasks, decision=None):
    """Claim the lead, and commit a check with this decision."""
    claim = tasks.claim()
    assert claim.shard is None
    tasks.commit_decision(claim, BRIEFLY, decision or Ending(), {}, summary_of(claim.round.draws))


def run_to_end(store, draws=10):
    """Finish the job of the default shape that is first in the queue."""
    tasks = store.tasks("worker")
    claim = tasks.claim()
    lead = commit(tasks, claim, draws, done=True, effort=Effort(0.001, go_on=True))
    tasks.commit_decision(lead, BRIEFLY, Ending(), {}, summary_of(claim.round.draws))
    return claim.job


def leftovers(store):
    """The keys, beyond the store's own accounts, that are in Redis."""
    accounts = {"format", "totals", "counters", "statuses", "bytes", "pinned", "served", "workers", "held"}
    return [name for name in store.redis.keys("hastings:*") if name.decode().split(":")[1] not in accounts]
