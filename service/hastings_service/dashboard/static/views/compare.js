// Jobs side by side, on the same axes.

import { get, getSummary, isSettled } from "../api.js";
import { chart } from "../charts/chart.js";
import * as figures from "../charts/figures.js";
import { fill, h, refill } from "../dom.js";
import * as format from "../format.js";
import { coalesced, persist } from "../live.js";
import { field, heading, select } from "../parts/controls.js";
import { badge, findingTitle, findingTone, problemNotice, statusBadge } from "../parts/notices.js";

export const MOST_COMPARED = 4;
const REST_MILLISECONDS = 600;

export async function compareView(signal, list) {
  const ids = list.split(",").slice(0, MOST_COMPARED);
  const jobs = await Promise.all(ids.map((id) => get(`v1/jobs/${id}`, {}, signal)));
  const owned = jobs.map((job) => new Set(job.columns));
  const shared = jobs[0].columns.filter((name) => owned.every((columns) => columns.has(name)));
  const faults = h("div");
  const refresh = coalesced(
    () => persist(draw, signal, (error) => refill(faults, problemNotice(error))),
    REST_MILLISECONDS,
  );
  const column = select([...shared, "log_density"], { class: "name", onchange: refresh });
  const panels = jobs.map((job) => panel(job, signal));

  // It polls, since a browser allows a site too few connections to hold a stream open for each job.
  async function draw() {
    const states = await Promise.all(ids.map((id) => read(id, column.value, signal)));
    const ranges = {
      x: figures.padded(states.flatMap(({ histogram }) => histogram.edges)),
      y: [0, Math.max(...states.map(({ histogram }) => figures.histogramTop(histogram)))],
      trace: figures.padded(states.flatMap(({ trace }) => [trace.low, trace.high].flat(2))),
    };
    fill(faults);
    await Promise.all(panels.map((each, place) => each.update(states[place], ranges)));
    if (!states.every(({ job }) => isSettled(job))) refresh();
  }

  refresh();
  const lead = shared.length
    ? "The plots in each row share their axes."
    : "These jobs have no column in common but the log density.";
  return [
    heading("Compare", lead, field("Column", column)),
    faults,
    h(
      "div",
      { class: "panels" },
      panels.map((each) => each.element),
    ),
  ];
}

/** The job comes first, so that the plots of one that has settled are its last. */
async function read(id, column, signal) {
  const job = await get(`v1/jobs/${id}`, {}, signal);
  const plot = (name, query) => get(`v1/jobs/${id}/plots/${name}`, { column, ...query }, signal);
  const [summary, histogram, trace, correlations] = await Promise.all([
    job.ess !== null || isSettled(job) ? getSummary(id, signal) : null,
    plot("histogram"),
    plot("trace", { points: 300 }),
    plot("autocorrelation"),
  ]);
  return { job, column: summary?.columns[column], histogram, trace, correlations };
}

function panel(first, signal) {
  const [status, facts] = [h("div", { class: "row" }), h("dl", { class: "facts" })];
  const charts = ["Distribution", "Trace", "Autocorrelation"].map((title) => chart(title, signal));
  const title = h("h2", {}, h("a", { href: `#/jobs/${first.id}` }, format.jobName(first)));
  const element = h(
    "section",
    { class: "card" },
    h("div", { class: "stack" }, title, status),
    facts,
    charts.map((each) => each.element),
  );

  function update({ job, column, histogram, trace, correlations }, ranges) {
    refill(
      status,
      statusBadge(job),
      job.findings?.map((finding) => badge(findingTone(finding), findingTitle(finding))),
    );
    refill(
      facts,
      factsOf(job, column).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    );
    return Promise.all([
      charts[0].show(figures.histogram(histogram, { ranges })),
      charts[1].show(figures.trace(trace, { range: ranges.trace })),
      charts[2].show(figures.autocorrelation(correlations)),
    ]);
  }

  return { element, update };
}

function factsOf(job, column) {
  const fields = Object.entries(job.settings.proposal).filter(([, value]) => typeof value === "number");
  return [
    ["Proposal", [job.settings.proposal.kind, ...fields.map((pair) => pair.join(" "))].join(", ")],
    ["Accepted", format.acceptance(job)],
    ["Effective draws", `${format.count(job.ess)} of ${format.count(job.chains * job.draws_available)}`],
    ["R-hat", format.rhat(job.rhat)],
    [
      "Mean",
      column
        ? `${format.number(column.mean, column.sd)} ± ${format.number(column.mcse_mean)}`
        : format.MISSING,
    ],
    ["90% interval", column ? format.interval(column) : format.MISSING],
    ["Worker time", format.seconds(job.worker_seconds)],
  ];
}
