// What can be done with a job, each in a dialog.

import { download, poster, remove } from "../api.js";
import { go, h } from "../dom.js";
import { count, jobName, plural } from "../format.js";
import { asCurl, asPython } from "../snippets.js";
import { field, numberInput, segments, select } from "./controls.js";
import { confirmDeletion, openDialog } from "./dialog.js";

const FORMATS = {
  csv: { extension: "csv", text: "CSV, for spreadsheets" },
  parquet: { extension: "parquet", text: "Parquet, for pandas, Polars and R" },
  netcdf: { extension: "nc", text: "NetCDF, for ArviZ" },
  npy: { extension: "npy", text: "NPY, for NumPy" },
};
// What NetCDF can hold besides, by what the job must offer for it.
const GROUPS = { loo: "log_likelihood", ppc: "posterior_predictive" };

export function offerDownload(job) {
  const groups = Object.entries(GROUPS).flatMap(([offer, group]) =>
    job.offers.includes(offer) ? group : [],
  );
  const options = Object.entries(FORMATS).map(([name, { text }]) => [name, text]);
  const format = select(options, {
    onchange: () => (more.hidden = format.value !== "netcdf" || !groups.length),
  });
  const wanted = h("input", { type: "checkbox" });
  const more = h("label", { class: "consent", hidden: true }, wanted, `With ${groups.join(" and ")}`);
  const size = `${plural(job.chains * job.draws_available, "draw")} of ${plural(job.columns.length, "column")}.`;
  const query = () => ({
    format: format.value,
    include: !more.hidden && wanted.checked ? groups.join() : null,
  });
  return openDialog({
    title: "Download the draws",
    content: [field("Format", format, size), more],
    action: "Download",
    onAction: () =>
      download(`v1/jobs/${job.id}/samples`, query(), `${job.id}.${FORMATS[format.value].extension}`),
  });
}

export function offerExtension(job) {
  const amount = (value) => numberInput("whole", { required: true, value });
  const draws = amount(job.draws_available || 1000);
  const ess = amount(Math.max(2000, 1000 * Math.ceil((job.ess ?? 0) / 500)));
  const goals = {
    draws: field("More draws for each chain", draws, `Each has ${count(job.draws_available)} now.`),
    until: field("Effective sample size to reach", ess, `It is ${count(job.ess)} now.`),
  };
  const post = poster();
  const slot = h("div", {}, goals.draws);
  const options = [
    ["draws", "By draws"],
    ["until", "To a precision"],
  ];
  const goal = () =>
    draws.isConnected ? { draws: Number(draws.value) } : { until: { ess: Number(ess.value) } };
  return openDialog({
    title: "Extend the same chains",
    content: [segments("Goal", options, (name) => slot.replaceChildren(goals[name])), slot],
    action: "Extend",
    onAction: () => post(`v1/jobs/${job.id}/extend`, goal()),
  });
}

export function offerCode(spec) {
  const code = h("pre", { class: "code", tabindex: 0, "aria-label": "Code" }, asCurl(spec));
  const options = [
    [asCurl, "curl"],
    [asPython, "Python"],
  ];
  return openDialog({
    title: "Copy as code",
    content: [segments("Language", options, (write) => code.replaceChildren(write(spec))), code],
    action: "Copy",
    onAction: () => copy(code),
  });
}

/** Browsers keep the clipboard from pages that come over plain HTTP from another machine. */
function copy(element) {
  if (isSecureContext) return navigator.clipboard.writeText(element.textContent);
  getSelection().selectAllChildren(element);
  throw new Error("This browser won’t copy for a page without HTTPS. The code is selected: press Ctrl+C.");
}

export async function offerDeletion(job) {
  const consequence = `“${jobName(job)}” and its draws will be gone for good.`;
  if (await confirmDeletion("Delete this job?", consequence, () => remove(`v1/jobs/${job.id}`))) go("jobs");
}
