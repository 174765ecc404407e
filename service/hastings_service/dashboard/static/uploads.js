// Uploads tables, and remembers their files, so that one can be read again without its incomplete rows.

import { post } from "./api.js";

const sources = new Map();

/** `options` are the upload's query parameters. */
export async function upload(file, options = {}) {
  const dataset = await post("v1/datasets", file, { name: file.name.slice(0, 255), ...options });
  sources.set(dataset.id, { file, options });
  return dataset;
}

export function canReadAgain(dataset) {
  return sources.has(dataset.id);
}

/** A new table, without the rows that lack a value in any of these columns. */
export function withoutIncompleteRows(dataset, names) {
  const { file, options } = sources.get(dataset.id);
  return upload(file, { ...options, drop_missing: [options.drop_missing ?? [], names].flat() });
}
