"""Running a mix of jobs through faults, and judging what comes out against `sample()`."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice

import httpx
import numpy as np
import redis

from hastings_sampler import sample
from hastings_worker.store.address import connect
from tests.support.jobs import ENDED, as_array, walk
from tests.support.waiting import wait_for


def mixed_specs(count, seed, weight=1):
    """Small, long, wide, large and open-ended jobs. `weight` scales the work of the long ones."""
    kinds = [
        walk(chains=1, draws=5000),
        walk(chains=8, draws=200, thin=20_000 * weight),
        walk(chains=100, draws=50, thin=5000 * weight, burn_in=300, keep_burn_in=True),
        walk(chains=32, draws=20_000),
        {"target": {"name": "banana"}, "chains": 8, "until": {"ess": 2000}},
    ]
    choices = random.Random(seed)
    return [kinds[number % len(kinds)] | {"seed": choices.getrandbits(32)} for number in range(count)]


@dataclass
class Witness:
    """A client that retries through outages, and remembers every promise that it was made."""

    client: httpx.Client
    specs: dict = field(default_factory=dict)
    seen: dict = field(default_factory=dict)
    wrongs: list = field(default_factory=list)
    # After a failover the latest draws may be missing, until they have been made again.
    may_rewind: bool = False
    submitted: int = 0

    def attempt(self, method, path, **options):
        """The reply, or None during an outage."""
        with suppress(httpx.TransportError):
            reply = self.client.request(method, path, **options)
            if reply.status_code not in (503, 507):
                return reply.raise_for_status()
        return None

    def insist(self, method, path, **options):
        return wait_for(lambda: self.attempt(method, path, **options))

    def submit(self, spec):
        self.submitted += 1
        headers = {"Idempotency-Key": f"job-{self.submitted}"}
        job_id = self.insist("POST", "/v1/jobs", json=spec, headers=headers).json()["id"]
        self.specs[job_id] = spec
        return job_id

    def delete(self, job_id):
        """`judge` counts it against the service if it comes back."""
        try:
            self.insist("DELETE", f"/v1/jobs/{job_id}")
        except httpx.HTTPStatusError as error:
            # An attempt whose reply was lost may have done it.
            if error.response.status_code != 404:
                raise
        del self.specs[job_id]

    def peek(self, job_id):
        """Read the draws so far, if the service answers. They must extend those read before."""
        if reply := self.attempt("GET", f"/v1/jobs/{job_id}/samples?format=npy&chains=0"):
            self._compare(job_id, as_array(reply))

    def _compare(self, job_id, draws):
        earlier = self.seen.get(job_id, draws[:, :0])
        common = min(earlier.shape[1], draws.shape[1]) if self.may_rewind else earlier.shape[1]
        if not np.array_equal(draws[:, :common], earlier[:, :common]):
            self.wrongs.append(f"{job_id}: draws that had been read were lost or changed")
        self.seen[job_id] = max(draws, earlier, key=np.size)

    def judge(self):
        """Wait for every job, and give all that differs from a quiet day."""
        for job_id, spec in self.specs.items():
            job = wait_for(lambda job_id=job_id: self._ended(job_id), 1800)
            draws = as_array(self.insist("GET", f"/v1/jobs/{job_id}/samples?format=npy"))
            self._compare(job_id, draws[:1])
            if job["status"] != "succeeded":
                self.wrongs.append(f"{job_id}: {job['status']}, {job['error']}")
            elif draws.tobytes() != sample(spec, cores=1).samples.tobytes():
                self.wrongs.append(f"{job_id}: the draws differ from those of sample()")
        if (stored := self._count_stored()) != len(self.specs):
            self.wrongs.append(f"{len(self.specs)} jobs were submitted and {stored} are stored")
        return self.wrongs

    def _ended(self, job_id):
        job = self.insist("GET", f"/v1/jobs/{job_id}?wait=1").json()
        return job["status"] in ENDED and job

    def _count_stored(self):
        page = self.insist("GET", "/v1/jobs").json()
        count = len(page["jobs"])
        while page["next_cursor"]:
            page = self.insist("GET", "/v1/jobs", params={"cursor": page["next_cursor"]}).json()
            count += len(page["jobs"])
        return count


class Saboteur:
    """Faults for the processes of one `hastings serve`, and for its pair of Redis servers if it has one."""

    def __init__(self, server, choices, pair=None):
        self._server = server
        self._choices = choices
        self._pair = pair
        roles = ("worker", "api", "redis")
        self.faults = {
            **{f"kill {role}": partial(self._kill, role) for role in roles},
            **{f"pause {role}": partial(self._pause, role) for role in roles},
            "cut connections": self._cut,
            "kill everything": self._restart,
        }
        if pair is not None:
            self.faults |= {"kill redis": pair.fail_over, "switch redis": pair.switch_over}

    def _pid(self, role):
        if role == "redis" and self._pair is not None:
            return self._choices.choice([self._pair.primary, self._pair.replica]).process.pid
        return self._choices.choice(wait_for(lambda: self._server.children(role)))

    def _kill(self, role):
        with suppress(ProcessLookupError):
            os.kill(self._pid(role), signal.SIGKILL)

    def _pause(self, role):
        with suppress(ProcessLookupError):
            os.kill(pid := self._pid(role), signal.SIGSTOP)
            # Sometimes for longer than a lease.
            time.sleep(self._choices.uniform(0.2, 1.6) * float(self._server.settings["lease_seconds"]))
            os.kill(pid, signal.SIGCONT)

    def _restart(self):
        """That includes whatever is moving blocks to the archive."""
        self._server.kill()
        self._server.launch()

    def _cut(self):
        with suppress(redis.ConnectionError, StopIteration), connect(self._server.redis_url) as client:
            client.client_kill_filter(_type="normal")
            client.client_kill_filter(_type="pubsub")


def storm(server, specs, faults, seed, report=lambda line: None, pair=None, more=()):
    """Submit the jobs from one thread while another strikes: `faults` times, or once in each way if that is
    None. `more` has further faults by name. Gives the witness, who has yet to judge."""
    choices, witness = random.Random(seed), Witness(server.client, may_rewind=pair is not None)
    kinds = Saboteur(server, random.Random(seed + 1), pair).faults | dict(more)
    schedule = list(islice(cycle(reversed(kinds)), faults or len(kinds)))
    choices.shuffle(schedule)
    with ThreadPoolExecutor(1) as pool:
        for number, fault in enumerate(schedule):
            wave = specs[number * len(specs) // len(schedule) : (number + 1) * len(specs) // len(schedule)]
            client = pool.submit(_use, witness, wave)
            time.sleep(choices.uniform(0, 0.4))
            kinds[fault]()
            client.result()
            report(f"{number + 1:4} {fault}")
            # So that the next fault finds work in progress, not processes that are still starting.
            wait_for(server.is_ready)
    return witness


def _use(witness, specs):
    passing = witness.submit(walk(chains=32, draws=5000))
    for spec in specs:
        witness.submit(spec)
    for job_id in list(witness.specs)[-10:]:
        witness.peek(job_id)
    witness.delete(passing)
