"""Runs every code block of the README and the manual, and every spec in examples/.

A page's blocks run in order, in one folder that holds a copy of examples/:

- `python` blocks share a namespace, and `bash` blocks their variables. Both talk to a live server.
- `json` and `toml` blocks must parse, and one with a target must succeed as a job.
- A block with `title="name"` is saved under that name instead, for later blocks to use.
- `sh` blocks install or start the service, which other tests do. `text` blocks are output.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from hastings_service.client import ApiError, Client
from tests.support.servers import Server

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
USUAL_ADDRESS = re.compile(r"http://(127\.0\.0\.1|localhost):8000")
PARSERS = {"json": json.loads, "toml": tomllib.loads}

# A refused request must fail the block, and a command without --url must reach the test's server.
SHELL_SCRIPT = """
set -aeuo pipefail
curl() {{ if [[ $* == *--fail* ]]; then command curl "$@"; else command curl --fail -S "$@"; fi; }}
hastings() {{
    if [ "$1" = run ]; then command hastings "$@"; else HASTINGS_URL={url} command hastings "$@"; fi
}}
{code}
env -0 > .variables
"""


class Reader:
    """Follows a page as its reader would, in the current folder."""

    def __init__(self, url):
        self.url = url
        self.namespace = {}
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith("HASTINGS_")
        }
        self.variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def follow(self, info, code):
        code = USUAL_ADDRESS.sub(self.url, code)
        language = info.partition(" ")[0]
        if title := re.search(r'title="([^"]+)"', info):
            Path(title[1]).write_text(code, encoding="utf-8")
        elif language in PARSERS:
            self.submit(PARSERS[language](code))
        elif language == "python":
            Path(".block.py").write_text(code, encoding="utf-8")
            self.namespace = runpy.run_path(".block.py", self.namespace, "__main__")
        elif language == "bash":
            self.shell(code)
        else:
            assert language in ("sh", "text"), f"Nothing runs a block marked {info!r}."

    def submit(self, document):
        if isinstance(document, dict) and "target" in document:
            with Client(self.url) as client:
                client.run(document, timeout=300, progress=False).delete()

    def shell(self, code):
        script = SHELL_SCRIPT.format(url=self.url, code=code)
        done = subprocess.run(["bash", "-c", script], env=self.variables, capture_output=True, timeout=300)
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-3000:]
        self.variables = dict(
            entry.split("=", 1) for entry in Path(".variables").read_text().split("\0")[:-1]
        )


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    """The manual deletes jobs by filter, so it can't share a server."""
    with Server(tmp_path_factory.mktemp("server"), workers=2) as server:
        yield server


@pytest.fixture
def reader(own_server, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("HASTINGS_URL", own_server.url)
    return Reader(own_server.url)


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, reader):
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type in ("fence", "code_block"):
            try:
                reader.follow(block.info, block.content)
            except Exception as error:
                error.add_note(f"In the block at {page.relative_to(ROOT)}:{block.map[0] + 1}")
                raise


@pytest.mark.parametrize(
    ("info", "code"),
    [
        ("python", "raise ValueError"),
        ("bash", "false | cat\necho on"),
        ("bash", "curl -s http://127.0.0.1:8000/v1/jobs/none"),
        ("json", '{"target": {"name": "none"}}'),
        ("toml", "[unclosed"),
        ("", "unmarked"),
    ],
)
def test_a_broken_block_is_noticed(info, code, reader):
    with pytest.raises((ValueError, AssertionError, ApiError)):
        reader.follow(info, code)


def test_the_manual_runs_every_example():
    pages = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [path.name for path in ROOT.glob("examples/*") if f"examples/{path.name}" not in pages] == []


def test_every_link_between_pages_leads_somewhere():
    def anchors(page):
        tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
        titles = [text.content for start, text in pairwise(tokens) if start.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            linked = page.parent / path if path else page
            if not linked.exists() or (anchor and anchor not in anchors(linked)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
