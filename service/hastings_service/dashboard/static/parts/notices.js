// Messages and badges. A tone is "good", "bad", "warn", "busy" or "plain".

import { h, refill } from "../dom.js";
import { jobName, leftOut, shortId, words } from "../format.js";

// These findings leave a job passed.
const INFORMING = new Set(["identical_starts", "several_modes", "heavy_tails", "nan_density"]);
const SPELLINGS = { ess: "ESS", nan: "NaN", pareto: "Pareto" };
const STATUS_TONES = {
  queued: "plain",
  running: "busy",
  succeeded: "good",
  failed: "bad",
  cancelled: "plain",
};

export function notice(tone, message, title) {
  return h("div", { class: `notice ${tone}` }, title && h("strong", {}, title), h("div", {}, message));
}

export function problemNotice(error) {
  const text = error.reasons ?? error.message;
  // A row of carets points into the line above it only if all letters are as wide.
  return h("div", { role: "alert", class: /^ *\^+$/m.test(text) && "name" }, notice("bad", text));
}

/** Gives a function that shows a fault in `outlet`, or clears it. */
export function reporter(outlet) {
  return (error) => refill(outlet, error && problemNotice(error));
}

/** For the faults of what a page is about. If that no longer exists, nothing of it stays on show. */
export function pageReporter(outlet) {
  return (error) => (error?.status === 404 ? dispatchEvent(new Event("gone")) : reporter(outlet)(error));
}

export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** A job that ran to its end but failed its checks must not look like a good one. */
export function statusBadge(job) {
  if (job.status === "succeeded" && job.passed === false) return badge("warn", "Failed checks");
  return badge(STATUS_TONES[job.status], words(job.status));
}

export function jobLink(job) {
  const link = h("a", { href: `#/jobs/${job.id}`, id: `open-${job.id}` }, jobName(job));
  return [link, h("code", { class: "muted" }, shortId(job))];
}

/** Its labels, and what a formula alone doesn't say of its model. */
export function labelBadges(job) {
  const { family, success, ...target } = job.settings.target ?? {};
  const model = { family, "counts as 1": success, "left out": target.dropped > 0 && leftOut(target) };
  const labels = Object.entries(job.labels).filter(([key]) => key !== "name");
  const facts = [...labels, ...Object.entries(model).filter(([, value]) => value)];
  return facts.map(([key, value]) => h("span", { class: "label" }, `${key}: ${value}`));
}

export function findingTone({ code }) {
  return INFORMING.has(code) ? "plain" : "warn";
}

export function findingTitle({ code }) {
  return words(code).replace(/\w+/g, (word) => SPELLINGS[word.toLowerCase()] ?? word);
}

export function findingNotices(findings) {
  return findings?.map((finding) => notice(findingTone(finding), finding.message, findingTitle(finding)));
}

/** Everything that the service has to say of a job. */
export function jobNotices(job) {
  return [
    job.waiting && notice(job.waiting.reason === "queue" ? "plain" : "warn", job.waiting.message),
    job.error && notice("bad", job.error.message, findingTitle(job.error)),
    findingNotices(job.findings),
    job.notes.map((note) => notice("plain", note)),
  ];
}
