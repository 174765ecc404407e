// The outcome of a regression: its column, its family, and what else that family needs.

import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { bound, field, select } from "../parts/controls.js";
import { columnPicker, isNumeric, named } from "./columns.js";

const SEEN = ["", ["seen", "The event was seen"], ["censored", "It had not happened yet"]];

const isZeroOrOne = ({ type, low, high }) => type === "integer" && low === 0 && high === 1;
const isBinary = (column) => column.level_count === 2 || isZeroOrOne(column);
const isFlag = (column) => isBinary(column) && column.type !== "text";

function usualFamily(column) {
  if (isBinary(column)) return "bernoulli";
  if (column.type !== "text") return "gaussian";
  return column.ordered ? "ordinal" : "categorical";
}

function usualOutcome(columns) {
  const tests = [({ type }) => type === "boolean", ({ type }) => type === "real", isNumeric];
  return tests.map((test) => columns.findLast(test)).find(Boolean) ?? columns.at(-1);
}

/** `written` holds the fields that only shape the formula. `choices()` are theirs, and `target()` the others'. */
export function outcomeFields(columns, families, state) {
  const [written, others] = [h("div", { class: "contents" }), h("div", { class: "contents" })];
  const column = () => named(columns, state.outcome);
  const family = () => named(families, state.family);
  const takes = (outcome) => family().outcome === outcome;
  const needsOrder = () => takes("ordered") && column().type === "text" && !column().ordered;
  const start = (outcome) =>
    Object.assign(state, { outcome: outcome.name, family: usualFamily(outcome), success: null, order: [] });
  if (!state.outcome) start(usualOutcome(columns));

  const options = families.map(({ name }) => [name, words(name)]);
  const [outcome, kind] = [columnPicker(columns, state, "outcome"), bound(select(options), state, "family")];
  const about = h("span");
  outcome.addEventListener("change", () => {
    kind.value = start(column()).family;
    draw();
  });
  kind.addEventListener("change", draw);

  function draw() {
    const picker = (name, test, none) => columnPicker(columns.filter(test), state, name, none);
    fill(about, family().description);
    fill(
      written,
      takes("trials") && field("Out of", picker("trials", isNumeric), "The number of trials."),
      takes("count") && field("Exposure", picker("exposure", isNumeric, "None"), "Makes the count a rate."),
      family().censoring && columns.some(isFlag) && censoring(picker("censored", isFlag, "None")),
    );
    fill(
      others,
      takes("binary") && column().level_count === 2 && success(),
      needsOrder() && column().levels.map(rank),
    );
  }

  function censoring(picker) {
    const meaning = bound(select(SEEN, { required: true }), state, "flag");
    const asked = field("Its 1 or yes means", meaning);
    const show = () => (asked.hidden = meaning.disabled = !state.censored);
    picker.addEventListener("change", show);
    show();
    return [field("Censoring", picker), asked];
  }

  function success() {
    state.success ??= column().levels.at(-1);
    return field("Counts as 1", bound(select(column().levels), state, "success"), "Its chance is modelled.");
  }

  function rank(_, place, levels) {
    const label =
      ["Lowest level"][place] ?? (place === levels.length - 1 ? "Highest level" : `Level ${place + 1}`);
    return field(label, bound(select(["", ...levels], { required: true }), state.order, place));
  }

  /** For a formula that is typed, in which the family is the user's to choose. */
  function follow(name) {
    if (name === state.outcome || !named(columns, name)) return;
    Object.assign(state, { outcome: (outcome.value = name), success: null, order: [] });
    draw();
  }

  draw();
  return {
    follow,
    outcome: field("Outcome", outcome),
    family: field("Family", kind, about),
    written,
    others,
    choices: () => ({
      outcome: state.outcome,
      trials: takes("trials") && state.trials,
      exposure: takes("count") && state.exposure,
      censored: family().censoring && state.censored,
      seen: state.flag === "seen",
    }),
    target: () => ({
      family: state.family,
      ...(takes("binary") && state.success && { success: state.success }),
      ...(needsOrder() && { levels: { [state.outcome]: state.order } }),
    }),
  };
}
