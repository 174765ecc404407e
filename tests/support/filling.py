"""What must hold while Redis's memory or disk is full, however it was filled."""

from tests.support.faults import Witness
from tests.support.jobs import samples, wait_until, walk
from tests.support.waiting import wait_for


def survive_filling(client, filled, cause):
    """`filled` is a context manager for the time without room, and `cause` a word of its refusals."""
    witness = Witness(client)
    done = witness.submit(walk())
    wait_until(client, done, lambda job: job["status"] == "succeeded")
    before = samples(client, done)
    running = witness.submit(walk(chains=8, draws=20_000, thin=1000))
    wait_until(client, running, lambda job: job["draws_available"] > 0)
    witness.peek(running)

    with filled:
        waiting = wait_until(
            client, running, lambda job: (job["waiting"] or {}).get("reason") == "store_full"
        )
        assert waiting["status"] == "running"
        refusal = client.post("/v1/jobs", json=walk())
        assert refusal.status_code == 507
        assert cause in refusal.json()["detail"]
        assert (samples(client, done) == before).all()
        witness.peek(running)

    wait_for(lambda: client.get("/readyz").is_success)
    witness.submit(walk(seed=2))
    assert witness.judge() == []
