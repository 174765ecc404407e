// The form for a mixture of normal distributions.

import { h } from "../dom.js";
import { field } from "../parts/controls.js";
import { columnPicker, isNumeric, meaningful, title } from "./columns.js";

export function mixtureForm(columns) {
  const values = columnPicker(meaningful(columns).filter(isNumeric));
  const groups = h("input", { type: "number", min: 2, max: 100, value: 2, required: true });
  return {
    fields: [
      h(
        "p",
        { class: "muted" },
        "Splits one column into bell-shaped groups, each with its share (weight), centre (mu) and spread (sigma).",
      ),
      h("div", { class: "fields" }, field("Values", values.element), field("Groups", groups)),
    ],
    used: values.picked,
    spec() {
      const [column] = values.picked();
      return {
        target: { name: "normal_mixture", params: { y: column.name, components: groups.valueAsNumber } },
        labels: { name: `${groups.value} groups in ${title(column)}` },
      };
    },
  };
}
