// Uploading a table, and the list of those uploaded.

import { get, upload } from "../api.js";
import { go, h } from "../dom.js";
import { count, moment } from "../format.js";
import { attempt, card, field, heading, numberInput, select, table } from "../parts/controls.js";

// The upload's options that the form offers, in its own words. The service says what each may be.
const OPTIONS = {
  separator: "Separator",
  decimal: "Decimal mark",
  dates: "Order of a date",
  encoding: "Encoding",
  header_row: "Row of column names",
  totals: "A row of totals",
  sheet: "Sheet of a workbook",
  text: "Columns to read as text",
};

async function uploadParameters(signal) {
  return (await get("openapi.json", {}, signal)).paths["/v1/datasets"].post.parameters;
}

export async function tablesView(signal) {
  const [{ datasets }, known] = await Promise.all([get("v1/datasets", {}, signal), uploadParameters(signal)]);
  return [
    heading("Tables", "Upload your data, then fit a model to its columns."),
    uploadForm(known),
    datasets.length > 0 &&
      card(
        "Your tables",
        table("Tables", ["Table", "Rows", "Columns", "Uploaded"], datasets.map(row), "numbers uploads"),
      ),
  ];
}

function row({ id, name, rows, columns, created_at }) {
  const link = h("a", { href: `#/tables/${id}` }, name ?? id);
  return [link, count(rows), count(columns.length), h("span", { class: "muted" }, moment(created_at))];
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
    h("strong", {}, "Drop a CSV, Excel or Parquet file here"),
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

function optionControl({ name, schema }) {
  const { enum: choices, type } = schema.anyOf?.[0] ?? schema;
  if (!choices) return type === "integer" ? numberInput("whole", { name }) : h("input", { name });
  return select(
    [
      ["", schema.default ?? "As the file shows"],
      ...choices.filter((choice) => choice !== schema.default && /\w/.test(choice)),
    ],
    { name },
  );
}

function readingOptions(parameters) {
  const fields = Object.entries(OPTIONS).map(([name, label]) =>
    field(label, optionControl(parameters.find((each) => each.name === name)), name),
  );
  return h(
    "details",
    { class: "card" },
    h("summary", {}, "How to read the file"),
    h("div", { class: "fields" }, fields),
    h("footer", {}, h("button", {}, "Upload with these")),
  );
}
