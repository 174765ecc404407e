"""Starting and stopping: what `serve` and `worker` accept, refuse and leave behind."""

import signal
import socket
import stat
import subprocess
from dataclasses import fields

import psutil
import pytest

from hastings_sampler.limits import Limits
from hastings_worker.errors import StartupError, UnavailableError
from hastings_worker.settings import Settings
from hastings_worker.store import Store
from hastings_worker.supervision.private_redis import usable_memory
from tests.support.jobs import finish, get, submit, walk
from tests.support.servers import RedisServer, Server, Workers, free_port, is_alive
from tests.support.waiting import wait_for


def refusal(process):
    with pytest.raises(RuntimeError, match="exited with status"), process:
        pass
    assert "Traceback" not in process.log
    return process.log


def test_serve_keeps_its_folder_to_itself_and_leaves_no_process(start_server, tmp_path):
    server = start_server(workers=0, data_dir=tmp_path / ("a long name, " * 9))
    job_id = submit(server.client, walk())
    assert stat.S_IMODE(server.data_dir.stat().st_mode) == 0o700
    assert "Another `hastings serve`" in refusal(Server(tmp_path / "second", data_dir=server.data_dir))

    for number, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 0), (signal.SIGTERM, 0)):
        children = server.children()
        assert len(children) == 2
        assert get(server.client, job_id)["status"] == "queued"
        server.process.send_signal(number)
        assert server.process.wait() == status
        wait_for(lambda children=children: not any(map(is_alive, children)))
        if number != signal.SIGTERM:
            server.start()


def test_serve_refuses_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Can't listen" in refusal(Server(tmp_path, port=taken.getsockname()[1]))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_listening_beyond_loopback_takes_a_key(host):
    with pytest.raises(StartupError, match="HASTINGS_API_KEYS"):
        Settings(host=host, api_keys=" , ").check_listening()
    Settings(host=host, api_keys="secret").check_listening()


def test_a_containers_limit_counts_as_the_machines_memory(tmp_path):
    limit, machine = tmp_path / "memory.max", psutil.virtual_memory().total
    assert usable_memory([limit]) == machine
    for text, expected in (("max\n", machine), (f"{2**63 - 4096}\n", machine), ("1048576\n", 1 << 20)):
        limit.write_text(text)
        assert usable_memory([limit]) == expected


def test_a_redis_that_evicts_is_refused(tmp_path):
    with RedisServer(tmp_path / "redis", maxmemory_policy="allkeys-lru") as redis:
        assert "noeviction" in refusal(Workers(tmp_path, redis.url))


def test_a_bad_redis_url_is_refused_without_its_password():
    with pytest.raises(StartupError, match="percent-encoded") as raised:
        Store(Settings(redis_url="redis://:hunter2/x@127.0.0.1:6379"))
    assert "hunter2" not in str(raised.value)


def test_redis_with_tls_and_a_password(start_server, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = {"tls_port": port, "tls_cert_file": certificate, "tls_key_file": key, "tls_auth_clients": "no"}
    with RedisServer(tmp_path, bind="127.0.0.1", requirepass="p@ss/word", **tls):
        url = f"rediss://:p%40ss%2Fword@127.0.0.1:{port}/2?ssl_ca_certs={certificate}"
        server = start_server(redis_url=url, log_level="debug")
        assert finish(server.client, submit(server.client, walk()))["status"] == "succeeded"
        server.stop()
        assert "Fword" not in server.log
        with pytest.raises(UnavailableError, match="password"):
            Store(Settings(redis_url=url.replace("word", "wrong", 1))).health()


def test_children_get_the_same_settings(monkeypatch):
    settings = Settings(api_keys="a, b", storage_bytes="1GiB", redis_url="redis://:x@127.0.0.1", max_chains=3)
    for name, value in settings.environment().items():
        monkeypatch.setenv(name, value)
    assert Settings() == settings
    assert Settings().limits == Limits(max_chains=3)


def test_every_limit_is_a_setting_and_every_setting_is_in_the_manual(request):
    assert {field.name for field in fields(Limits)} <= set(Settings.model_fields)
    manual = (request.config.rootpath / "docs" / "deployment.md").read_text()
    assert [name for name in Settings().environment() if f"`{name}`" not in manual] == []
