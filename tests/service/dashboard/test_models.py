"""From a table to estimates, predictions and checks, in the dashboard alone."""

import json
import os
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browsing import EXAMPLES, bars, downloaded, press, proxy_to, shown_job, status
from tests.support.jobs import finish, get, samples

INTERCEPT, SLOPE = 250, 10


def give(page, label, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label(label).set_input_files(file)


def reaction_times():
    """Twelve subjects on eight days, whose intercepts and slopes are correlated and average the constants."""
    random = np.random.default_rng(1)
    effects = random.multivariate_normal([0, 0], [[600, 90], [90, 36]], 12)
    lines = [
        f"{301 + subject},{day},{intercept + slope * day + random.normal(0, 8):.1f}"
        for subject, (intercept, slope) in enumerate(effects - effects.mean(0) + [INTERCEPT, SLOPE])
        for day in range(8)
    ]
    return "\n".join(["Subject,Days,Reaction", *lines])


@pytest.fixture
def visit(visit):
    """The form has no field for a seed, so each job is given one on its way."""

    def seeded(route):
        route.continue_(post_data=json.dumps(route.request.post_data_json | {"seed": 1}))

    def open_page(*args, **options):
        page = visit(*args, **options)
        page.route(re.compile(r"/v1/jobs(/\w+/derive)?$"), seeded)
        return page

    return open_page


def predictions(page):
    return page.get_by_role("region", name="Predictions").locator("tbody tr")


@pytest.fixture
def proxy(server):
    with proxy_to(server, "/tools/hastings") as proxy:
        yield proxy


def test_a_mixed_model_goes_from_a_file_to_a_new_group_and_a_comparison_behind_a_proxy(proxy, visit, server):
    page = visit(proxy, "/#/tables", plots=True)
    give(page, "Table file", "sleep.csv", reaction_times())
    expect(page.get_by_role("region", name="Rows").get_by_role("row").nth(1)).to_contain_text("301")
    for name in ("Days", "Group by Subject", "Days varies by Subject"):
        page.get_by_role("checkbox", name=name, exact=True).press("Space")
    expect(page.get_by_label("Formula")).to_have_value("Reaction ~ Days + (1 + Days | Subject)")
    page.get_by_label("Prior of sd_Subject[Days]").fill("half_normal(20)")
    press(page, "Fit the model")
    slopes = shown_job(page)
    expect(page.get_by_role("img", name="Intervals")).to_contain_text("cor_Subject[intercept,Days]")
    assert get(server.client, slopes)["settings"]["target"]["priors"]["sd_Subject[Days]"] == "half_normal(20)"
    expect(status(page)).to_have_text("Succeeded")
    page.get_by_label("Estimates to plot").select_option("r_Subject[…]")
    expect(page.get_by_role("img", name="Intervals")).to_contain_text("r_Subject[308,Days]")
    expect(page.get_by_role("img", name="Pairs").locator(".point").first).to_be_attached()

    page.get_by_label("Days", exact=True).fill("4")
    page.get_by_label("Subject", exact=True).fill("newcomer")
    press(page, "Add a row")
    page.get_by_label("Days", exact=True).last.fill("4")
    page.get_by_label("Subject", exact=True).last.fill("308")
    page.keyboard.press("Enter")
    expect(predictions(page).first).to_contain_text("newcomer")
    new, known = downloaded(page, "Download CSV")
    assert float(new["prediction"]) == pytest.approx(INTERCEPT + 4 * SLOPE, abs=5)
    widths = [float(row["prediction_upper"]) - float(row["prediction_lower"]) for row in (new, known)]
    assert widths[0] > 5 * widths[1]
    # On a busy machine the fit is too slow to be checked unasked.
    if page.get_by_role("button", name="Check the fit").is_visible():
        press(page, "Check the fit")
    expect(bars(page, "The data and their replicates").first).to_be_attached()
    expect(page.get_by_text("of 96 observations").first).to_be_visible()

    page.go_back()
    expect(page.get_by_label("Prior of sd_Subject[Days]")).to_have_value("half_normal(20)")
    page.get_by_label("Days varies by Subject").uncheck()
    press(page, "Fit the model")
    intercepts = shown_job(page)
    page.get_by_role("link", name="Jobs").click()
    for job in (intercepts, slopes):
        page.get_by_label(re.compile(f"Compare .* {job[:6]}")).check()
    press(page, "Compare")
    best, other = (page.get_by_role("region", name="Models").locator("tbody tr").nth(row) for row in (0, 1))
    expect(best).to_contain_text(re.compile(r"\(1 \+ Days \| Subject\).*Best"))
    expect(other).to_contain_text("(1 | Subject)")


def test_rows_with_gaps_are_left_out_of_the_job_alone_and_priors_open_in_the_editor(visit, server):
    before = len(server.client.get("/v1/datasets").json()["datasets"])
    page = visit(server, "/#/tables")
    page.get_by_label("Table file").set_input_files(EXAMPLES / "seedlings.csv")
    for predictor in ("Soil", "Water (ml)"):
        page.get_by_role("checkbox", name=predictor, exact=True).check()
    page.reload()
    expect(page.get_by_text("missing in row 18")).to_be_visible()
    press(page, "Open in the editor")
    page.get_by_label("Leave out the rows").check()
    press(page, "Open in the editor")
    target = json.loads(page.get_by_label("Job spec").input_value())["target"]
    press(page, "Run job")
    job = finish(server.client, shown_job(page))
    assert list(target["priors"]) == job["columns"]
    expect(page.get_by_text("left out: row 18")).to_be_visible()
    assert len(server.client.get("/v1/datasets").json()["datasets"]) == before + 1


def test_a_second_file_is_read_as_the_first_was_and_predicted_beside_its_own_cells(visit, server):
    doses = np.arange(40) / 4
    cured = doses + np.random.default_rng(1).logistic(size=40) > 5
    rows = [f"{dose};{'YN'[row % 2]};{'ja' if cured[row] else 'nein'}" for row, dose in enumerate(doses)]
    page = visit(server, "/#/tables")
    page.get_by_text("How to read the file").click()
    page.get_by_label("Decimal mark").select_option("comma")
    give(page, "Table file", "first.csv", "\n".join(["Dosis;Alt;Geheilt", *rows]).replace(".", ","))
    page.get_by_label("Outcome").select_option("Geheilt")
    expect(page.get_by_label("Family")).to_have_value("bernoulli")
    page.get_by_label("Counts as 1").select_option("ja")
    page.get_by_role("checkbox", name="Dosis", exact=True).check()
    dose = page.get_by_role("textbox", name="Dosis", exact=True)
    dose.press_sequentially("2,5")
    press(page, "Fit the model")
    expect(dose).to_be_focused()
    expect(page.locator("input:invalid")).to_have_value("2,5")

    give(page, "Rows to predict for", "second.csv", "Wer;Alt;Dosis\n=1+1;Y;1,000\nBo;Y;9,000\n")
    expect(page.get_by_text("2 rows of second.csv")).to_be_visible()
    page.get_by_role("checkbox", name="Alt", exact=True).check()
    press(page, "Fit the model")
    expect(page.get_by_text("counts as 1: ja")).to_be_visible()
    expect(predictions(page).first).to_contain_text("=1+1")
    page.reload()
    low, high = downloaded(page, "Download CSV")
    assert (low["Wer"], float(low["Dosis"]), high["Wer"]) == ("'=1+1", 1, "Bo")
    assert float(low["prediction"]) < 0.2 < 0.8 < float(high["prediction"])


def test_the_form_reads_0_and_1_as_yes_or_no_and_shows_what_is_wrong_with_a_table(visit, server):
    page = visit(server, "/#/tables")
    give(page, "Table file", "visits.csv", "visits,ill\n1,0\n4,1\n2.5,1\n0,0\n")
    page.get_by_label("Outcome").select_option("ill")
    expect(page.get_by_label("Family")).to_have_value("bernoulli")
    page.get_by_label("Outcome").select_option("visits")
    page.get_by_label("Family").select_option("poisson")
    expect(page.get_by_role("alert")).to_contain_text("Row 4, column 'visits' of visits.csv")
    page.get_by_label("Formula").fill("round(visits) ~ ill")
    expect(page.get_by_role("checkbox", name="ill")).to_be_disabled()
    press(page, "Write it from the choices again")
    expect(page.get_by_label("Formula")).to_have_value("visits ~ 1")


def test_the_form_writes_what_each_family_needs(visit, server):
    rows = ["3,9,Y,low", "1,4,N,high", "2,2,Y,mid", "5,8,N,low", "4,7,Y,high"]
    dataset = server.client.post("/v1/datasets", content="\n".join(["k,n,dead,rank", *rows])).json()
    page = visit(server, f"/#/tables/{dataset['id']}")
    order = {"Lowest level": "low", "Level 2": "mid", "Highest level": "high"}
    for choices, formula, prior in [
        ({"Outcome": "k", "Family": "binomial", "Out of": "n"}, "k | trials(n) ~ 1", "intercept"),
        ({"Family": "negative_binomial", "Exposure": "n"}, "k ~ offset(log(n))", "shape"),
        ({"Family": "student", "Censoring": "dead", "yes means": "seen"}, "k | cens(1 - dead) ~ 1", "sigma"),
        ({"Outcome": "rank", "Family": "ordinal", **order}, "rank ~ 1", "cutpoints[low|mid]"),
    ]:
        for label, value in choices.items():
            page.get_by_role("combobox", name=label).select_option(value)
        expect(page.get_by_label("Formula")).to_have_value(formula)
        expect(page.get_by_label(f"Prior of {prior}")).to_be_visible()

    page.get_by_label("Mixture").check()
    page.get_by_label("Prior of mu").fill("normal(0, 3)")
    press(page, "Open in the editor")
    target = json.loads(page.get_by_label("Job spec").input_value())["target"]
    priors = server.client.post("/v1/describe", json={"target": target}).json()["settings"]["priors"]
    assert priors == target["params"]["priors"]
    assert (list(priors), priors["mu"]) == (["weight", "mu", "sigma"], "normal(0, 3)")


def test_a_file_that_was_saved_again_is_not_taken_for_a_lost_service(visit, server, tmp_path):
    (file := tmp_path / "bare.csv").write_text("x\n")
    page = visit(server, "/#/tables")
    page.get_by_label("Table file").set_input_files(file)
    expect(page.get_by_role("alert")).to_be_visible()
    file.write_text("x\n1\n2\n")
    os.utime(file, (1, 1))
    press(page, "Upload with these")
    expect(page.get_by_role("alert")).to_contain_text("Choose it again")


def test_a_change_point_is_found_among_dates_whatever_the_columns_are_called(visit, server):
    days = np.datetime64("2020-01-01") + np.array([*range(50), *range(50, 550, 25)])
    table = "\n".join(["id,change", *(f"{row + 1},{day}" for row, day in enumerate(days))])
    page = visit(server, f"/#/tables/{server.client.post('/v1/datasets', content=table).json()['id']}")
    page.get_by_label("Change point").check()
    press(page, "Fit the model")
    job = shown_job(page)
    assert finish(server.client, job)["passed"]
    change = samples(server.client, job, columns="change_time").mean()
    assert change == pytest.approx(days[50].astype(int) + 1, abs=3)
    expect(page.get_by_role("row", name="change_time")).to_contain_text("2020-02-2")
    expect(page.get_by_role("heading", name="Predictions")).to_be_hidden()
