"""The dashboard, used as a person would."""

import json
import re
import subprocess

import numpy as np
from playwright.sync_api import expect

from tests.support.browsing import EXAMPLES, bars, downloaded, press, shown_job, status
from tests.support.jobs import endless, finish, get, samples, submit, walk

MARKUP = (
    """<img src=x onerror="document.title='run'"><a href="/">it's</a> $(echo a) `echo b` %{y} &lt; \\ é"""
)


def copied_spec(page):
    press(page, "Copy as code")
    press(page, "Copy")
    expect(page.get_by_role("dialog")).to_be_hidden()
    command = page.evaluate("navigator.clipboard.readText()")
    last_argument = f'curl() {{ printf %s "${{@: -1}}"; }}\n{command}'
    return json.loads(subprocess.check_output(["bash", "-c", last_argument]))


def test_every_written_example_is_a_valid_spec(visit, server):
    page = visit(server, "/")
    examples = page.evaluate("import('./static/examples.js').then((module) => module.WRITTEN)")
    variants = [example["spec"] for example in examples]
    batch = server.client.post("/v1/batches", json={"spec": {"draws": 1}, "variants": variants})
    assert batch.status_code == 202, batch.text
    server.client.delete(batch.headers["Location"])


def test_errors_are_marked_in_the_spec_and_a_mended_one_runs_from_the_keyboard(visit, server):
    page = visit(server, "/")
    editor = page.get_by_label("Job spec")
    editor.fill('{"target": {"model": ["x ~ nromal(0, 1)",\n "x ~ gama(2, 1)"]}}')
    editor.press("Control+Enter")
    expect(page.locator("mark")).to_have_text(["nromal", "gama"])
    for text, marked, words in [
        ('{"target": {"density": "1"},\n "drwas": 5}', '"drwas": 5', "draws"),
        ('{"target":\n  {"name": gamma}}', "gamma", "not JSON"),
        ('{"target": {"model": ["a = 1\\nb = 2",\n "x ~ nromal(a, b)"]}}', "nromal", "normal"),
    ]:
        editor.fill(text)
        editor.press("Control+Enter")
        expect(page.locator("mark")).to_have_text(marked)
        expect(page.get_by_role("alert")).to_contain_text(words)
    page.get_by_role("button", name="Line 2").press("Enter")
    page.keyboard.type("normal")
    page.keyboard.press("Control+Enter")
    expect(status(page)).to_have_text("Succeeded")


def test_a_running_job_is_drawn_live_and_can_be_cancelled_and_its_code_repeats_it(visit, server):
    job = submit(server.client, endless())
    page = visit(server, f"/#/jobs/{job}", plots=True)
    expect(bars(page).first).to_be_attached()
    expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    expect(status(page)).to_have_text("Cancelled")
    expect(page.get_by_role("region", name="Summary")).to_be_visible()
    assert copied_spec(page) == endless(draws=get(server.client, job)["draws_available"])


def test_more_tabs_than_a_browser_has_connections_all_follow_a_job(visit, server):
    page = visit(server, "/healthz")
    job = submit(server.client, walk(burn_in=10**11))
    tabs = [page, *(page.context.new_page() for _ in range(6))]
    for tab in tabs:
        tab.goto(f"{server.url}/#/jobs/{job}", wait_until="commit")
    for tab in tabs:
        expect(tab.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    for tab in tabs:
        expect(status(tab)).to_have_text("Cancelled")


def test_a_job_is_extended_once_though_the_reply_is_lost_and_its_code_repeats_it(visit, server):
    spec = {"target": walk()["target"], "until": {"ess": 400}, "seed": 1}
    job = submit(server.client, spec)
    draws = finish(server.client, job)["draws_available"] + 150
    page = visit(server, f"/#/jobs/{job}")
    press(page, "Extend")
    page.get_by_label("More draws").fill("150")
    page.route("**/extend", lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("be reached")
    expect(page.get_by_text(f"From {draws:,} draws in each chain")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert finish(server.client, job)["draws_available"] == draws

    again = submit(server.client, copied_spec(page))
    finish(server.client, again)
    np.testing.assert_array_equal(samples(server.client, again), samples(server.client, job))
    press(page, "Delete")
    press(page, "Delete")
    page.wait_for_url("**/#/jobs")
    assert server.client.get(f"/v1/jobs/{job}").status_code == 404


def test_a_page_follows_what_is_done_elsewhere_and_a_download_says_if_it_fails(visit, server):
    job = submit(server.client, walk())
    page = visit(server, f"/#/jobs/{job}")
    expect(page.get_by_text("From 100 draws in each chain")).to_be_visible()
    server.client.post(f"/v1/jobs/{job}/extend", json={"draws": 20}).raise_for_status()
    expect(page.get_by_text("From 120 draws in each chain")).to_be_visible()
    press(page, "Download")
    assert [float(row["x"]) for row in downloaded(page, "Download")] == [*samples(server.client, job).flat]

    press(page, "Download")
    page.route("**/samples?*", lambda route: route.abort(), times=1)
    press(page, "Download")
    expect(page.get_by_role("dialog")).to_contain_text("be reached")
    server.client.delete(f"/v1/jobs/{job}")
    press(page, "Download")
    expect(page.get_by_role("dialog")).to_contain_text("no such job")
    expect(page.get_by_role("main", include_hidden=True)).to_contain_text("no such job")
    expect(page.locator(".tiles")).to_have_count(0)


def test_what_was_typed_outlasts_a_reload_another_page_and_the_examples(visit, server):
    page = visit(server, "/")
    editor, examples = page.get_by_label("Job spec"), page.get_by_label("Example")
    editor.fill(first := '{"target": {"density": "half typed')
    page.reload()
    expect(editor).to_have_value(first)
    page.goto(f"{server.url}/healthz")
    page.go_back()
    expect(editor).to_have_value(first)
    examples.select_option("How many fish?")
    editor.fill(second := editor.input_value().replace("81", "90"))
    examples.select_option("How many fish?")
    expect(editor).to_have_value(re.compile("81"))
    for name, text in [("Draft 1: Two peaks", first), ("Draft 2: How many fish?", second)]:
        examples.select_option(label=name)
        expect(editor).to_have_value(text)


def test_the_list_keeps_its_filter_page_and_ticks_and_hides_no_tick(visit, server):
    stuck = walk(proposal={"kind": "gaussian", "scale": 0.001}, draws=20, labels={"name": "Stuck"})
    batch = server.client.post("/v1/batches", json={"spec": stuck, "variants": [{}] * 26})
    oldest, *_, newest = batch.json()["jobs"]
    assert server.client.get(batch.headers["Location"], params={"wait": 60, "limit": 0}).json()["ended"]
    page = visit(server, "/#/jobs")
    page.get_by_label("Status").select_option("Failed")
    page.get_by_label(f"Compare Stuck {newest[:6]}").check()
    press(page, "Older")
    tick = page.get_by_label(f"Compare Stuck {oldest[:6]}")
    tick.check()
    row = page.get_by_role("row").filter(has=tick)
    expect(row).to_contain_text("Failed checks")
    row.get_by_role("link").click()
    press(page, "Delete")
    page.go_back()
    expect(tick).to_be_checked()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_label("Status")).to_have_value("Failed")
    expect(page.get_by_label(f"Untick Stuck {newest[:6]}")).to_be_visible()
    server.client.delete(f"/v1/jobs/{newest}")
    expect(page.get_by_label(f"Untick Stuck {newest[:6]}")).to_be_hidden()
    expect(page.get_by_role("button", name="Compare")).to_be_disabled()
    server.client.delete(batch.headers["Location"])


def test_markup_stays_text_in_the_page_the_plots_and_copied_code(visit, server):
    spec = walk(labels={"name": MARKUP, "note": MARKUP}, seed=2**62 + 1, keep_burn_in=True)
    page = visit(server, f"/#/jobs/{submit(server.client, spec)}", plots=True)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_text(f"note: {MARKUP}")).to_be_visible()
    assert page.locator("main img").count() == 0

    assert copied_spec(page) == spec
    press(page, "Copy as code")
    page.get_by_label("Python").check()
    copied = {}
    exec(page.get_by_label("Code", exact=True).inner_text(), copied)  # noqa: S102
    assert server.client.get(f"/v1/jobs/{copied['job'].id}?include=spec").json()["spec"] == spec
    press(page, "Close")

    def rename_column(route):
        route.fulfill(json=route.fetch().json() | {"column": MARKUP})

    page.route("**/plots/histogram*", rename_column)
    page.get_by_label("Burn-in").check()
    expect(page.get_by_role("img", name="Distribution").locator(".xtitle")).to_have_text(MARKUP)
    expect(page.get_by_role("img", name="Trace")).to_contain_text("Step of burn-in")


def test_proposals_are_ranked_by_their_steps_on_a_phone_in_the_dark(visit, server):
    names = {0.1: "Timid walk", 200: "Wild walk", 6: "Bold walk"}
    for scale, name in names.items():
        proposal = {"kind": "gaussian", "scale": scale}
        submit(server.client, walk(proposal=proposal, draws=None, labels={"name": name}))
    page = visit(server, "/#/jobs", plots=True)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for name in names.values():
        page.get_by_label(f"Compare {name}").check()
    press(page, "Compare")
    ranking = page.get_by_role("region", name="Proposals")
    expect(ranking.get_by_text("Succeeded")).to_have_count(3)
    expect(ranking.get_by_role("link").first).to_have_text("Bold walk")
    best, second, _ = map(float, ranking.locator("strong").all_inner_texts())
    assert 0.5 > best > 10 * second
    expect(bars(page).first).to_be_attached()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_key_is_asked_for_never_put_in_an_address_and_leaves_nothing_behind(visit, start_server):
    key = "dashboard-key-0123456789abcdef-0123456789"
    other = key.upper()
    page = visit(start_server(api_keys=f"{key},{other}"), "/")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.get_by_label("Job spec").fill(json.dumps(walk(labels={"name": "Confidential"})))
    press(page, "Run job")
    page.get_by_label("Key", exact=True).fill("wrong")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("not one of this service's")
    page.get_by_label("Key", exact=True).fill(key)
    press(page, "Save")
    expect(page.get_by_role("button", name="Extend")).to_be_visible()

    press(page, "Download")
    assert len(downloaded(page, "Download")) == 4 * 100
    press(page, "Copy as code")
    expect(page.get_by_role("dialog")).to_contain_text("$HASTINGS_API_KEY")
    assert addresses
    assert key not in "".join([page.content(), page.url, *addresses])

    press(page, "Close")
    page.get_by_role("link", name="Jobs").click()
    page.get_by_label("Compare Confidential").check()
    press(page, "API key")
    press(page, "Save")
    expect(page.get_by_text("Confidential")).to_have_count(0)
    page.get_by_label("Key", exact=True).fill(other)
    press(page, "Save")
    page.get_by_role("link", name="Start a job").click()
    expect(page.get_by_label("Job spec")).to_have_value(re.compile("Two peaks"))
    assert not re.search(f"Confidential|{key}", page.evaluate("JSON.stringify(sessionStorage)"))


def test_the_reference_works_offline(visit, server):
    expect(visit(server, "/docs").get_by_text("Plot Histogram")).to_be_visible()


def test_files_have_a_strict_policy_and_are_cached(server):
    page = server.client.get("/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert server.client.get("/", headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert server.client.get("/static/%2e%2e/pages.py").status_code == 404


def test_a_stan_program_is_opened_mended_as_text_run_and_edited_again(visit, server, tmp_path):
    program = (EXAMPLES / "laboratories.stan").read_text()
    (tmp_path / "slip.stan").write_text(
        program.replace("normal(10", "nromal(10"), "utf-8-sig", newline="\r\n"
    )
    page = visit(server, "/")
    editor = page.get_by_label("Stan program")
    expect(editor).to_be_hidden()
    page.get_by_label("Stan files").set_input_files([tmp_path / "slip.stan", EXAMPLES / "laboratories.json"])
    expect(editor).to_be_visible()
    press(page, "Run job")
    expect(page.locator("mark")).to_have_text("nromal")
    editor.fill(program)
    press(page, "Run job")
    job = finish(server.client, shown_job(page))
    assert job["columns"][2:4] == ["level[1]", "level[2]"]
    assert job["columns"][-1] == "next_level"
    page.get_by_role("button", name=re.compile("Edit")).click()
    expect(editor).to_have_value(program)
    expect(page.get_by_label("Job spec")).not_to_have_value(re.compile("parameters"))
