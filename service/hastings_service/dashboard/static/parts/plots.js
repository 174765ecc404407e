// A job's plots, of the column that the user picks.

import { get, isSettled } from "../api.js";
import { chart } from "../charts/chart.js";
import * as figures from "../charts/figures.js";
import { h, refill } from "../dom.js";
import { isDate, range, writer } from "../format.js";
import { repeated, SOON } from "../live.js";
import { card, field, segments, select } from "./controls.js";
import { reporter } from "./notices.js";

const PAIRED_COLUMNS = 4;

export function plotsCard(first, signal) {
  const state = { job: first, summary: null, phase: "sampling" };
  const [estimate, faults] = [h("p", { class: "estimate" }), h("div")];
  const refresh = repeated(draw, signal, reporter(faults));
  const names = first.parent ? first.columns : [...first.columns, "log_density"];
  const column = select(
    names,
    { class: "name", onchange: refresh },
    names.find((name) => isDate(first, name)),
  );
  const charts = {
    histogram: chart("Distribution", signal, "half"),
    trace: chart("Trace", signal, "half"),
    runningMean: chart("Running mean", signal),
    autocorrelation: chart("Autocorrelation", signal),
    acceptance: chart("Acceptance rate", signal),
  };
  charts.acceptance.element.hidden = Boolean(first.parent);
  const choosePhase = (phase) => {
    state.phase = phase;
    refresh();
  };
  const phases = segments(
    "Phase",
    [
      ["sampling", "Draws"],
      ["burn_in", "Burn-in"],
    ],
    choosePhase,
  );
  const top = h(
    "div",
    { class: "card-top" },
    field("Column", column),
    first.settings.keep_burn_in && phases,
    estimate,
  );
  const element = card(
    null,
    top,
    faults,
    h(
      "div",
      { class: "charts" },
      Object.values(charts).map((each) => each.element),
    ),
  );

  async function draw() {
    const { job, phase } = state;
    const query = { column: column.value, phase };
    const plot = (name, more) => get(`v1/jobs/${job.id}/plots/${name}`, { ...query, ...more }, signal);
    const [histogram, trace, means, correlations] = await Promise.all([
      plot("histogram"),
      plot("trace"),
      plot("running_mean", { points: 200 }),
      plot("autocorrelation", { lags: 40 }),
    ]);
    refill(
      estimate,
      phase === "sampling" && describe(state.summary?.columns[query.column], writer(job, query.column)),
    );
    const dated = (figure, axis) => (isDate(job, query.column) ? figures.withDates(figure, axis) : figure);
    await Promise.all([
      charts.histogram.show(dated(figures.histogram(histogram), "x")),
      charts.trace.show(dated(figures.trace(trace, { phase }), "y")),
      charts.runningMean.show(dated(figures.runningMean(means), "y")),
      charts.autocorrelation.show(figures.autocorrelation(correlations)),
      !job.parent && charts.acceptance.show(figures.acceptance(job)),
    ]);
    // Drawing without a rest would leave the page no time to answer the user.
    if (!isSettled(job)) await new Promise((resolve) => setTimeout(resolve, SOON));
  }

  function update(job, summary) {
    Object.assign(state, { job, summary });
    element.hidden = !job.draws_available && !job.burn_in_available;
    if (!element.hidden) refresh();
  }

  function choose(name) {
    column.value = name;
    column.focus({ preventScroll: true });
    element.scrollIntoView({ block: "start" });
    refresh();
  }

  element.hidden = true;
  return { element, update, choose };
}

function describe(column, write) {
  if (!column) return null;
  const figure = (label, text) => h("span", {}, label, " ", h("strong", {}, text));
  return [
    figure("Mean", write(column.mean, column.sd)),
    figure("90% interval", range(column.q05, column.q95, write)),
  ];
}

/** Thousands of points are slow to draw, so this waits for the job to settle. */
export function pairsCard(first, signal) {
  const plot = chart("Pairs", signal, `pairs pairs-${Math.min(first.columns.length, PAIRED_COLUMNS)}`);
  const faults = h("div");
  const refresh = repeated(draw, signal, reporter(faults));
  const picker = (name, place) =>
    select(
      first.columns,
      { class: "name", "aria-label": `Pairs, column ${place + 1}`, onchange: refresh },
      name,
    );
  const picked = first.columns.slice(0, PAIRED_COLUMNS).map(picker);
  const element = card(
    null,
    plot.element,
    first.columns.length > PAIRED_COLUMNS && h("div", { class: "row" }, picked),
    faults,
  );

  async function draw() {
    const query = { columns: [...new Set(picked.map((picker) => picker.value))], points: 800 };
    await plot.show(figures.pairs(await get(`v1/jobs/${first.id}/plots/pairs`, query, signal)));
  }

  function update(job) {
    element.hidden = !isSettled(job) || !job.draws_available || job.columns.length < 2;
    if (!element.hidden) refresh();
  }

  element.hidden = true;
  return { element, update };
}
