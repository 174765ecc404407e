// The rows that a regression predicts for: typed in, or read from another file.

import { get, remove } from "../api.js";
import { fill, h } from "../dom.js";
import { count, plural } from "../format.js";
import { attempt, field, select } from "../parts/controls.js";
import { upload } from "../uploads.js";
import { title } from "./columns.js";

const MOST_ROWS = 2000;

export function newRows() {
  let predictors = [];
  // Each typed row holds a control for every column that has been a predictor, so nothing typed is lost.
  const typed = [new Map()];
  let loaded = null;
  const [body, faults] = [h("div", { class: "stack" }), h("div")];
  const element = h(
    "fieldset",
    {},
    h("legend", {}, "Predict the outcome at ", h("small", {}, "(optional)")),
    body,
  );
  const link = (text, onclick) => h("button", { type: "button", class: "link", onclick }, text);

  async function load() {
    const [chosen] = file.files;
    file.value = "";
    loaded = { name: chosen.name, rows: await readRows(chosen, predictors) };
    draw();
  }

  const file = h("input", {
    type: "file",
    hidden: true,
    "aria-label": "Rows to predict for",
    onchange: attempt(faults, load),
  });

  function addRow() {
    typed.push(new Map());
    draw();
    typed.at(-1).get(predictors[0]).focus();
  }

  function draw() {
    element.hidden = !predictors.length;
    const controls = (row) => predictors.map((column) => field(title(column), controlIn(row, column)));
    const shown = loaded
      ? h(
          "div",
          { class: "row links" },
          `${plural(loaded.rows.length, "row")} of ${loaded.name}`,
          link("Remove", () => update(predictors)),
        )
      : [
          typed.map((row) =>
            h("div", { class: `fields new-row ${predictors.length <= 2 ? "brief" : ""}` }, controls(row)),
          ),
          h(
            "div",
            { class: "row links" },
            link("Add a row", addRow),
            link("Use the rows of a file", () => file.click()),
          ),
        ];
    fill(body, shown, file, faults);
  }

  function update(columns) {
    predictors = columns;
    loaded = null;
    draw();
  }

  function params() {
    const rows = loaded?.rows ?? typedRows(typed, predictors);
    const byColumn = predictors.map(({ name }, place) => [name, rows.map((row) => row[place])]);
    return rows.length ? { predict: Object.fromEntries(byColumn) } : {};
  }

  return { element, update, params };
}

function controlIn(row, column) {
  if (!row.has(column)) row.set(column, control(column));
  return row.get(column);
}

function control({ type, levels, level_count }) {
  if (type === "boolean") return select([["", ""], "no", "yes"]);
  if (type !== "text") return h("input", { type: "number", step: "any" });
  return levels.length < level_count ? h("input") : select(["", ...levels]);
}

function typedRows(typed, predictors) {
  const begun = typed
    .map((row) => predictors.map((column) => row.get(column)))
    .filter((row) => row.some(({ value }) => value));
  const blank = begun.flat().find(({ value }) => !value);
  if (blank) throw new Error(`A prediction needs every predictor, and “${blank.ariaLabel}” is empty.`);
  return begun.map((row) =>
    row.map((input) => (input.type === "number" ? input.valueAsNumber : input.value)),
  );
}

/** The service reads the file, as it does any table, and keeps it only for as long as that takes. */
async function readRows(file, predictors) {
  const path = `v1/datasets/${(await upload(file)).id}`;
  try {
    const page = await get(`${path}/rows`, { columns: predictors.map(({ name }) => name), limit: MOST_ROWS });
    if (!page.complete)
      throw new Error(`This form predicts for at most ${count(page.rows.length)} rows at once.`);
    return page.rows;
  } finally {
    await remove(path);
  }
}
