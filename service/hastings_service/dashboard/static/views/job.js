// One job, live while it runs.

import { get, getSummary, isSettled, jobEvents, post } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { edit } from "../draft.js";
import * as format from "../format.js";
import { layOut } from "../json.js";
import { persist } from "../live.js";
import { offerCode, offerDeletion, offerDownload, offerExtension } from "../parts/actions.js";
import { attempt, heading } from "../parts/controls.js";
import { jobNotices, labelBadges, problemNotice, statusBadge } from "../parts/notices.js";
import { pairsCard, plotsCard } from "../parts/plots.js";
import { predictionColumns, predictionsCard } from "../parts/predictions.js";
import { summaryCard } from "../parts/summary.js";

const PHASES = { burn_in: "Burning in", sampling: "Sampling", checking: "Checking the draws" };

export async function jobView(signal, id) {
  const first = await get(`v1/jobs/${id}`, { include: "spec" }, signal);
  const faults = h("div");
  const plots = plotsCard(first, signal, predictionColumns(first)[0] ?? first.columns[0]);
  const table = summaryCard(plots.choose);
  const parts = [
    header(first, faults, follow),
    overview(faults),
    predictionsCard(first, plots.choose),
    plots,
    { element: table.element, update: (_, summary) => table.update(summary) },
    pairsCard(first, signal),
    details(first.spec),
  ];

  async function watch() {
    let summary = null;
    let checked = null;
    for await (const job of jobEvents(id, signal)) {
      if (isSettled(job) || job.ess !== checked) summary = await getSummary(id, signal);
      checked = job.ess;
      fill(faults);
      for (const part of parts) part.update(job, summary);
    }
  }

  function follow() {
    persist(watch, signal, (error) => refill(faults, problemNotice(error)));
  }

  parts.slice(0, 2).forEach((part) => part.update(first));
  follow();
  return parts.map((part) => part.element);
}

function header(first, faults, follow) {
  let job = first;
  const button = (text, onclick, kind) => h("button", { onclick, class: kind }, text);
  const cancel = button(
    "Cancel",
    attempt(faults, () => post(`v1/jobs/${job.id}/cancel`)),
  );
  const extend = button("Extend", async () => (await offerExtension(job)) && follow());
  const download = button("Download", () => offerDownload(job), "primary");
  const status = h("span", { role: "status" });
  const facts = [
    status,
    h("span", {}, format.moment(job.created_at)),
    h("code", {}, job.id),
    labelBadges(job),
  ];
  const element = heading(
    format.jobName(job),
    h("span", { class: "row" }, facts),
    button("Delete", () => offerDeletion(job), "quiet"),
    button("Edit a copy", () => edit(first.spec)),
    button("Copy as code", () => offerCode({ ...first.spec, seed: first.seed })),
    cancel,
    extend,
    download,
  );

  function update(latest) {
    job = latest;
    refill(status, statusBadge(job));
    cancel.hidden = job.status !== "queued" && job.status !== "running";
    extend.hidden = !isSettled(job);
    download.disabled = !job.draws_available;
  }

  return { element, update };
}

function overview(faults) {
  const [progress, tiles, notices] = [
    h("div", { class: "progress" }),
    h("dl", { class: "tiles" }),
    h("div", { class: "stack" }),
  ];

  function update(job) {
    refill(progress, !isSettled(job) && progressBar(job));
    refill(
      tiles,
      figures(job).map(([name, value, hint]) =>
        h("div", {}, h("dt", {}, name), h("dd", {}, value, h("small", {}, hint))),
      ),
    );
    refill(notices, jobNotices(job));
  }

  return { element: h("div", { class: "stack" }, faults, progress, tiles, notices), update };
}

function progressBar(job) {
  return [
    h("span", {}, PHASES[job.phase] ?? "Waiting"),
    h("progress", { value: job.progress, "aria-label": "Progress" }),
    h("span", {}, `${Math.floor(100 * job.progress)}%`),
  ];
}

function figures(job) {
  const pending = isSettled(job) ? "not run" : "when it ends";
  const verdict = { true: "Passed", false: "Not passed", null: format.MISSING }[job.passed];
  return [
    ["Checks", verdict, job.findings ? format.plural(job.findings.length, "finding") : pending],
    ["Draws", format.count(job.chains * job.draws_available), `in ${format.plural(job.chains, "chain")}`],
    ["Effective draws", format.count(job.ess), "least of any column"],
    ["R-hat", format.rhat(job.rhat), "greatest of any column"],
    ["Accepted", format.acceptance(job), `${job.settings.proposal.kind} proposal`],
    ["Worker time", format.seconds(job.worker_seconds), "over all workers"],
  ];
}

function details(spec) {
  const code = (value) => h("pre", { class: "code", tabindex: 0 }, value);
  const settings = code();
  const element = h(
    "details",
    { class: "card" },
    h("summary", {}, "Spec and settings"),
    h(
      "div",
      { class: "halves" },
      h("div", {}, h("h3", {}, "As submitted"), code(layOut(spec))),
      h("div", {}, h("h3", {}, "As resolved"), settings),
    ),
  );
  return { element, update: (job) => refill(settings, layOut({ seed: job.seed, ...job.settings })) };
}
