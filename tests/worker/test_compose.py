"""The compose file's commands, run as plain processes on loopback."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from hastings_worker.supervision.redis_program import find_redis_server
from tests.support.jobs import finish, submit, walk
from tests.support.servers import Process, environment_for, free_port
from tests.support.waiting import wait_for

KEY = "a-key-for-the-test"


@pytest.fixture
def compose(request):
    return (request.config.rootpath / "docker-compose.yml").read_text()


def test_only_the_api_is_published_and_it_needs_a_key(compose, request):
    services = yaml.safe_load(compose)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert services["api"]["environment"]["HASTINGS_API_KEYS"].startswith("${HASTINGS_API_KEYS:?")
    assert services["redis"]["volumes"]
    for name in ("api", "worker"):
        assert services[name]["volumes"] == ["archive:/archive"]
        assert services[name]["environment"]["HASTINGS_ARCHIVE_URL"] == "file:///archive"
    assert re.findall(r"^USER (.+)", (request.config.rootpath / "Dockerfile").read_text(), re.M) == ["10001"]


def test_its_services_become_healthy_and_run_a_job(compose, tmp_path):
    ports = {"8000": str(free_port()), "6379": str(free_port())}
    text = re.sub("|".join(ports), lambda port: ports[port[0]], compose)
    text = re.sub(r"\$\{HASTINGS_API_KEYS:\?.*?\}", KEY, text)
    text = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text.replace(":-}", ":-''}"))
    text = text.replace("file:///archive", (tmp_path / "archive").as_uri())
    (tmp_path / "archive").mkdir()
    text = text.replace("//redis:", "//127.0.0.1:").replace("0.0.0.0", "127.0.0.1")
    services = yaml.safe_load(text.replace("redis-server,", "redis-server, --bind, 127.0.0.1,"))["services"]
    path = os.pathsep.join(
        [str(Path(sys.executable).parent), str(find_redis_server().parent), os.environ["PATH"]]
    )

    with ExitStack() as stack:
        for name in ("redis", "api", "worker"):
            service = services[name]
            environment = (
                environment_for({"port": ports["8000"]}) | {"PATH": path} | service.get("environment", {})
            )

            def is_healthy(check=service["healthcheck"]["test"][1:], environment=environment):
                return subprocess.run(check, env=environment, capture_output=True).returncode == 0

            assert not is_healthy()
            stack.enter_context(Process(tmp_path / name, service["command"], environment))
            wait_for(is_healthy)
        client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{ports['8000']}", timeout=120))
        assert client.get("/v1/jobs").status_code == 401
        client.headers["Authorization"] = f"Bearer {KEY}"
        assert finish(client, submit(client, walk()))["status"] == "succeeded"
