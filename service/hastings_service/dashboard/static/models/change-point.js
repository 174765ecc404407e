// The form for events whose rate changes once: a Poisson process with two rates.

import { h } from "../dom.js";
import { field } from "../parts/controls.js";
import { columnPicker, isNumeric, meaningful, named, title } from "./columns.js";

export function changePointForm({ dataset, state }) {
  const columns = meaningful(dataset.columns);
  const dates = columns.filter(({ type }) => type === "date");
  const times = [...dates, ...columns.filter(isNumeric)];
  // Whole numbers beside other columns may well be ids, so the user is left to pick.
  const isPlain = dates.length || (times.length === 1 && (times[0].type === "real" || columns.length === 1));
  if (isPlain) state.time ??= times[0].name;
  const unused = (name) => (named(dataset.columns, name) ? unused(`${name}_`) : name);
  return {
    fields: [
      h(
        "p",
        { class: "muted" },
        "Each row is an event. Finds when their rate changed, and the rates before and after, between the first event and the last.",
      ),
      h(
        "div",
        { class: "fields" },
        field(
          "Time of each event",
          columnPicker(times, state, "time"),
          "A number, or a date, which gives rates a day.",
        ),
      ),
    ],
    spec() {
      const column = named(times, state.time);
      const labels = {
        name: `Change in the rate of ${title(column)}`,
        ...(dates.includes(column) && { dates: unused("change_time") }),
      };
      return { ...model(column.name, unused), labels };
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
