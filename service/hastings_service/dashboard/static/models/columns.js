// Picking a table's columns in a model's form.

import { bound, select } from "../parts/controls.js";

export const title = (column) => column.header || column.name;
export const isNumeric = (column) => column.type === "real" || column.type === "integer";

/** Leaves out the column in which R writes its row names. */
export function meaningful(columns) {
  return columns.filter(({ name }) => !/^row_?names$/.test(name));
}

/** Keeps the column's name in `state[name]`. Without `none`, the words for no column, one must be picked. */
export function columnPicker(columns, state, name, none = null) {
  const options = columns.map((column) => [column.name, title(column)]);
  const blank = (none || !state[name]) && [["", none ?? "Pick a column"]];
  return bound(select([...(blank || []), ...options], { required: !none }), state, name);
}

export function named(columns, name) {
  return columns.find((column) => column.name === name);
}
