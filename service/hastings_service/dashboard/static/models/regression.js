// The form for a regression. It writes a formula, which the user may take over.

import { h } from "../dom.js";
import { field, linkButton } from "../parts/controls.js";
import { meaningful } from "./columns.js";
import { writeFormula } from "./formula.js";
import { outcomeFields } from "./outcome.js";
import { termFields } from "./terms.js";

export function regressionForm({ dataset, families, state }) {
  const columns = meaningful(dataset.columns);
  const outcome = outcomeFields(columns, families, state);
  const terms = termFields(columns, dataset.rows, state);
  outcome.outcome.addEventListener("change", () => terms.update());

  const formula = h("input", {
    class: "name",
    required: true,
    spellcheck: "false",
    autocapitalize: "off",
    oninput: () => takeOver(formula.value),
  });
  const handBack = linkButton("Write it from the choices again", () => {
    takeOver(null);
    formula.focus();
    formula.dispatchEvent(new Event("change", { bubbles: true }));
  });
  const choices = [outcome.outcome, outcome.written, terms.element].map((each) =>
    h("fieldset", { class: "contents" }, each),
  );
  const hint = ["Type over it for more, such as a * b, log(x), factor(id) or (x || g). ", handBack];
  const element = h(
    "div",
    { class: "contents", onchange: show },
    h("div", { class: "fields" }, choices[0], outcome.family, outcome.others, choices[1]),
    choices[2],
    field("Formula", formula, hint),
  );

  function takeOver(text) {
    state.formula = text;
    outcome.follow(text?.split(/[|~]/)[0].trim());
    terms.update();
    show();
  }

  /** A formula that was typed is never written over, so the choices that would write one rest. */
  function show() {
    const isTyped = typeof state.formula === "string";
    for (const fieldset of choices) fieldset.disabled = isTyped;
    handBack.hidden = !isTyped;
    const text = state.formula ?? writeFormula({ ...outcome.choices(), ...terms.choices() });
    if (formula.value !== text) formula.value = text;
  }

  show();
  return {
    fields: element,
    spec: () => ({
      target: { formula: formula.value, ...outcome.target() },
      labels: { name: formula.value },
    }),
  };
}
