// How well a model fits its data: a predictive check, and leave-one-out cross-validation.

import { get, isSettled } from "../api.js";
import { chart } from "../charts/chart.js";
import { replicates } from "../charts/estimates.js";
import { fill, h } from "../dom.js";
import { count, decimals, number, plural, range, words } from "../format.js";
import { computed } from "./computed.js";
import { card, facts, segments, select, table } from "./controls.js";
import { findingNotices } from "./notices.js";

// A job that took longer has its checks made only on request.
const QUICK_SECONDS = 10;
const STATISTICS = { sd: "SD", min: "Least", max: "Greatest", zeros: "Share of zeros" };
const SOURCES = [
  [false, "Posterior"],
  [true, "Prior"],
];

export function checksCard(first, signal) {
  const [ppc, loo] = [predictiveCheck(first, signal), crossValidation(first, signal)];
  const start = h("button", { onclick: () => (run(), results.focus()) }, "Check the fit");
  const results = h(
    "div",
    { class: "checks", tabindex: -1 },
    ppc.chart,
    h("div", { class: "stack" }, ppc.table, loo.element),
  );
  const top = h("div", { class: "card-top" }, h("h2", {}, "Predictive check"), start, ppc.tools);
  const element = card(null, top, results);
  const offered = Object.entries({ ppc, loo }).filter(([name]) => first.offers.includes(name));

  function reveal(isShown) {
    [start.hidden, results.hidden, ppc.tools.hidden] = [isShown, !isShown, !isShown];
  }

  function run() {
    reveal(true);
    for (const [, part] of offered) part.refresh();
  }

  function update(job) {
    element.hidden = !offered.length || Boolean(job.parent) || !isSettled(job) || !job.draws_available;
    if (!element.hidden && job.worker_seconds < QUICK_SECONDS) run();
    else reveal(false);
  }

  element.hidden = true;
  return { element, update };
}

function predictiveCheck(job, signal) {
  let prior = false;
  const [plot, statistics, picker] = [chart("The data and their replicates", signal), h("div"), h("span")];
  const { element, refresh } = computed(
    signal,
    () => get(`v1/jobs/${job.id}/ppc`, { prior }, signal),
    show,
    () => fill(statistics),
  );
  const sources = segments("Replicates from", SOURCES, (isPrior) => ((prior = isPrior), refresh()));

  function show({ outcomes, replicates: made, findings }) {
    const names = select(
      outcomes.map(({ name }) => name),
      { "aria-label": "Outcome to check", onchange: draw },
    );
    function draw() {
      const outcome = outcomes[names.selectedIndex];
      plot.show(replicates(outcome, made));
      fill(statistics, statisticsTable(outcome.statistics));
    }
    fill(picker, outcomes.length > 1 && names);
    draw();
    return [plot.element, findingNotices(findings)];
  }

  const tools = h("div", { class: "row" }, picker, job.offers.includes("prior") && sources);
  return { chart: element, table: statistics, tools, refresh };
}

function statisticsTable(statistics) {
  const rows = Object.entries(statistics).map(([name, { observed, lower, upper, p }]) => [
    STATISTICS[name] ?? words(name),
    number(observed),
    range(lower, upper),
    h("span", { class: (p < 0.05 || p > 0.95) && "doubtful" }, decimals(p, 2)),
  ]);
  return (
    rows.length > 0 && table("Statistics", ["Statistic", "Data", "90% of replicates", "p"], rows, "numbers")
  );
}

function crossValidation(job, signal) {
  const load = () => get(`v1/jobs/${job.id}/loo`, { pointwise: false }, signal);
  return computed(signal, load, ({ elpd, se, p, observations, k_threshold, k_counts, findings }) => [
    h("h3", {}, "Leave-one-out"),
    facts([
      ["Expected log density (ELPD)", `${decimals(elpd)} ± ${decimals(se)}`],
      ["Effective parameters", decimals(p)],
      [
        `Pareto k over ${decimals(k_threshold, 2)}`,
        `${count(observations - k_counts.good)} of ${plural(observations, "observation")}`,
      ],
    ]),
    findingNotices(findings),
  ]);
}
