// The form for a regression, with predictions.

import { fill, h } from "../dom.js";
import { field, select } from "../parts/controls.js";
import { columnPicker, meaningful, title } from "./columns.js";
import { newRows } from "./new-rows.js";

const KINDS = [
  ["linear_regression", "A number (linear)"],
  ["logistic_regression", "Yes or no (logistic)"],
  ["poisson_regression", "A count (Poisson)"],
];
const MOST_NAMED = 3;

const isBinary = (column) => column.level_count === 2;

export function regressionForm(all) {
  const columns = meaningful(all);
  const outcomes = columns.filter((column) => column.type !== "text" || isBinary(column));
  const outcome = columnPicker(
    outcomes,
    outcomes.findLast(({ type }) => type === "boolean") ?? outcomes.at(-1),
  );
  const kind = select(KINDS);
  const boxes = new Map(
    columns.map((column) => [column, h("input", { type: "checkbox", onchange: showRows })]),
  );
  const choices = h("div", { class: "row" });
  const rows = newRows();
  const others = () => columns.filter((column) => !outcome.picked().includes(column));
  const predictors = () => others().filter((column) => boxes.get(column).checked);

  function showRows() {
    rows.update(predictors());
  }

  function showOutcome() {
    kind.value = outcome.picked().some(isBinary) ? "logistic_regression" : "linear_regression";
    fill(
      choices,
      others().map((column) => h("label", { class: "choice" }, boxes.get(column), title(column))),
    );
    showRows();
  }

  function spec() {
    if (!predictors().length) throw new Error("Tick at least one predictor.");
    const [y] = outcome.picked();
    const params = { y: y.name, X: predictors().map(({ name }) => name), ...rows.params() };
    const by =
      predictors().length > MOST_NAMED
        ? `${predictors().length} predictors`
        : predictors().map(title).join(", ");
    return { target: { name: kind.value, params }, labels: { name: `${title(y)} by ${by}` } };
  }

  outcome.element.addEventListener("change", showOutcome);
  showOutcome();
  return {
    fields: [
      h("div", { class: "fields" }, field("Outcome", outcome.element), field("Kind of outcome", kind)),
      h("fieldset", {}, h("legend", {}, "Predictors"), choices),
      rows.element,
    ],
    used: () => [...outcome.picked(), ...predictors()],
    spec,
  };
}
