// Numbers, times and jobs in words.

export const MISSING = "–";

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

export function interval({ q05, q95, sd }) {
  if (q05 === null && q95 === null) return MISSING;
  return `${number(q05, sd)} to ${number(q95, sd)}`;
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
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function words(code) {
  return code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
}

/** The job's "name" label, or else its variables. */
export function jobName(job) {
  const variables = [...new Set(job.columns.map((column) => column.split("[")[0]))];
  return (
    job.labels.name || `Draws of ${variables.slice(0, 4).join(", ")}${variables.length > 4 ? ", …" : ""}`
  );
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
