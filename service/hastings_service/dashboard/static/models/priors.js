// A model's priors, by the names of its results. Typing replaces one.

import { fill, h } from "../dom.js";
import { bound, field } from "../parts/controls.js";

/** What is typed is kept in the state of the model that is shown, which `modelState()` gives. */
export function priorFields(modelState) {
  const fields = h("div", { class: "priors" });
  const legend = h(
    "legend",
    {},
    "Priors ",
    h("small", {}, "(weak, and scaled to the data, unless you change them)"),
  );
  const element = h("fieldset", { hidden: true }, legend, fields);
  const typed = () => (modelState().priors ??= {});
  let usual = {};

  function priorField([name, prior]) {
    const input = h("input", {
      id: `prior-${name}`,
      class: "name",
      value: prior,
      placeholder: prior,
      spellcheck: "false",
    });
    return field(name, bound(input, typed(), name), null, `Prior of ${name}`);
  }

  function update(priors = {}) {
    if (JSON.stringify(priors) === JSON.stringify(usual)) return;
    usual = priors;
    fill(fields, Object.entries(priors).map(priorField));
    element.hidden = !fields.childElementCount;
  }

  function replaced() {
    return Object.fromEntries(Object.entries(typed()).filter(([name, text]) => name in usual && text.trim()));
  }

  return { element, update, replaced };
}
