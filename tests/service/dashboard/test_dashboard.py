"""The dashboard, used as a person would."""

import csv
import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.jobs import endless, finish, get, samples, submit, walk

EXAMPLES = Path(__file__).parents[3] / "examples"
MARKUP = (
    """<img src=x onerror="document.title='run'"><a href="/">it's</a> $(echo a) `echo b` %{y} &lt; \\ é"""
)


def press(page, name):
    """A dialog's button comes last."""
    page.get_by_role("button", name=name, exact=True).last.click()


def shown_job(page):
    page.wait_for_url(re.compile(r"#/jobs/\w+$"))
    return page.url.rpartition("/")[2]


def status(page):
    return page.get_by_role("status")


def bars(page, title="Distribution"):
    return page.get_by_role("img", name=title).locator(".bars .point")


def test_from_an_upload_to_predictions_and_a_download(visit, server, tmp_path):
    page = visit(server, "/#/tables")
    page.get_by_label("Table file").set_input_files(EXAMPLES / "seedlings.csv")
    for predictor in ("Soil", "Water (ml)"):
        page.get_by_role("checkbox", name=predictor).check()
    page.get_by_role("spinbutton", name="Water (ml)").fill("90")
    page.get_by_label("Leave out the rows").check()
    press(page, "Fit the model")
    expect(page.get_by_role("alert")).to_contain_text("“Soil” is empty")

    (tmp_path / "new.csv").write_text("Water (ml);Soil\n20,5;sand\n120,25;loam\n")
    page.get_by_label("Rows to predict for").set_input_files(tmp_path / "new.csv")
    expect(page.get_by_text("2 rows of new.csv")).to_be_visible()
    press(page, "Fit the model")
    job = shown_job(page)
    expect(status(page)).to_have_text("Succeeded")
    expect(page.get_by_text("left out: row 18")).to_be_visible()
    row = page.get_by_role("row").filter(has_text="Soil = sand, Water_ml = 20.5")
    chance = samples(server.client, job, columns="prediction[0]")
    assert float(row.locator("strong").inner_text()) == pytest.approx(chance.mean(), rel=0.01)
    expect(bars(page).first).to_be_attached()
    expect(page.get_by_role("img", name="Pairs").locator(".point").first).to_be_attached()

    press(page, "Download")
    with page.expect_download() as download:
        press(page, "Download")
    with download.value.path().open() as file:
        assert [float(row["prediction[0]"]) for row in csv.DictReader(file)] == chance.ravel().tolist()


def test_a_change_point_is_found_whatever_the_columns_are_called(visit, server):
    times = [*range(1000, 1050), *range(1050, 1550, 25)]
    dataset = server.client.post("/v1/datasets", content="\n".join(["change", *map(str, times)])).json()
    page = visit(server, f"/#/tables/{dataset['id']}")
    page.get_by_label("Change point").check()
    press(page, "Fit the model")
    job = shown_job(page)
    assert finish(server.client, job)["passed"]
    assert samples(server.client, job, columns="change_time").mean() == pytest.approx(1051, abs=3)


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


def test_a_running_job_is_drawn_live_and_can_be_cancelled(visit, server):
    job = submit(server.client, endless())
    page = visit(server, f"/#/jobs/{job}")
    expect(bars(page).first).to_be_attached()
    expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    expect(status(page)).to_have_text("Cancelled")
    expect(page.get_by_role("region", name="Summary")).to_be_visible()
    assert get(server.client, job)["status"] == "cancelled"


def test_a_job_is_extended_and_then_deleted(visit, server):
    job = submit(server.client, walk(draws=100))
    page = visit(server, f"/#/jobs/{job}")
    press(page, "Extend")
    page.get_by_label("More draws").fill("150")
    page.keyboard.press("Enter")
    expect(page.get_by_text("From 250 draws in each chain")).to_be_visible()
    press(page, "Delete")
    press(page, "Delete")
    page.wait_for_url("**/#/jobs")
    assert server.client.get(f"/v1/jobs/{job}").status_code == 404


def test_markup_stays_text_in_the_page_the_plots_and_copied_code(visit, server):
    spec = walk(labels={"name": MARKUP, "note": MARKUP}, seed=2**62 + 1, keep_burn_in=True)
    page = visit(server, f"/#/jobs/{submit(server.client, spec)}")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_text(f"note: {MARKUP}")).to_be_visible()
    assert page.locator("main img").count() == 0

    press(page, "Copy as code")
    press(page, "Copy")
    command = page.evaluate("navigator.clipboard.readText()")
    last_argument = f'curl() {{ printf %s "${{@: -1}}"; }}\n{command}'
    assert json.loads(subprocess.check_output(["bash", "-c", last_argument])) == spec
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


def test_jobs_are_compared_on_a_phone_in_the_dark(visit, server):
    for name, scale in [("Timid walk", 0.01), ("Bold walk", 3)]:
        submit(server.client, walk(proposal={"kind": "gaussian", "scale": scale}, labels={"name": name}))
    page = visit(server, "/#/jobs")
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.get_by_label("Compare Timid walk").check()
    page.get_by_label("Compare Bold walk").check()
    press(page, "Compare")
    timid = page.locator("section").filter(has_text="Timid walk").filter(has_text="gaussian, scale 0.01")
    expect(timid).to_contain_text("Not converged")
    expect(bars(timid).first).to_be_attached()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_key_is_asked_for_and_never_put_in_an_address(visit, start_server):
    key = "dashboard-key-0123456789abcdef-0123456789"
    page = visit(start_server(api_keys=key), "/")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.get_by_label("Job spec").fill(json.dumps(walk()))
    press(page, "Run job")
    page.get_by_label("Key", exact=True).fill("wrong")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("not one of this service's")
    page.get_by_label("Key", exact=True).fill(key)
    press(page, "Save")
    expect(bars(page).first).to_be_attached()
    expect(page.get_by_role("button", name="Extend")).to_be_visible()

    press(page, "Download")
    with page.expect_download() as download:
        press(page, "Download")
    assert len(download.value.path().read_text().splitlines()) == 1 + 4 * 100
    press(page, "Copy as code")
    expect(page.get_by_role("dialog")).to_contain_text("$HASTINGS_API_KEY")
    assert addresses
    assert key not in "".join([page.content(), page.url, *addresses])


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
