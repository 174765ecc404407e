// One table: its columns, and a form that fits a model to them.

import { get, post, remove } from "../api.js";
import { fill, go, h, refill } from "../dom.js";
import { edit } from "../draft.js";
import { count, plural } from "../format.js";
import { changePointForm } from "../models/change-point.js";
import { mixtureForm } from "../models/mixture.js";
import { regressionForm } from "../models/regression.js";
import { attempt, card, heading, segments, table } from "../parts/controls.js";
import { confirmDeletion } from "../parts/dialog.js";
import { badge, notice } from "../parts/notices.js";
import { canReadAgain, withoutIncompleteRows } from "../uploads.js";

// Each takes the table's columns. It gives `fields`, `used()`, the columns picked, and `spec()`.
const MODELS = { Regression: regressionForm, Mixture: mixtureForm, "Change point": changePointForm };
const TYPES = { real: "Number", integer: "Whole number", boolean: "Yes or no", text: "Text" };
const LEVELS_SHOWN = 5;
// A flaw of missing values ends by naming the upload's option, for which this view has a tick box.
const DROP_ADVICE = / To leave out such rows.*$/;

export async function tableView(signal, id) {
  const dataset = await get(`v1/datasets/${id}`, {}, signal);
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
      [size, dataset.dropped > 0 && ` Left out: ${droppedRows(dataset)}.`],
      h("button", { class: "quiet", onclick: erase }, "Delete"),
    ),
    h("div", { class: "model-layout" }, modelForm(dataset), card("Columns", columns)),
  ];
}

function droppedRows({ dropped, dropped_rows }) {
  return dropped > LEVELS_SHOWN
    ? plural(dropped, "incomplete row")
    : `row${dropped > 1 ? "s" : ""} ${dropped_rows.join(", ")}`;
}

function columnRow({ name, header, type, levels, level_count, flaw }) {
  const more = level_count > LEVELS_SHOWN ? ` and ${count(level_count - LEVELS_SHOWN)} more` : "";
  return [
    [h("code", {}, name), header !== name && h("small", {}, header)],
    [
      h("div", { class: "row" }, TYPES[type], flaw && badge("warn", "Needs attention")),
      level_count > 0 && h("small", {}, levels.slice(0, LEVELS_SHOWN).join(", "), more),
      flaw && h("small", {}, flaw.replace(DROP_ADVICE, "")),
    ],
  ];
}

function modelForm(dataset) {
  const models = Object.entries(MODELS).map(([name, build]) => [build(dataset.columns), name]);
  let [[model]] = models;
  const [fields, faults] = [h("div", { class: "model-fields" }), h("div")];
  const flaws = flawNotice(dataset);

  function choose(chosen) {
    model = chosen;
    fill(fields, model.fields);
    fill(faults);
    flaws.update(model.used());
  }

  async function spec() {
    const { target, labels, ...rest } = model.spec();
    const rows = await flaws.rowsToUse();
    const about = { table: rows.name ?? rows.id, ...(rows.dropped && { "left out": droppedRows(rows) }) };
    return {
      target: { dataset: rows.id, ...target },
      ...rest,
      labels: { name: labels.name.slice(0, 200), ...about },
    };
  }

  const onsubmit = attempt(faults, async () =>
    go(`jobs/${(await post("v1/jobs", JSON.stringify(await spec()))).id}`),
  );
  const open = attempt(faults, async () => form.reportValidity() && edit(await spec()));
  const form = h(
    "form",
    { class: "card", onsubmit, onchange: () => flaws.update(model.used()) },
    h("div", { class: "card-top" }, h("h2", {}, "Fit a model"), segments("Model", models, choose)),
    fields,
    flaws.element,
    faults,
    h(
      "footer",
      {},
      h("button", { type: "button", onclick: open }, "Open in the editor"),
      h("button", { class: "primary" }, "Fit the model"),
    ),
  );
  choose(model);
  return form;
}

/** Says what is wrong with the columns picked. No row is left out unless the user ticks the box. */
function flawNotice(dataset) {
  const [messages, consent] = [h("div"), h("input", { type: "checkbox" })];
  const offer = h("label", { class: "consent" }, consent, "Leave out the rows that lack a value");
  const element = notice("warn", [messages, offer]);
  let incomplete = [];

  function update(used) {
    const flawed = used.filter(({ flaw }) => flaw);
    incomplete = flawed.filter(({ flaw }) => DROP_ADVICE.test(flaw)).map(({ name }) => name);
    const canMend = incomplete.length > 0 && canReadAgain(dataset);
    const advice = canMend ? "" : " To leave out such rows, upload the file again.";
    refill(
      messages,
      flawed.map(({ flaw }) => h("p", {}, flaw.replace(DROP_ADVICE, advice))),
    );
    element.hidden = !flawed.length;
    offer.hidden = !canMend;
    consent.required = canMend;
  }

  const rowsToUse = () =>
    consent.required && consent.checked ? withoutIncompleteRows(dataset, incomplete) : dataset;
  return { element, update, rowsToUse };
}
