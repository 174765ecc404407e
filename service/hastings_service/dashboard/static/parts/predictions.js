// Predictions, each beside the row that it is for. They are a job of their own, derived from the fit.

import { download, get, isSettled, poster } from "../api.js";
import { padded } from "../charts/figures.js";
import { fill, h, refill } from "../dom.js";
import { jobName, number, range, share } from "../format.js";
import { repeated, SOON } from "../live.js";
import { recall, remember } from "../memory.js";
import { newRows } from "../models/new-rows.js";
import { attempt, card, intervalPicker, table } from "./controls.js";
import { jobNotices, reporter } from "./notices.js";
import { paged } from "./pages.js";

const isPrediction = (job) => job.parent && job.columns.some((name) => name.startsWith("prediction["));

export function predictOnceFitted(job, rows) {
  remember(`predict ${job.id}`, rows);
}

/** For a fit, a form and its latest predictions. For a job of predictions, its own. */
export function predictionsCard(first, signal) {
  const results = resultsTable(signal);
  if (isPrediction(first)) return { element: card(null, results.top, results.element), update: results.show };

  const [form, faults, refusals] = [h("form", { class: "predict" }), h("div"), h("div")];
  const element = card(null, results.top, form, faults, refusals, results.element);
  const refresh = repeated(look, signal, reporter(faults));
  const post = poster();

  async function predict(rows) {
    if (!rows) throw new Error("Type a row to predict for, or use the rows of a file.");
    const name = `Predictions of ${jobName(first)}`.slice(0, 200);
    await post(`v1/jobs/${first.id}/derive`, { predict: rows, labels: { name } });
    refresh();
  }

  async function offerRows() {
    const dataset = first.dataset ? await get(`v1/datasets/${first.dataset}`, {}, signal) : { columns: [] };
    const rows = newRows(dataset, `rows ${first.dataset ?? first.id}`);
    rows.update(first.settings.target?.predictors);
    form.addEventListener(
      "submit",
      attempt(refusals, () => predict(rows.rows())),
    );
    fill(form, rows.element, h("button", {}, "Predict"));
  }

  async function look() {
    if (!form.childElementCount) await offerRows();
    const wanted = recall(`predict ${first.id}`);
    remember(`predict ${first.id}`, null);
    if (wanted) await predict(wanted).catch(reporter(refusals));
    const latest = (await get("v1/jobs", { parent: first.id, limit: 10 }, signal)).jobs.find(isPrediction);
    if (latest) results.show(latest, true);
    return latest && !isSettled(latest) && SOON;
  }

  function update(job) {
    element.hidden = !job.offers.includes("predict") || !isSettled(job) || !job.draws_available;
    if (!element.hidden) refresh();
  }

  element.hidden = true;
  return { element, update };
}

function resultsTable(signal) {
  let job = null;
  const path = () => `v1/jobs/${job.id}/predictions`;
  const pages = paged(signal, async (query) => {
    const page = await get(path(), { ...query, interval: level.value }, signal);
    return { ...page, content: rowsTable(page) };
  });
  const level = intervalPicker("Interval of the predictions", pages.refresh);
  const [notices, faults, link] = [
    h("div", { class: "stack" }),
    h("div"),
    h("a", { class: "button" }, "Plots"),
  ];
  const save = () => download(path(), { format: "csv", interval: level.value }, `${job.id}-predictions.csv`);
  const tools = h(
    "div",
    { class: "row" },
    level,
    link,
    h("button", { onclick: attempt(faults, save) }, "Download CSV"),
  );

  function show(latest, isElsewhere) {
    job = latest;
    tools.hidden = pages.element.hidden = job.status !== "succeeded";
    Object.assign(link, { href: `#/jobs/${job.id}`, hidden: isElsewhere !== true });
    refill(
      notices,
      !link.hidden && [!isSettled(job) && h("p", { class: "muted" }, "Predicting…"), jobNotices(job)],
    );
    if (!tools.hidden) pages.restart();
  }

  tools.hidden = pages.element.hidden = true;
  const top = h("div", { class: "card-top" }, h("h2", {}, "Predictions"), tools);
  return { top, element: h("div", { class: "contents" }, faults, notices, pages.element), show };
}

/** A row's own cells come first. An outcome with names has the chance of each, and any other a new observation too. */
function rowsTable({ columns, rows, interval }) {
  const last = (name) => columns.lastIndexOf(name);
  const levels = columns.flatMap((name) => name.match(/^prediction_lower(\[.*\]|)$/s)?.[1] ?? []);
  const own = columns.slice(0, last(`prediction${levels[0]}`));
  const value = (row, name, level = "") => row[last(name + level)];
  const ends = (row, name, level) => ["_lower", "_upper"].map((end) => value(row, name + end, level));
  const scale = padded(rows.flatMap((row) => ends(row, "prediction", levels[0])));

  function mean(row, level) {
    const [low, high] = ends(row, "prediction", level);
    return [h("strong", {}, number(value(row, "prediction", level), (high - low) / 3)), range(low, high)];
  }

  const cells = (row) =>
    levels[0]
      ? levels.map((level) => mean(row, level)).map(([chance, span]) => [chance, h("small", {}, span)])
      : [
          ...mean(row),
          range(...ends(row, "observation")),
          scale && whisker(value(row, "prediction"), ends(row, "prediction"), scale),
        ];
  const headings = levels[0]
    ? levels.map((level) => `Chance of ${level.slice(1, -1)}`)
    : ["Mean", `${share(interval)} interval of the mean`, "Of a new observation", ""];
  const body = rows.map((row) => [...row.slice(0, own.length), ...cells(row)]);
  return table("Predictions", [...own, ...headings], body, "numbers predictions");
}

function whisker(mean, [lower, upper], [low, high]) {
  const percent = (length) => `${(100 * length) / (high - low)}%`;
  const [bar, dot] = [h("span"), h("span")];
  Object.assign(bar.style, { left: percent(lower - low), width: percent(upper - lower) });
  dot.style.left = percent(Math.min(Math.max(mean, low), high) - low);
  return h("div", { class: "whisker", "aria-hidden": "true" }, bar, dot);
}
