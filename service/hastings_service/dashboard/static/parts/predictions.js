// Predictions, each beside the row that it is for. They are a job of their own, derived from the fit.

import { download, get, isSettled, poster } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { jobName } from "../format.js";
import { repeated, SOON } from "../live.js";
import { recall, remember } from "../memory.js";
import { newRows } from "../models/new-rows.js";
import { attempt, card, intervalPicker } from "./controls.js";
import { jobNotices, reporter } from "./notices.js";
import { paged } from "./pages.js";
import { predictedRows } from "./predicted-rows.js";

const hasPredictions = (job) => job.columns.some((name) => /^(prediction|observation)(_\w+)?\[/.test(name));

export function predictOnceFitted(job, rows) {
  remember(`predict ${job.id}`, rows);
}

/** For a fit, a form and its latest predictions. For a job of predictions, its own. */
export function predictionsCard(first, signal) {
  const results = resultsTable(signal);
  if (first.parent && hasPredictions(first))
    return { element: card(null, results.top, results.element), update: (job) => results.show(job) };

  const [form, faults, refusals] = [h("form", { class: "predict" }), h("div"), h("div")];
  const element = card(null, results.top, form, faults, refusals, results.element);
  const refresh = repeated(look, signal, reporter(faults));
  const post = poster();
  // A ready-made regression may have been given rows of its own.
  const hasOwn = Boolean(first.spec.target?.params?.predict);
  let fit = first;
  form.hidden = !first.offers.includes("predict");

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
    fill(form, rows.element, h("button", { class: "primary" }, "Predict"));
  }

  async function look() {
    if (!form.childElementCount) await offerRows();
    const wanted = recall(`predict ${first.id}`);
    remember(`predict ${first.id}`, null);
    if (wanted) await predict(wanted).catch(reporter(refusals));
    const { jobs } = await get("v1/jobs", { parent: first.id, limit: 10 }, signal);
    const latest = [...jobs, ...(hasOwn ? [fit] : [])].find(hasPredictions);
    if (latest) results.show(latest, latest !== fit);
    return latest && !isSettled(latest) && SOON;
  }

  function update(job) {
    fit = job;
    element.hidden = (form.hidden && !hasOwn) || !isSettled(job) || !job.draws_available;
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
    return { ...page, content: predictedRows(page) };
  });
  const level = intervalPicker("Interval of the predictions", pages.refresh);
  const [notices, faults, link] = [
    h("div", { class: "stack", "aria-live": "polite" }),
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
    Object.assign(link, { href: `#/jobs/${job.id}`, hidden: !isElsewhere });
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
