// Uploading a table, and the list of those uploaded.

import { get } from "../api.js";
import { go, h } from "../dom.js";
import { count, moment } from "../format.js";
import { attempt, card, field, heading, select, table } from "../parts/controls.js";
import { upload } from "../uploads.js";

/** The encodings that the service reads, from its own description. */
async function encodings(signal) {
  const { parameters } = (await get("openapi.json", {}, signal)).paths["/v1/datasets"].post;
  return parameters.find(({ name }) => name === "encoding").schema.enum;
}

export async function tablesView(signal) {
  const [{ datasets }, known] = await Promise.all([get("v1/datasets", {}, signal), encodings(signal)]);
  return [
    heading("Tables", "Upload your data, then fit a model to its columns."),
    uploadForm(known),
    datasets.length > 0 &&
      card(
        "Your tables",
        table(
          "Tables",
          ["Table", "Rows", "Left out", "Columns", "Uploaded"],
          datasets.map(row),
          "numbers uploads",
        ),
      ),
  ];
}

function row({ id, name, rows, dropped, columns, created_at }) {
  const link = h("a", { href: `#/tables/${id}` }, name ?? id);
  return [
    link,
    count(rows),
    count(dropped),
    count(columns.length),
    h("span", { class: "muted" }, moment(created_at)),
  ];
}

function uploadForm(known) {
  const faults = h("div");
  const file = h("input", {
    type: "file",
    "aria-label": "Table file",
    required: true,
    onchange: () => form.requestSubmit(),
  });
  // Otherwise choosing a mended file of the same name would be no change.
  file.addEventListener("click", () => (file.value = ""));
  const drop = h(
    "label",
    { class: "drop" },
    h("strong", {}, "Drop a CSV or Parquet file here"),
    h("span", { class: "muted" }, "One row for each observation, under a row of column names."),
    h("span", { class: "button primary" }, "Choose a file"),
    file,
  );
  const options = readingOptions(known);
  const onsubmit = attempt(faults, async () => {
    const given = [...new FormData(form)].filter(([, value]) => value);
    const dataset = await upload(file.files[0], Object.fromEntries(given)).catch((error) => {
      options.open ||= error.code === "invalid_table";
      throw error;
    });
    go(`tables/${dataset.id}`);
  });
  const form = h("form", { class: "stack", onsubmit }, drop, faults, options);
  return form;
}

function readingOptions(known) {
  const marks = [
    ["", "As the file shows"],
    ["point", "Point: 1.5"],
    ["comma", "Comma: 1,5"],
  ];
  const fields = [
    field("Decimal mark", select(marks, { name: "decimal" }), "decimal"),
    field("Encoding", select(known, { name: "encoding" }), "encoding"),
    field("Row of column names", h("input", { type: "number", min: 1, name: "header_row" }), "header_row"),
    field(
      "Leave out rows lacking",
      h("input", { name: "drop_missing", placeholder: "Column names" }),
      "drop_missing",
    ),
  ];
  return h(
    "details",
    { class: "card" },
    h("summary", {}, "How to read the file"),
    h("div", { class: "fields" }, fields),
    h("footer", {}, h("button", {}, "Upload with these")),
  );
}
