// The interval plot: the means and intervals of a job's columns, a variable at a time.

import { get } from "../api.js";
import { chart } from "../charts/chart.js";
import { intervals } from "../charts/estimates.js";
import { h } from "../dom.js";
import { isDate, variableOf } from "../format.js";
import { card, intervalPicker, select } from "./controls.js";
import { paged } from "./pages.js";

const MOST_ROWS = 30;
// An array of up to this many elements is part of the overview.
const SHORT = 6;

export function intervalsCard(first, signal) {
  const sets = columnSets(first);
  const plot = chart("Intervals", signal, "intervals");
  const pages = paged(signal, load, MOST_ROWS);
  const set = select([...sets.keys()], { "aria-label": "Estimates to plot", onchange: pages.restart });
  const level = intervalPicker("Interval of the estimates", pages.refresh);
  const top = h(
    "div",
    { class: "card-top" },
    h("h2", {}, "Estimates"),
    h("div", { class: "row" }, set, level),
  );
  const element = card(null, top, pages.element);
  let shown = null;

  async function load({ offset, limit }) {
    const all = sets.get(set.value);
    const columns = all.slice(offset, offset + limit);
    plot.show(
      intervals(await get(`v1/jobs/${first.id}/summary`, { columns, interval: level.value }, signal)),
    );
    return {
      content: plot.element,
      next_offset: offset + columns.length,
      complete: offset + limit >= all.length,
    };
  }

  function update(_, summary) {
    element.hidden = !summary || !sets.size || first.columns.length < 2;
    if (!element.hidden && summary !== shown) pages.refresh();
    shown = summary;
  }

  element.hidden = true;
  return { element, update };
}

/** A formula's matrix of correlations has each of them twice, and ones. */
function aboveDiagonal(columns) {
  const size = Math.sqrt(columns.length);
  return columns.filter((_, place) => place % size > Math.floor(place / size));
}

/** Columns that are worth seeing on one axis, by a name for them. */
function columnSets(job) {
  const isFormula = Boolean(job.settings.target?.formula);
  const numbers = job.columns.filter((name) => !isDate(job, name));
  const variables = [...Map.groupBy(numbers, variableOf)].map(([name, columns]) => [
    `${name}[…]`,
    isFormula && name.startsWith("cor_") ? aboveDiagonal(columns) : columns,
  ]);
  const sets = [
    ["Overview", variables.flatMap(([, columns]) => (columns.length <= SHORT ? columns : []))],
    ["Coefficients", numbers.filter((name) => isFormula && name.startsWith("beta_"))],
    ...variables.filter(([, columns]) => columns.length > 1),
  ];
  return new Map(sets.filter(([, columns]) => columns.length));
}
