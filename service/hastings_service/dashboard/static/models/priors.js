// A model's priors, by the names of its results. Typing replaces one.

import { fill, h } from "../dom.js";
import { bound, field } from "../parts/controls.js";

export function priorFields(state) {
  const typed = (state.priors ??= {});
  const fields = h("div", { class: "fields priors" });
  const note = h(
    "p",
    { class: "note" },
    "They are weak, and scaled to the data. Type over one to replace it.",
  );
  const element = h(
    "fieldset",
    { hidden: true },
    h("legend", {}, "Priors"),
    h("div", { class: "stack" }, fields, note),
  );
  let usual = {};

  function update(priors = {}) {
    if (JSON.stringify(priors) === JSON.stringify(usual)) return;
    usual = priors;
    const input = (name) => h("input", { class: "name", placeholder: usual[name], spellcheck: "false" });
    const rows = Object.keys(usual).map((name) =>
      field(name, bound(input(name), typed, name), null, `Prior of ${name}`),
    );
    fill(fields, rows);
    element.hidden = !rows.length;
  }

  const replaced = () =>
    Object.fromEntries(Object.entries(typed).filter(([name, text]) => name in usual && text.trim()));
  return { element, update, replaced };
}
