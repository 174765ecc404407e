"""Behind a proxy that serves the API under a sub-path, whether or not it strips that."""

import pytest
from pydantic import ValidationError

from hastings_worker.settings import Settings
from tests.service.api.calls import WALK, fetch

ROOT = "/tools/hastings"


def test_every_address_that_it_gives_has_the_sub_path(start_server):
    client = start_server(root_path=f"{ROOT}/", workers=0).client
    bodies = {
        "jobs": {"json": WALK},
        "batches": {"json": {"spec": WALK, "variants": [{}]}},
        "datasets": {"content": "y\n1\n2\n"},
    }
    for passed_on in ("", ROOT):
        for kind, body in bodies.items():
            reply = client.post(f"{passed_on}/v1/{kind}", **body)
            assert reply.headers["location"] == f"{ROOT}/v1/{kind}/{reply.json()['id']}"
            assert fetch(client, reply.headers["location"])["id"] == reply.json()["id"]
        assert fetch(client, f"{passed_on}/openapi.json")["servers"] == [{"url": ROOT}]
        for page in ("/", "/docs", "/static/main.js"):
            assert client.get(passed_on + page).status_code == 200
    assert client.get(ROOT).headers["location"] == f"{ROOT}/"


@pytest.mark.parametrize("path", ["hastings", "//host", "https://host/path", "/a b", "/a\nb"])
def test_a_sub_path_is_only_a_path(path):
    with pytest.raises(ValidationError, match="/tools/hastings"):
        Settings(root_path=path)
