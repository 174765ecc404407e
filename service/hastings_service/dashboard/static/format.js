// Numbers, times and jobs in words.

export const MISSING = "–";
export const DAY_MILLISECONDS = 86_400_000;
const ROWS_NAMED = 5;

export function count(value) {
  return value === null ? MISSING : Math.round(value).toLocaleString("en");
}

export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** Three significant digits, or as many as it takes to show two of `spread`. */
export function number(value, spread = null) {
  if (value === null || value === undefined) return MISSING;
  if (value === 0) return "0";
  const size = Math.floor(Math.log10(Math.abs(value)));
  const digits = Math.min(Math.max(3, spread ? size - Math.floor(Math.log10(spread)) + 2 : 0), 15);
  const text =
    size < -4 || size > 8 ? value.toExponential(digits - 1) : value.toFixed(Math.max(0, digits - 1 - size));
  return text.replace(/^-/, "−");
}

export function decimals(value, places = 1) {
  return value === null ? MISSING : value.toFixed(places).replace(/^-/, "−");
}

export function share(value) {
  return `${Math.round(100 * value)}%`;
}

/** With enough digits to tell its ends apart. */
export function range(low, high, write = number) {
  if (low === null && high === null) return MISSING;
  const end = (value) => write(value, (high - low) / 3);
  return `${end(low)} to ${end(high)}`;
}

/** A job's label `dates` names the columns that count days since 1970, as a table's dates do. */
export function isDate(job, column) {
  return job.labels.dates?.split(",").includes(variableOf(column)) ?? false;
}

/** `number`, or its like for a column of dates. */
export function writer(job, column) {
  return isDate(job, column) ? date : number;
}

function date(days, spread) {
  const text = days !== null && new Date(days * DAY_MILLISECONDS).toJSON();
  return text ? text.replace("T", " ").slice(0, spread && spread < 1 ? 16 : 10) : MISSING;
}

export function rhat(value) {
  if (value === null) return MISSING;
  return value < 100 ? value.toFixed(3) : number(value);
}

export function seconds(value) {
  if (value < 1) return `${Math.round(value * 1000)} ms`;
  return value < 120 ? `${value.toFixed(1)} s` : `${Math.round(value / 60)} min`;
}

export function moment(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

export function words(code) {
  return code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
}

export function variableOf(column) {
  return column.split("[")[0];
}

/** The rows that a table or a job leaves out, as a spreadsheet numbers them. */
export function leftOut({ dropped, dropped_rows }) {
  const more = dropped > ROWS_NAMED ? ` and ${count(dropped - ROWS_NAMED)} more` : "";
  return `row${dropped > 1 ? "s" : ""} ${dropped_rows.slice(0, ROWS_NAMED).join(", ")}${more}`;
}

/** The job's "name" label, or else its formula or its variables. */
export function jobName(job) {
  const variables = [...new Set(job.columns.map(variableOf))];
  return (
    job.labels.name ||
    job.settings.target?.formula ||
    `Draws of ${variables.slice(0, 4).join(", ")}${variables.length > 4 ? ", …" : ""}`
  );
}

/** The proposal's kind, and those of its fields that are numbers. */
export function proposal({ parent, settings }) {
  if (parent) return "derived";
  const fields = Object.entries(settings.proposal).filter(([, value]) => typeof value === "number");
  return [settings.proposal.kind, ...fields.map((pair) => pair.join(" "))].join(", ");
}

/** Tells apart the runs of one spec. */
export function shortId(job) {
  return job.id.slice(0, 6);
}

export function fullName(job) {
  return `${jobName(job)} ${shortId(job)}`;
}

/** Each chain's rate after burn-in, or over all steps while it has none. */
export function acceptanceRates(job) {
  return job.acceptance_rate.map((overall, chain) => job.acceptance_rate_after_burn_in[chain] ?? overall);
}

export function acceptance(job) {
  const rates = acceptanceRates(job).filter((rate) => rate !== null);
  if (!rates.length) return MISSING;
  return `${((100 * rates.reduce((sum, rate) => sum + rate)) / rates.length).toFixed(1)}%`;
}

/** What part of the job a plot rests on, or nothing if it is all of it. */
export function basis({ subset, chains, draws, total_chains, total_draws }) {
  if (!subset) return "";
  const part = (used, total, noun) => (used < total ? `${count(used)} of ` : "all ") + plural(total, noun);
  return `From ${part(draws, total_draws, "draw")} in ${part(chains, total_chains, "chain")}.`;
}
