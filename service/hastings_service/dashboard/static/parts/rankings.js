// Ranks the jobs that are compared: models by how well they predict, and proposals by how well they mix.

import { get, isSettled } from "../api.js";
import { h, refill } from "../dom.js";
import { count, decimals, fullName, MISSING, number, plural, proposal, share } from "../format.js";
import { computed } from "./computed.js";
import { card, table } from "./controls.js";
import { badge, findingNotices, jobLink, statusBadge } from "./notices.js";

const link = (job) => h("div", { class: "row" }, jobLink(job));
const note = (text) => h("p", { class: "note" }, text);

/** `jobs` have their specs. `update` takes each one's `job` and `summary`. */
export function rankingCard(jobs, signal) {
  const targets = new Set(jobs.map(({ spec }) => JSON.stringify(spec.target)));
  const areModels = targets.size > 1 && jobs.every(({ offers }) => offers.includes("loo"));
  return areModels ? modelRanking(jobs, signal) : proposalRanking();
}

function modelRanking(jobs, signal) {
  const load = () => get("v1/compare", { jobs: jobs.map(({ id }) => id).join() }, signal);
  const { element, refresh } = computed(signal, load, ({ models, observations, findings }) => [
    table(
      "Models",
      ["Model", "Family", "ELPD", "Behind the best", "Parameters", "Weight", "High k"],
      models.map(row),
      "numbers ranking",
    ),
    note(
      `By leave-one-out prediction of ${plural(observations, "observation")}, best first. A difference within two of its errors is no clear one.`,
    ),
    findingNotices(findings.map(named)),
  ]);

  function named({ code, message }) {
    return {
      code,
      message: jobs.reduce((text, job) => text.replaceAll(job.id, () => fullName(job)), message),
    };
  }

  function row({ name, elpd, se, p, difference, difference_se, weight, high_k }, place) {
    const job = jobs.find(({ id }) => id === name);
    return [
      link(job),
      job.settings.target?.family ?? MISSING,
      `${decimals(elpd)} ± ${decimals(se)}`,
      place ? `${decimals(-difference)} ± ${decimals(difference_se)}` : badge("good", "Best"),
      decimals(p),
      share(weight),
      h("span", { class: high_k > 0 && "doubtful" }, count(high_k)),
    ];
  }

  function update(states) {
    if (states.every(({ job }) => isSettled(job))) refresh();
    else refill(element, h("p", { class: "muted" }, "They are ranked when all have ended."));
  }

  return { element: card("Which model predicts best", element), update };
}

/** Jobs are thinned differently, so their draws don't compare. Their steps do. */
function proposalRanking() {
  const body = h("div");

  function update(states) {
    const rated = states.map(({ job, summary }) => {
      const steps = summary && job.chains * summary.draws * job.settings.thin;
      return { job, steps, rate: summary?.ess ? summary.ess / steps : null };
    });
    const rows = rated
      .toSorted((a, b) => b.rate - a.rate)
      .map(({ job, steps, rate }) => [
        link(job),
        h("strong", {}, number(rate)),
        proposal(job),
        count(steps),
        count(job.settings.thin),
        count(job.ess && job.ess / job.worker_seconds),
        statusBadge(job),
      ]);
    const headings = [
      "Job",
      "Effective draws a step",
      "Proposal",
      "Steps",
      "Steps a draw",
      "Effective draws a second",
      "Status",
    ];
    refill(
      body,
      table("Proposals", headings, rows, "numbers ranking"),
      note("Best first. Steps are counted after burn-in, and one kind of step may cost more than another."),
    );
  }

  return { element: card("Which proposal mixes best", body), update };
}
