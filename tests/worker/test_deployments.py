"""What is acknowledged is kept, on the Redis servers that operators really have."""

import errno
import fcntl
import shutil
from contextlib import closing

import numpy as np
import pytest

from hastings_sampler.table import Column
from hastings_worker import disk
from hastings_worker.conda import install_package
from hastings_worker.errors import StartupError, StoreFullError
from hastings_worker.settings import Settings
from hastings_worker.store import JobFilter, Store
from hastings_worker.store.permissions import RULES
from hastings_worker.supervision.private_redis import private_redis
from tests.support import jobs
from tests.support.servers import RedisServer
from tests.worker.records import OWNER, commit, new_job, run_to_end, submit


@pytest.fixture(scope="module")
def redis_724(request):
    """It has WAITAOF, and writes a round number from Lua as 1e+8."""
    prefix = request.config.cache.mkdir("redis-7.2.4")
    if not (program := prefix / "bin" / "redis-server").exists():
        try:
            install_package("redis-server ==7.2.4", prefix)
        except StartupError as error:
            pytest.skip(f"needs conda-forge: {error}")
    return program


def test_a_package_that_cannot_be_installed_is_named(tmp_path):
    with pytest.raises(StartupError, match=r"Could not install redis-server ==\[ from conda-forge: \w"):
        install_package("redis-server ==[", tmp_path)


def opened(redis, **settings):
    return closing(Store(Settings(redis_url=redis.url, **settings)))


def contents(store):
    listed = store.jobs.page(OWNER, JobFilter()).jobs
    return [(job.id, job.status) for job in listed], store.datasets.list(OWNER)


def changes(store):
    """Makes one change of each kind, pausing after each."""
    job_id = submit(store)
    yield
    store.jobs.cancel(OWNER, job_id)
    yield
    store.jobs.extend(OWNER, job_id, 5)
    yield
    store.jobs.delete(OWNER, job_id)
    yield
    batch = store.batches.submit(OWNER, [new_job(), new_job()])
    yield
    store.batches.delete(OWNER, batch.id)
    yield
    dataset = store.datasets.add(OWNER, {"y": Column("y", "number", np.zeros(9000), (), None)}, {})
    yield
    store.datasets.delete(OWNER, dataset.id)
    yield


def test_a_power_cut_undoes_no_change_and_each_costs_one_sync(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(disk, "sync", lambda path: synced.append((path.name, path.stat().st_size)))
    with RedisServer(tmp_path / "live") as redis, opened(redis) as store:
        states = [contents(store) for _ in changes(store)]
        assert len(synced) == len(states)
        submit(store)
        run_to_end(store)
        assert len(synced) == len(states) + 1
    for number, (state, (name, size)) in enumerate(zip(states, synced.copy(), strict=False)):
        folder = shutil.copytree(redis.folder / "appendonlydir", tmp_path / str(number) / "appendonlydir")
        # Some of what followed reached the disk, and then only the file's length did.
        (folder / name).write_bytes((folder / name).read_bytes()[: size + 11 * number] + bytes(100_000))
        with (
            private_redis(Settings(data_dir=folder.parent)),
            RedisServer(folder.parent) as restarted,
            opened(restarted) as store,
        ):
            assert contents(store) == state


def test_a_sync_that_fails_is_not_acknowledged(store, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(disk, "sync", fail)
    with pytest.raises(StoreFullError, match="Input/output"):
        submit(store)


def test_macos_flushes_the_drives_cache(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    disk.sync(tmp_path)
    assert commands == [51]


@pytest.mark.parametrize("later", [False, True])
def test_under_everysec_a_change_waits_for_redis_to_sync(tmp_path, request, later):
    program = request.getfixturevalue("redis_724") if later else None
    with RedisServer(tmp_path, program=program, appendfsync="everysec") as redis, opened(redis) as store:
        began = redis.client.time()[0]
        # Redis syncs once in a second, so it can't have synced all three in the same one.
        for _ in range(3):
            submit(store)
        assert redis.client.time()[0] > began


def test_round_numbers_reach_redis_as_integers(tmp_path, redis_724):
    with RedisServer(tmp_path, program=redis_724, maxmemory=10**12) as redis, opened(redis) as store:
        store.check_server()
        job_id, tasks = submit(store, draws=10**8), store.tasks("worker")
        claim = tasks.claim()
        assert claim.round.draws == 10**8
        commit(tasks, claim, 3, done=False)
        assert store.jobs.get(OWNER, job_id).draws_available == 3


@pytest.mark.parametrize(
    ("taken", "named"),
    [
        ("resetchannels", "lacks &hastings:* &rq:*."),
        ("resetkeys ~hastings:*", "lacks ~rq:*."),
        ("-@dangerous", "lacks +info."),
        ("-hsetnx -blmove", "lacks +blmove +hsetnx."),
        ("-@scripting", "'eval'"),
    ],
)
def test_a_user_that_lacks_a_permission_is_refused_at_the_start(store, redis_url, taken, named):
    store.redis.execute_command("ACL", "SETUSER", "few", "reset", "on", ">x", *f"{RULES} {taken}".split())
    with pytest.raises(StartupError) as raised:
        Store(Settings(redis_url=redis_url.replace("//", "//few:x@"))).check_server()
    assert named in str(raised.value)


def test_the_manuals_permissions_are_enough(start_server, tmp_path, request):
    assert RULES in (request.config.rootpath / "docs" / "deployment.md").read_text()
    with RedisServer(tmp_path, appendfsync="always") as redis:
        redis.client.execute_command("ACL", "SETUSER", "enough", "on", ">x", *RULES.split())
        server = start_server(redis_url=redis.url.replace("//", "//enough:x@"))
        assert jobs.finish(server.client, jobs.submit(server.client, jobs.walk()))["status"] == "succeeded"
        server.stop()
        assert {entry["object"] for entry in redis.client.acl_log()} == {"config|get"}


def test_the_port_that_kubernetes_sets_for_a_service_is_not_ours(monkeypatch):
    monkeypatch.setenv("HASTINGS_PORT", "tcp://10.0.0.11:80")
    assert Settings().port == 8000
