// A job's summary, as a table with a row for each column.

import { fill, h } from "../dom.js";
import { count, number, plural, rhat, writer } from "../format.js";
import { card, table } from "./controls.js";

const MOST_ROWS = 25;
const HEADINGS = ["Column", "Mean", "± error", "SD", "5%", "Median", "95%", "Bulk ESS", "Tail ESS", "R-hat"];

/** `onChoice` is given the name of a column that the user picks. */
export function summaryCard(job, onChoice) {
  let summary = null;
  const body = h("div");
  const filter = h("input", {
    type: "search",
    placeholder: "Find a column",
    "aria-label": "Find a column",
    oninput: draw,
  });
  const element = card(null, h("div", { class: "card-top" }, h("h2", {}, "Summary"), filter), body);
  element.hidden = true;

  function draw() {
    const all = Object.entries(summary.columns);
    const found = all.filter(([name]) => name.toLowerCase().includes(filter.value.toLowerCase()));
    const rows = found
      .slice(0, MOST_ROWS)
      .map(([name, column]) => row(name, column, writer(job, name), onChoice));
    const shown =
      rows.length < all.length ? ` Showing ${rows.length} of ${plural(all.length, "column")}.` : "";
    const note = `From ${plural(summary.draws, "draw")} in each chain. “± error” is the Monte Carlo error of the mean.`;
    fill(body, table("Summary", HEADINGS, rows, "numbers"), h("p", { class: "note" }, note, shown));
    filter.hidden = all.length <= 12;
    element.hidden = false;
  }

  function update(_, latest) {
    if (!latest || latest.draws === summary?.draws) return;
    summary = latest;
    draw();
  }

  return { element, update };
}

function row(name, column, write, onChoice) {
  const value = (statistic) => write(column[statistic], column.sd);
  return [
    h("button", { class: "link name", title: "Plot this column", onclick: () => onChoice(name) }, name),
    value("mean"),
    h("span", { class: "muted" }, number(column.mcse_mean)),
    number(column.sd, column.sd),
    ...["q05", "q50", "q95"].map(value),
    count(column.ess_bulk),
    count(column.ess_tail),
    h("span", { class: column.rhat > 1.01 && "doubtful" }, rhat(column.rhat)),
  ];
}
