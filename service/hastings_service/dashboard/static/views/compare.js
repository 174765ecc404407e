// Jobs side by side, on the same axes.

import { get, getSummary, isSettled } from "../api.js";
import { chart } from "../charts/chart.js";
import * as figures from "../charts/figures.js";
import { h, refill } from "../dom.js";
import * as format from "../format.js";
import { LATER, repeated, SOON } from "../live.js";
import { facts, field, heading, select } from "../parts/controls.js";
import { badge, findingTitle, findingTone, pageReporter, statusBadge } from "../parts/notices.js";
import { rankingCard } from "../parts/rankings.js";

export const MOST_COMPARED = 8;
const LAGS = 50;

export async function compareView(signal, list) {
  const ids = [...new Set(list.split(","))].slice(0, MOST_COMPARED);
  const getAll = (query) => Promise.all(ids.map((id) => get(`v1/jobs/${id}`, query, signal)));
  const first = await getAll({ include: "spec" });
  const owned = first.map((job) => new Set(job.columns));
  const shared = first[0].columns.filter((name) => owned.every((columns) => columns.has(name)));
  const faults = h("div");
  const refresh = repeated(look, signal, pageReporter(faults));
  const column = select([...shared, "log_density"], { class: "name", onchange: refresh });
  const [ranking, panels] = [rankingCard(first, signal), first.map((job) => panel(job, signal))];
  let shown = null;

  /** The jobs come first, so that the plots of one that has settled are its last. */
  async function look() {
    const [name, jobs] = [column.value, await getAll({})];
    const latest = JSON.stringify([name, jobs]);
    if (latest !== shown) await draw(await Promise.all(jobs.map((job) => read(job, name, signal))));
    shown = latest;
    return jobs.every(isSettled) ? LATER : SOON;
  }

  function draw(states) {
    const ranges = {
      x: figures.padded(states.flatMap(({ histogram }) => histogram.edges)),
      y: [0, Math.max(...states.map(({ histogram }) => figures.histogramTop(histogram)))],
      trace: figures.padded(states.flatMap(({ trace }) => [trace.low, trace.high].flat(2))),
      steps: LAGS * Math.max(...states.map(({ job }) => job.settings.thin ?? 1)),
    };
    ranking.update(states);
    return Promise.all(panels.map((each, place) => each.update(states[place], ranges)));
  }

  refresh();
  const lead = shared.length
    ? "The plots in each row share their axes."
    : "These jobs have no column in common but the log density.";
  return [
    heading("Compare", lead, field("Column", column)),
    faults,
    ranking.element,
    h(
      "div",
      { class: "panels" },
      panels.map((each) => each.element),
    ),
  ];
}

async function read(job, column, signal) {
  const plot = (name, query) => get(`v1/jobs/${job.id}/plots/${name}`, { column, ...query }, signal);
  const [summary, histogram, trace, correlations] = await Promise.all([
    job.ess !== null || isSettled(job) ? getSummary(job.id, signal) : null,
    plot("histogram"),
    plot("trace", { points: 300 }),
    plot("autocorrelation", { lags: LAGS }),
  ]);
  return { job, summary, column: summary?.columns[column], histogram, trace, correlations };
}

function panel(first, signal) {
  const [status, about] = [h("div", { class: "row" }), h("div")];
  const charts = ["Distribution", "Trace", "Autocorrelation"].map((title) => chart(title, signal));
  const title = h("h2", {}, h("a", { href: `#/jobs/${first.id}` }, format.jobName(first)));
  const element = h(
    "section",
    { class: "card" },
    h("div", { class: "stack" }, title, status),
    about,
    charts.map((each) => each.element),
  );

  function update({ job, column, histogram, trace, correlations }, ranges) {
    refill(
      status,
      statusBadge(job),
      job.findings?.map((finding) => badge(findingTone(finding), findingTitle(finding))),
    );
    refill(about, facts(factsOf(job, column)));
    return Promise.all([
      charts[0].show(figures.histogram(histogram, { ranges })),
      charts[1].show(figures.trace(trace, { range: ranges.trace })),
      charts[2].show(figures.autocorrelationBySteps(correlations, job.settings.thin ?? 1, ranges.steps)),
    ]);
  }

  return { element, update };
}

function factsOf(job, column) {
  return [
    ["Proposal", format.proposal(job)],
    ["Accepted", format.acceptance(job)],
    ["Effective draws", `${format.count(job.ess)} of ${format.count(job.chains * job.draws_available)}`],
    ["Steps a draw", format.count(job.settings.thin)],
    ["R-hat", format.rhat(job.rhat)],
    [
      "Mean",
      column
        ? `${format.number(column.mean, column.sd)} ± ${format.number(column.mcse_mean)}`
        : format.MISSING,
    ],
    ["90% interval", column ? format.range(column.q05, column.q95) : format.MISSING],
    ["Worker time", format.seconds(job.worker_seconds)],
  ];
}
