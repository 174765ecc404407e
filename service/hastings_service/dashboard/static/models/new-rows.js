// The rows to predict for: typed in, or those of another file. They are remembered for each table.

import { remove, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { recall, remember } from "../memory.js";
import { bound, field, filePicker, linkButton, NUMBERS, numberInput } from "../parts/controls.js";
import { isNumeric, named, title } from "./columns.js";

const NUMBER = new RegExp(`^${NUMBERS.real.pattern}$`);

/** `dataset` is the table that the model is fitted to. A job that has none gives `{ columns: [] }`. */
export function newRows(dataset, rememberAs) {
  // A typed row keeps the text of every column that has been a predictor.
  const state = recall(rememberAs, { typed: [{}], file: null });
  const save = () => remember(rememberAs, state);
  const [element, faults] = [h("div", { class: "stack", oninput: save }), h("div")];
  const picker = filePicker("Rows to predict for", faults, load);
  let predictors = null;

  async function load([file]) {
    const { id, name, rows } = await upload(file, { like: dataset.id });
    useFile({ id, name, rows });
  }

  /** The service keeps the file before if a prediction rests on it. */
  function useFile(file) {
    if (state.file) remove(`v1/datasets/${state.file.id}`).catch(() => {});
    state.file = file;
    save();
    draw();
    element.querySelector("button").focus();
  }

  function addRow() {
    state.typed.push({});
    draw();
    element.querySelector(".new-row:last-of-type input").focus();
  }

  function draw() {
    const links = (...parts) => h("div", { class: "row links" }, parts);
    const { file, typed } = state;
    const row = (cells, place) =>
      h(
        "fieldset",
        { class: "fields new-row" },
        predictors.map((column) => cell(column, cells, place)),
      );
    const shown = file
      ? links(
          `${plural(file.rows, "row")} of ${file.name}`,
          linkButton("Remove", () => useFile(null)),
        )
      : [
          predictors.length > 0 && [typed.map(row), predictors.map(suggestions)],
          links(
            predictors.length > 0 && linkButton("Add a row", addRow),
            linkButton("Use the rows of a file", () => picker.click()),
          ),
        ];
    fill(element, shown, picker, faults);
  }

  function update(names = []) {
    if (predictors?.map(({ name }) => name).join() === names.join()) return;
    predictors = names.map((name) => named(dataset.columns, name) ?? { name });
    draw();
  }

  /** As `predict` takes them, or null if there are none. */
  function rows() {
    return state.file ? { dataset: state.file.id } : typedColumns(state.typed, predictors ?? []);
  }

  return { element, update, rows };
}

/** Whole numbers may be the ids of groups, and a new group may have any name. */
function cell(column, cells, place) {
  const { name, type } = column;
  const input =
    type === "real" ? numberInput("real") : h("input", { list: `levels-${name}`, autocomplete: "off" });
  Object.assign(input, { id: `cell-${place}-${name}`, placeholder: type === "date" ? "YYYY-MM-DD" : "" });
  return field(title(column), bound(input, cells, name));
}

function suggestions({ name, levels = [] }) {
  return h(
    "datalist",
    { id: `levels-${name}` },
    levels.map((value) => h("option", { value })),
  );
}

function typedColumns(typed, predictors) {
  const texts = (cells) => predictors.map(({ name }) => Object.hasOwn(cells, name) && cells[name].trim());
  const begun = typed.map(texts).filter((row) => row.some(Boolean));
  const columns = predictors.map((column, place) => {
    const cells = begun.map((row) => row[place]);
    if (!cells.every(Boolean))
      throw new Error(`A prediction needs every predictor, and “${title(column)}” is empty.`);
    const areNumbers = (!column.type || isNumeric(column)) && cells.every((text) => NUMBER.test(text));
    return [column.name, areNumbers ? cells.map(Number) : cells];
  });
  return begun.length ? Object.fromEntries(columns) : null;
}
