// One table: a form that fits a model to it, its columns, and its rows.

import { get, remove } from "../api.js";
import { go, h } from "../dom.js";
import { count, leftOut, plural } from "../format.js";
import { named, title } from "../models/columns.js";
import { modelForm } from "../models/form.js";
import { card, heading, table } from "../parts/controls.js";
import { confirmDeletion } from "../parts/dialog.js";
import { badge } from "../parts/notices.js";
import { paged } from "../parts/pages.js";

const TYPES = { real: "Number", integer: "Whole number", boolean: "Yes or no", text: "Text", date: "Date" };
const LEVELS_SHOWN = 5;

export async function tableView(signal, id) {
  const [dataset, { families }] = await Promise.all([
    get(`v1/datasets/${id}`, {}, signal),
    get("v1/targets", {}, signal),
  ]);
  const size = `${plural(dataset.rows, "row")} and ${plural(dataset.columns.length, "column")}.`;
  const erase = async () => {
    const consequence = "Its rows will be gone for good. A table that a job uses can’t be deleted.";
    if (await confirmDeletion("Delete this table?", consequence, () => remove(`v1/datasets/${id}`)))
      go("tables");
  };
  const columns = table("Columns", ["Name in a model", "Holds"], dataset.columns.map(columnRow), "columns");
  return [
    heading(
      dataset.name ?? "Table",
      [size, dataset.dropped > 0 && ` Left out: ${leftOut(dataset)}.`],
      h("button", { class: "quiet", onclick: erase }, "Delete"),
    ),
    h(
      "div",
      { class: "model-layout" },
      modelForm(dataset, families, signal),
      h("aside", {}, card("Columns", columns), rowsCard(dataset, signal)),
    ),
  ];
}

function columnRow({ name, header, type, levels, level_count, flaw, gaps }) {
  const more = level_count > LEVELS_SHOWN ? ` and ${count(level_count - LEVELS_SHOWN)} more` : "";
  return [
    [h("code", {}, name), header !== name && h("small", {}, header)],
    [
      h(
        "div",
        { class: "row" },
        TYPES[type],
        flaw && badge("warn", gaps ? plural(gaps, "gap") : "Needs attention"),
      ),
      level_count > 0 && h("small", {}, levels.slice(0, LEVELS_SHOWN).join(", "), more),
      flaw && !gaps && h("small", {}, flaw),
    ],
  ];
}

function rowsCard(dataset, signal) {
  const rows = paged(signal, async (query) => {
    const page = await get(`v1/datasets/${dataset.id}/rows`, query, signal);
    const columns = page.columns.map((name) => named(dataset.columns, name));
    const spelt = (cell, place) => (columns[place].type === "boolean" ? columns[place].levels[cell] : cell);
    const numbered = page.rows.map((cells, place) => [
      h("span", { class: "muted" }, page.row_numbers[place]),
      ...cells.map(spelt),
    ]);
    return { ...page, content: table("Rows", ["Row", ...columns.map(title)], numbered, "numbers") };
  });
  rows.restart();
  return card("Rows", rows.element);
}
