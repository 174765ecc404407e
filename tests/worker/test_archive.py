"""Blobs move to a folder or to a real S3 server, read back the same, and go when they are deleted."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from hastings_sampler.rounds import STATISTICS, Round
from hastings_sampler.table import Column
from hastings_worker import errors
from hastings_worker.settings import Settings
from hastings_worker.store import Store
from hastings_worker.store.blobs import OBJECT_BYTES
from tests.support.s3 import S3Server
from tests.support.servers import RedisServer, environment_for
from tests.worker.records import OWNER, commit, conclude, leftovers, submit

RANDOM = np.random.default_rng(0)
DRAWS = RANDOM.normal(size=(3, 6000, 5))
COLUMNS = range(5)
SHORT, ROOMY = 1, 1 << 30


@dataclass
class Place:
    url: str
    # All that is there, the folders and temporary files of a local one included.
    files: object


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")
        ]:
            patch.delenv(name)
        for name, value in server.variables.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "the archive"
    return Place(root.as_uri(), lambda: list(root.rglob("*")))


@pytest.fixture(params=["folder", "s3"])
def place(request):
    found = request.getfixturevalue(request.param)
    return found if request.param == "folder" else Place(url := found.new_url(), lambda: found.files(url))


@pytest.fixture(scope="module")
def own_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        yield redis


@pytest.fixture
def store(own_redis, place):
    own_redis.client.config_set("maxmemory", ROOMY)
    own_redis.client.flushall()
    with closing(Store(Settings(redis_url=own_redis.url, archive_url=place.url))) as store:
        yield store


def tighten(store):
    """Leave Redis two thirds full, so that all should move, and nothing large enter."""
    store.redis.config_set("maxmemory", int(1.45 * store.redis.info("memory")["used_memory"]))


def move_all(store):
    store.redis.config_set("maxmemory", SHORT)
    while store.mover.move():
        pass
    store.redis.config_set("maxmemory", ROOMY)


def let_time_pass(store):
    """End every lease of the archive."""
    store.redis.config_set("maxmemory", ROOMY)
    store.redis.delete("hastings:moving")
    for name in ("hastings:writing", "hastings:trash"):
        for member in store.redis.zrange(name, 0, -1):
            store.redis.zadd(name, {member: 0})
    while store.archive.empty_trash():
        pass


def running_job(store, cuts=(0, 7, 300, 3000)):
    job_id, tasks = submit(store, draws=6000, shards=(3,), columns=4), store.tasks("worker")
    for start, stop in pairwise(cuts):
        commit(tasks, tasks.claim(), DRAWS[:, start:stop], done=stop == 6000)
    return job_id


def assert_whole(store, job_id, count):
    job = store.jobs.get(OWNER, job_id)
    assert job.draws_available == count
    assert np.array_equal(store.draws.read(job, range(count), columns=COLUMNS), DRAWS[:, :count])


def assert_empty(store, place):
    store.redis.delete("hastings:moving", "hastings:unwritable")
    assert (place.files(), leftovers(store)) == ([], [])
    assert store.usage(OWNER).archived_bytes == store.usage(OWNER).reserved_bytes == 0
    assert int(store.redis.hget("hastings:totals", "pinned")) == 0


def test_nothing_moves_while_there_is_room(store, place):
    running_job(store)
    assert (store.mover.move(), place.files()) == (False, [])


def test_draws_read_the_same_wherever_they_are(store, place):
    job_id, tasks = running_job(store), store.tasks("worker")
    move_all(store)
    assert len(store.redis.keys("hastings:blob:*")) == 1
    commit(tasks, tasks.claim(), DRAWS[:, 3000:], done=True)
    job = store.jobs.get(OWNER, job_id)
    assert_whole(store, job_id, 6000)
    assert np.array_equal(
        store.draws.read(job, range(5, 3100), chains=[2, 0], columns=[3]), DRAWS[[2, 0], 5:3100, 3:4]
    )
    highest = DRAWS[:, : 20 * 256, 1].reshape(3, 20, 256).max(axis=2)
    assert np.array_equal(store.draws.outline(job, range(20), column=1)[1], highest)

    conclude(tasks)
    move_all(store)
    assert store.redis.keys("hastings:blob:*") == []
    assert store.usage(OWNER).archived_bytes > DRAWS.nbytes
    store.jobs.extend(OWNER, job_id, 1)
    conclude(tasks, Round("sample", 6001, 1))
    assert tasks.checkpoint(tasks.claim()) == b"state"
    store.jobs.delete(OWNER, job_id)
    assert_empty(store, place)


@pytest.mark.parametrize("place", ["folder"], indirect=True)
@pytest.mark.parametrize("chains", [1, 3])
def test_small_blocks_are_joined_even_under_a_reader(store, place, monkeypatch, chains):
    job_id, tasks = submit(store, draws=900, shards=(chains,), columns=1), store.tasks("worker")
    values, energy = DRAWS[:chains, :900, :2], DRAWS[:chains, :900, 4].copy()
    energy[:, 310:320] = np.nan
    for start, stop in pairwise([0, 300, *range(310, 400, 10), 900]):
        statistics = {} if start == 310 else {"energy": energy[:, start:stop]}
        commit(
            tasks,
            tasks.claim(),
            values[:, start:stop],
            done=False,
            burn_in=values[:, :1],
            statistics=statistics,
        )
    job, fetch = store.jobs.get(OWNER, job_id), store.draws._blobs.fetch
    outline = store.draws.outline(job, range(3), column=0)
    monkeypatch.setattr(store.draws._blobs, "fetch", lambda spans: move_all(store) or fetch(spans))
    found = store.draws.read(job, range(900), columns=[0, 1, 2 + STATISTICS.index("energy")])
    assert np.array_equal(found, np.dstack([values, energy]), equal_nan=True)
    assert np.array_equal(store.draws.read(job, range(11), burn_in=True), values[:, [0] * 11, :1])
    assert np.allclose(store.draws.outline(job, range(3), column=0), outline, rtol=1e-13)
    assert store.redis.hlen("hastings:archived") == 4, "the draws, the burn-in and two runs of statistics"
    store.jobs.delete(OWNER, job_id)
    assert_empty(store, place)


@pytest.mark.parametrize("moved", [True, False], ids=["moved", "larger than Redis"])
def test_a_table_of_several_objects(store, place, moved):
    values = np.arange(OBJECT_BYTES // 8 + 1000.0)
    store.redis.config_set("maxmemory", ROOMY if moved else 16 << 20)
    dataset = store.datasets.add(OWNER, {"y": Column("y", "real", values)}, {}).id
    move_all(store)
    assert store.redis.keys("hastings:blob:*") == []
    assert np.array_equal(store.datasets.table(OWNER, dataset)["y"].values, values)
    store.datasets.delete(OWNER, dataset)
    assert_empty(store, place)


# Runs one action, and is killed before its Nth dealing with Redis or the archive.
VICTIM = """
import os, signal, sys
import numpy as np
from hastings_sampler.table import Column
from hastings_worker.settings import Settings
from hastings_worker.store import Store, archive, connection, objects
from tests.worker.records import OWNER, commit

def upload(store):
    store.datasets.add(OWNER, {"y": Column("y", "real", np.arange(50_000.0))}, {})

def write(store):
    tasks = store.tasks("victim")
    commit(tasks, tasks.claim(), np.random.default_rng(0).normal(size=(3, 6000, 5))[:, 3000:], done=True)

def fatal(function):
    def call(*arguments, **options):
        global steps
        if (steps := steps - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)
    return call

connection._run = fatal(connection._run)
objects.obstore.put = fatal(objects.obstore.put)
for kind in (objects.Folder, objects.Bucket):
    kind._sync, kind._remove = fatal(kind._sync), fatal(kind._remove)
for line in sys.stdin:
    action, steps, url, job = line.split()
    steps = int(steps)
    if not os.fork():
        store = Store(Settings(archive_url=url))
        {"move": store.mover.move, "upload": lambda: upload(store), "write": lambda: write(store),
         "delete": lambda: store.jobs.delete(OWNER, job)}[action]()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def victim(own_redis, s3):
    options = {"env": environment_for({"redis_url": own_redis.url}), "cwd": Path(__file__).parents[2]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", VICTIM], **options, **pipes) as process:

        def is_killed(*words):
            print(*words, file=process.stdin, flush=True)
            status = int(process.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return bool(status)

        yield is_killed


@pytest.mark.parametrize("action", ["move", "write", "upload", "delete"])
def test_a_kill_at_each_step_loses_nothing_and_leaves_nothing(store, place, victim, action):
    for step in range(20):
        job_id = running_job(store)
        if action == "delete":
            move_all(store)
        tighten(store)
        killed = victim(action, step, place.url, job_id)
        let_time_pass(store)
        store.tasks("victim").hand_back()
        if action != "delete" or step == 0:
            assert_whole(store, job_id, 6000 if action == "write" and not killed else 3000)
            assert killed or store.usage(OWNER).archived_bytes
            move_all(store)
            assert_whole(store, job_id, 6000 if action == "write" and not killed else 3000)
            store.jobs.delete(OWNER, job_id)
        for dataset in store.datasets.list(OWNER):
            assert store.datasets.table(OWNER, dataset.id)["y"].values[-1] == 49_999
            store.datasets.delete(OWNER, dataset.id)
        assert_empty(store, place)
        if not killed:
            break
    assert 4 <= step < 19


@pytest.mark.parametrize("meanwhile", ["deleted", "moved by another", "given up for dead"])
def test_a_slow_move_undoes_itself(store, place, monkeypatch, meanwhile):
    job_id, write = running_job(store), store.archive.objects.write

    def slow_write(*arguments):
        monkeypatch.undo()
        if meanwhile == "deleted":
            store.jobs.delete(OWNER, job_id)
        elif meanwhile == "moved by another":
            store.redis.delete("hastings:moving")
            assert store.mover.move()
        else:
            let_time_pass(store)
        write(*arguments)

    monkeypatch.setattr(store.archive.objects, "write", slow_write)
    store.redis.config_set("maxmemory", SHORT)
    if meanwhile == "given up for dead":
        with pytest.raises(errors.UnavailableError):
            store.mover.move()
    else:
        store.mover.move()
    move_all(store)
    store.archive.empty_trash()
    if meanwhile != "deleted":
        assert_whole(store, job_id, 3000)
        assert sum(str(name).endswith("/0") for name in place.files()) == 1
        store.jobs.delete(OWNER, job_id)
    assert_empty(store, place)


@pytest.mark.parametrize("place", ["folder"], indirect=True)
def test_a_write_whose_reply_is_lost_keeps_its_pack(store, place):
    job_id, tasks = running_job(store), store.tasks("worker")
    claim, send = tasks.claim(), tasks._commit

    def lose_reply(*arguments):
        send(*arguments)
        raise errors.UnavailableError

    tasks._commit = lose_reply
    store.archive._asked_at = -1e9
    tighten(store)
    with pytest.raises(errors.UnavailableError):
        commit(tasks, claim, DRAWS[:, 3000:], done=True)
    let_time_pass(store)
    assert store.usage(OWNER).archived_bytes
    assert_whole(store, job_id, 6000)


@pytest.mark.parametrize("place", ["folder"], indirect=True)
def test_a_missing_archive_is_named_and_its_jobs_can_be_deleted(store, place, own_redis, tmp_path):
    job_id = running_job(store)
    move_all(store)
    with pytest.raises(errors.StartupError, match="HASTINGS_ARCHIVE_URL"):
        Store(Settings(redis_url=own_redis.url)).check_server()
    elsewhere = Settings(redis_url=own_redis.url, archive_url=(tmp_path / "elsewhere").as_uri())
    with (
        pytest.raises(errors.ArchiveGapError, match="lacks some"),
        Store(elsewhere).archive.copying(place.url),
    ):
        pass
    [file] = [path for path in place.files() if path.is_file()]
    for damage in (
        lambda: os.truncate(file, 100_000),
        lambda: os.truncate(file, 0),
        lambda: shutil.rmtree(file.parent),
    ):
        damage()
        with pytest.raises(errors.ArchiveGapError):
            assert_whole(store, job_id, 3000)
    store.check_server()
    store.jobs.delete(OWNER, job_id)
    assert_empty(store, place)


@pytest.mark.parametrize("place", ["folder"], indirect=True)
def test_a_process_with_another_archive_changes_none(store, place, own_redis, tmp_path):
    store.archive.announce()
    stray = Store(Settings(redis_url=own_redis.url, archive_url=(tmp_path / "elsewhere").as_uri()))
    job_id = running_job(store)
    with pytest.raises(errors.UnavailableError, match="another HASTINGS_ARCHIVE_URL"):
        move_all(stray)
    move_all(store)
    stray.jobs.delete(OWNER, job_id)
    assert store.archive.empty_trash()
    assert_empty(store, place)


@pytest.mark.parametrize("place", ["folder"], indirect=True)
def test_a_path_from_redis_stays_within_the_archive(store, place, tmp_path):
    (other := tmp_path / "other").mkdir()
    store.redis.zadd("hastings:trash", {"../other": 0})
    with pytest.raises(errors.FormatError):
        store.archive.empty_trash()
    assert other.exists()


@pytest.mark.parametrize("place", ["s3"], indirect=True)
def test_an_outage_of_s3_passes(store, place, s3):
    deleted = running_job(store, (0, 6000))
    conclude(store.tasks("worker"))
    kept = running_job(store)
    move_all(store)
    s3.kill()
    try:
        with pytest.raises(errors.UnavailableError, match="archive"):
            assert_whole(store, kept, 3000)
        store.jobs.delete(OWNER, deleted)
    finally:
        s3.start()
    let_time_pass(store)
    assert_whole(store, kept, 3000)
    assert all(name.startswith(kept) for name in place.files())


def test_wrong_credentials_or_a_wrong_bucket_stop_the_start(own_redis, s3, monkeypatch):
    own_redis.client.flushall()
    with pytest.raises(errors.StartupError, match="NoSuchBucket"):
        Store(Settings(redis_url=own_redis.url, archive_url="s3://no-such-bucket")).check_server()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(errors.StartupError, match="Can't use the archive"):
        Store(Settings(redis_url=own_redis.url, archive_url=s3.new_url())).check_server()


@pytest.mark.parametrize(
    "url", ["archive", "file://archive", "gs://bucket", "s3://key:secret@bucket", "s3://"]
)
def test_a_url_of_another_form_is_refused(url):
    with pytest.raises(ValueError, match="file:///FOLDER") as refusal:
        Settings(archive_url=url)
    assert "secret" not in str(refusal.value)
