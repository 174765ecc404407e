"""Running a mix of jobs through faults, and judging what comes out against `sample()`."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import numpy as np
import redis

from hastings_sampler import sample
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
        headers = {"Idempotency-Key": f"job-{len(self.specs)}"}
        job_id = self.insist("POST", "/v1/jobs", json=spec, headers=headers).json()["id"]
        self.specs[job_id] = spec
        return job_id

    def peek(self, job_id):
        """Read the draws so far, if the service answers. They must extend those read before."""
        if reply := self.attempt("GET", f"/v1/jobs/{job_id}/samples?format=npy&chains=0"):
            self._compare(job_id, as_array(reply))

    def _compare(self, job_id, draws):
        earlier = self.seen.get(job_id, draws[:, :0])
        if not np.array_equal(draws[:, : earlier.shape[1]], earlier):
            self.wrongs.append(f"{job_id}: draws that had been read were lost or changed")
        self.seen[job_id] = draws

    def judge(self):
        """Wait for every job, and give all that differs from a quiet day."""
        for job_id, spec in self.specs.items():
            job = wait_for(lambda job_id=job_id: self._ended(job_id), 1800)
            draws = as_array(self.insist("GET", f"/v1/jobs/{job_id}/samples?format=npy"))
            self._compare(job_id, draws[:1])
            if job["status"] != "succeeded":
                self.wrongs.append(f"{job_id}: {job['status']}, {job['error']}")
            elif draws.tobytes() != sample(spec).samples.tobytes():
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
    """Faults for the processes of one `hastings serve`."""

    FAULTS = (
        *(f"{action} {role}" for action in ("kill", "pause") for role in ("worker", "api", "redis")),
        "cut connections",
        "kill everything",
    )

    def __init__(self, server, choices):
        self._server = server
        self._choices = choices

    def strike(self, fault):
        action, role = fault.split()
        if action == "cut":
            self._cut()
        elif role == "everything":
            self._server.kill()
            self._server.launch()
        else:
            pid = self._choices.choice(wait_for(lambda: self._server.children(role)))
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if action == "kill" else signal.SIGSTOP)
                if action == "pause":
                    # Sometimes for longer than a lease.
                    time.sleep(
                        self._choices.uniform(0.2, 1.6) * float(self._server.settings["lease_seconds"])
                    )
                    os.kill(pid, signal.SIGCONT)

    def _cut(self):
        with (
            suppress(redis.ConnectionError, StopIteration),
            redis.Redis.from_url(self._server.redis_url) as client,
        ):
            client.client_kill_filter(_type="normal")
            client.client_kill_filter(_type="pubsub")


def storm(server, specs, faults, seed, report=lambda line: None):
    """Submit the jobs from one thread while another strikes. Gives what went wrong."""
    choices, witness = random.Random(seed), Witness(server.client)
    saboteur = Saboteur(server, random.Random(seed + 1))
    schedule = [Saboteur.FAULTS[number % len(Saboteur.FAULTS)] for number in range(faults)]
    choices.shuffle(schedule)
    with ThreadPoolExecutor(1) as pool:
        for number, fault in enumerate(schedule):
            wave = specs[number * len(specs) // faults : (number + 1) * len(specs) // faults]
            client = pool.submit(_submit_and_peek, witness, wave)
            time.sleep(choices.uniform(0, 0.4))
            saboteur.strike(fault)
            client.result()
            report(f"{number + 1:4} {fault}")
            # So that the next fault finds work in progress, not processes that are still starting.
            wait_for(server.is_ready)
    return witness.judge()


def _submit_and_peek(witness, specs):
    for spec in specs:
        witness.submit(spec)
    for job_id in list(witness.specs)[-10:]:
        witness.peek(job_id)
