// Picking a table's columns in a model's form.

import { select } from "../parts/controls.js";

export const title = (column) => column.header || column.name;
export const isNumeric = (column) => column.type === "real" || column.type === "integer";

/** Leaves out the column in which R writes its row names. */
export function meaningful(columns) {
  return columns.filter(({ name }) => !/^row_?names$/.test(name));
}

/** `picked()` is a list of the one column picked, and is empty where there is none to pick. */
export function columnPicker(columns, first = columns[0]) {
  const element = select(
    columns.map((column) => [column.name, title(column)]),
    { required: true },
  );
  element.value = first?.name;
  return { element, picked: () => columns.filter(({ name }) => name === element.value) };
}
