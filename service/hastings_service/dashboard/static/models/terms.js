// The right side of a regression: its predictors, its groups, and the slopes that vary among them.

import { fill, h } from "../dom.js";
import { bound } from "../parts/controls.js";
import { title } from "./columns.js";

// Two levels are too few to have a spread, and with one row each there is nothing to share.
const canGroup = ({ type, distinct }, rows) => type !== "real" && !(distinct <= 2 || distinct === rows);

/** `update()` follows a change of the outcome, `state.outcome`. */
export function termFields(columns, rows, state) {
  const ticks = (state.ticks ??= {});
  const element = h("div", { class: "contents", onchange: update });
  const others = () => columns.filter(({ name }) => name !== state.outcome);
  const ticked = (role, among) => among.filter(({ name }) => ticks[`${role} ${name}`]);
  const predictors = () => ticked("predictor", others());
  const groups = () => ticked("group", others());
  const slopesOf = (group) => predictors().filter((column) => column !== group);

  function boxes(legend, hint, role, among, label = title) {
    const box = (column) => {
      const name = `${role} ${column.name}`;
      const input = h("input", {
        type: "checkbox",
        id: name.replaceAll(" ", "-"),
        "aria-label": label(column),
      });
      return h("label", { class: "choice" }, bound(input, ticks, name), title(column));
    };
    const top = h("legend", {}, legend, " ", h("small", {}, hint));
    return among.length > 0 && h("fieldset", {}, top, h("div", { class: "row" }, among.map(box)));
  }

  function update() {
    const slopes = (group) =>
      boxes(
        `Slopes that vary by ${title(group)}`,
        "(correlated with its intercept)",
        `slope ${group.name}`,
        slopesOf(group),
        (column) => `${title(column)} varies by ${title(group)}`,
      );
    const grouping = others().filter((column) => canGroup(column, rows));
    fill(
      element,
      boxes("Predictors", null, "predictor", others()),
      boxes(
        "Groups",
        "(each has its own intercept)",
        "group",
        grouping,
        (column) => `Group by ${title(column)}`,
      ),
      groups().map(slopes),
    );
  }

  function choices() {
    const names = (some) => some.map(({ name }) => name);
    const effects = (group) => ({
      name: group.name,
      slopes: names(ticked(`slope ${group.name}`, slopesOf(group))),
    });
    return { predictors: names(predictors()), groups: groups().map(effects) };
  }

  update();
  return { element, update, choices };
}
