// The form for events whose rate changes once: a Poisson process with two rates.

import { h } from "../dom.js";
import { field } from "../parts/controls.js";
import { columnPicker, isNumeric, meaningful, title } from "./columns.js";

export function changePointForm(columns) {
  const times = columnPicker(meaningful(columns).filter(isNumeric));
  const taken = new Set(columns.map(({ name }) => name));
  const unused = (name) => (taken.has(name) ? unused(`${name}_`) : name);
  return {
    fields: [
      h(
        "p",
        { class: "muted" },
        "Each row is an event. Finds when their rate changed, and the rates before and after, between the first event and the last.",
      ),
      h("div", { class: "fields" }, field("Time of each event", times.element, "A number, such as 1890.25.")),
    ],
    used: times.picked,
    spec() {
      const [column] = times.picked();
      return { ...model(column.name, unused), labels: { name: `Change in the rate of ${title(column)}` } };
    },
  };
}

/** The events' count sets the scale of the rates' priors, so the unit of time doesn't matter. */
function model(time, unused) {
  const names = ["rate_before", "rate_after", "share_before", "span", "change", "earlier"];
  const [before, after, share, span, change, earlier] = names.map(unused);
  const variables = [
    { name: before, lower: 0 },
    { name: after, lower: 0 },
    { name: share, lower: 0, upper: 1 },
  ];
  const lines = [
    `${span} = max(${time}) - min(${time})`,
    `${change} = min(${time}) + ${share} * ${span}`,
    `${earlier} = sum(${time} < ${change})`,
    ...[before, after].map((rate) => `${rate} ~ exponential(rate=${span} / (2 * len(${time})))`),
    `target += ${earlier} * log(${before}) + (len(${time}) - ${earlier}) * log(${after})`,
    `target += -${span} * (${share} * ${before} + (1 - ${share}) * ${after})`,
  ];
  return { target: { variables, model: lines }, derived: { [unused("change_time")]: change } };
}
