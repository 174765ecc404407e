// A page of predictions as a table: each row's own cells, and then its estimates.

import { padded } from "../charts/figures.js";
import { h } from "../dom.js";
import { number, range, share } from "../format.js";
import { table } from "./controls.js";

const UPPER = /^(prediction|observation)(?:_(\w+))?_upper(?:\[(.*)\])?$/s;

export function predictedRows({ columns, rows, interval, offset }) {
  const estimates = estimatesIn(columns);
  const own = columns.slice(0, estimates[0].start);
  const means = estimates.filter(({ isMean }) => isMean);
  const values = (row, { start, isMean }) => row.slice(start, start + 2 + isMean);
  const scale = means.length === 1 && padded(rows.flatMap((row) => values(row, means[0])));
  const cells = (row, place) => [
    ...(own.length ? row.slice(0, own.length) : [offset + place + 1]),
    ...estimates.map((estimate) => (estimate.isMean ? mean : range)(...values(row, estimate))),
    ...(scale ? [whisker(values(row, means[0]), scale)] : []),
  ];
  const headings = [
    ...(own.length ? own : ["Row"]),
    ...estimates.map((estimate) => heading(estimate, interval)),
    ...(scale ? [""] : []),
  ];
  return table("Predictions", headings, rows.map(cells), "numbers predictions");
}

/** Each is a mean, unless it is of a new observation, and an interval. The rows' own headers may be anything. */
function estimatesIn(columns, end = columns.length, seen = []) {
  const [name, kind, outcome, level] = columns[end - 1]?.match(UPPER) ?? [];
  if (!name || seen.includes(name)) return [];
  const isMean = kind === "prediction";
  const start = end - 2 - isMean;
  return [...estimatesIn(columns, start, [name, ...seen]), { start, isMean, outcome, level }];
}

function heading({ isMean, outcome, level }, interval) {
  const what = isMean ? (level ? "Chance of" : "Mean") : "New observation";
  return [[what, outcome, level].filter(Boolean).join(" "), h("small", {}, `${share(interval)} interval`)];
}

function mean(value, lower, upper) {
  return [h("strong", {}, number(value, (upper - lower) / 3)), h("small", {}, range(lower, upper))];
}

function whisker([value, lower, upper], [low, high]) {
  const percent = (length) => `${(100 * length) / (high - low)}%`;
  const [bar, dot] = [h("span"), h("span")];
  Object.assign(bar.style, { left: percent(lower - low), width: percent(upper - lower) });
  dot.style.left = percent(value - low);
  return h("div", { class: "whisker", "aria-hidden": "true" }, bar, dot);
}
