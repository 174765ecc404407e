// The form for a mixture of normal distributions.

import { h } from "../dom.js";
import { bound, field, numberInput } from "../parts/controls.js";
import { columnPicker, isNumeric, meaningful, named, title } from "./columns.js";

export function mixtureForm({ dataset, state }) {
  const columns = meaningful(dataset.columns).filter(isNumeric);
  state.values ??= (columns.find(({ type }) => type === "real") ?? columns[0])?.name;
  state.groups ??= "2";
  return {
    fields: [
      h(
        "p",
        { class: "muted" },
        "Splits one column into bell-shaped groups, each with its share (weight), centre (mu) and spread (sigma).",
      ),
      h(
        "div",
        { class: "fields" },
        field("Values", columnPicker(columns, state, "values")),
        field("Groups", bound(numberInput("whole", { required: true }), state, "groups")),
      ),
    ],
    spec: () => ({
      target: { name: "normal_mixture", params: { y: state.values, components: Number(state.groups) } },
      labels: { name: `${state.groups} groups in ${title(named(columns, state.values))}` },
    }),
  };
}
