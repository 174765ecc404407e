// One job, live while it runs.

import { get, getSummary, isSettled, post } from "../api.js";
import { h, refill } from "../dom.js";
import { edit } from "../draft.js";
import * as format from "../format.js";
import { LATER, repeated, SOON } from "../live.js";
import { offerCode, offerDeletion, offerDownload, offerExtension } from "../parts/actions.js";
import { checksCard } from "../parts/checks.js";
import { attempt, heading } from "../parts/controls.js";
import { intervalsCard } from "../parts/intervals.js";
import { modelCard, specCard } from "../parts/model.js";
import { jobNotices, labelBadges, pageReporter, statusBadge } from "../parts/notices.js";
import { pairsCard, plotsCard } from "../parts/plots.js";
import { predictionsCard } from "../parts/predictions.js";
import { summaryCard } from "../parts/summary.js";
import { repeatingSpec } from "../snippets.js";

const PHASES = { burn_in: "Burning in", sampling: "Sampling", checking: "Checking the draws" };

export async function jobView(signal, id) {
  const first = await get(`v1/jobs/${id}`, { include: "spec" }, signal);
  const [faults, refusals] = [h("div"), h("div")];
  const follow = repeated(look, signal, pageReporter(faults));
  const plots = plotsCard(first, signal);
  const parts = [
    header(first, refusals, follow),
    overview(faults, refusals),
    intervalsCard(first, signal),
    predictionsCard(first, signal),
    checksCard(first, signal),
    plots,
    summaryCard(first, plots.choose),
    pairsCard(first, signal),
    modelCard(first),
    specCard(first),
  ];
  let [shown, summary] = [null, null];

  /** A job that has ended is still watched, as it can be extended or deleted from elsewhere. */
  async function look() {
    const job = await get(`v1/jobs/${id}`, {}, signal);
    if (JSON.stringify(job) !== JSON.stringify(shown)) {
      if (isSettled(job) || job.ess !== (shown?.ess ?? null)) summary = await getSummary(id, signal);
      shown = job;
      for (const part of parts) part.update(job, summary);
    }
    return isSettled(job) ? LATER : SOON;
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
    attempt(faults, () => post(`v1/jobs/${job.id}/cancel`).then(follow)),
  );
  const extend = button("Extend", () => offerExtension(job).then(follow));
  const download = button("Download", () => offerDownload(job), "primary");
  const status = h("span", { role: "status" });
  const facts = [
    status,
    h("span", {}, format.moment(job.created_at)),
    h("code", {}, job.id),
    job.expires_at && h("span", {}, `Expires ${format.moment(job.expires_at)}`),
    labelBadges(job),
  ];
  const element = heading(
    format.jobName(job),
    h("span", { class: "row" }, facts),
    button("Delete", () => offerDeletion(job), "quiet"),
    job.parent
      ? h("a", { class: "button", href: `#/jobs/${job.parent}` }, "Open the fit")
      : [
          button("Edit a copy", () =>
            edit(first.spec, first.spec.target.formula && job.settings.target.priors),
          ),
          button("Copy as code", () => offerCode(repeatingSpec(job, first.spec))),
        ],
    cancel,
    extend,
    download,
  );

  function update(latest) {
    job = latest;
    refill(status, statusBadge(job));
    cancel.hidden = job.status !== "queued" && job.status !== "running";
    extend.hidden = !isSettled(job) || Boolean(job.parent);
    download.disabled = !job.draws_available;
  }

  return { element, update };
}

function overview(...faults) {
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
  const thinned = job.settings.thin > 1 ? `, one in ${format.count(job.settings.thin)} steps` : "";
  const verdict = { true: "Passed", false: "Not passed", null: format.MISSING }[job.passed];
  return [
    ["Checks", verdict, job.findings ? format.plural(job.findings.length, "finding") : pending],
    [
      "Draws",
      format.count(job.chains * job.draws_available),
      `in ${format.plural(job.chains, "chain")}${thinned}`,
    ],
    ["Effective draws", format.count(job.ess), "least of any column"],
    ["R-hat", format.rhat(job.rhat), "greatest of any column"],
    [
      "Accepted",
      format.acceptance(job),
      job.parent ? "derived from a fit" : `${job.settings.proposal.kind} proposal`,
    ],
    ["Worker time", format.seconds(job.worker_seconds), "over all workers"],
  ];
}
