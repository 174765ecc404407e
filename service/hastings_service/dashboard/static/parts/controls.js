// The small pieces that every view is made of.

import { fill, h } from "../dom.js";
import { share } from "../format.js";
import { recall, remember } from "../memory.js";
import { problemNotice } from "./notices.js";

export const NUMBERS = {
  whole: {
    pattern: String.raw`\s*\d+\s*`,
    inputmode: "numeric",
    title: "A whole number, in digits alone: 1500",
  },
  real: {
    pattern: String.raw`\s*[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?\s*`,
    title: "A number with a point, and no comma: 1500.25",
  },
};
const INTERVALS = [0.5, 0.8, 0.9, 0.95, 0.99];

export function heading(title, lead, ...actions) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, lead)),
    h("div", { class: "row" }, actions),
  );
}

export function card(title, ...children) {
  return h("section", { class: "card" }, title && h("h2", {}, title), children);
}

export function field(label, control, hint, spokenLabel = label) {
  control.ariaLabel = spokenLabel;
  return h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));
}

/** A browser's own field for numbers drops the keys that it doesn't know, and so reads 2,5 as 25. */
export function numberInput(kind, attributes = {}) {
  return h("input", { ...NUMBERS[kind], autocomplete: "off", ...attributes });
}

/** Shows `state[name]` in a control, and keeps there what the user makes of it. */
export function bound(control, state, name) {
  const property = control.type === "checkbox" ? "checked" : "value";
  if (Object.hasOwn(state, name)) control[property] = state[name] ?? "";
  control.addEventListener("input", () => (state[name] = control[property]));
  return control;
}

export function linkButton(text, onclick) {
  return h("button", { type: "button", class: "link", onclick }, text);
}

/** Hidden, for a button to click. `work` is given the files, even if they are the same as the last time. */
export function filePicker(label, outlet, work, attributes = {}) {
  const onchange = attempt(outlet, ({ target }) => {
    const files = [...target.files];
    target.value = "";
    return work(files);
  });
  return h("input", { type: "file", hidden: true, "aria-label": label, onchange, ...attributes });
}

/** It starts at the last one picked. */
export function intervalPicker(label, onChoice) {
  const options = INTERVALS.map((level) => [level, `${share(level)} interval`]);
  function onchange(event) {
    remember("interval", Number(event.target.value));
    onChoice();
  }
  return select(options, { "aria-label": label, onchange }, recall("interval", 0.9));
}

/** An option is a value, or [value, text]. The first is chosen unless `chosen` is another's value. */
export function select(options, attributes = {}, chosen = null) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    attributes,
    pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** Radio buttons that look like one control. `options` are [value, text]. */
export function segments(label, options, onChoice, chosen = options[0][0]) {
  const buttons = options.map(([value, text]) => {
    const input = h("input", {
      type: "radio",
      name: label,
      checked: value === chosen,
      onchange: () => onChoice(value),
    });
    return h("label", {}, input, text);
  });
  return h("div", { class: "segments", role: "radiogroup", "aria-label": label }, buttons);
}

/** Each row's first cell is its heading. It scrolls sideways, by keyboard too, where it doesn't fit. */
export function table(label, headings, rows, kind = "") {
  const row = ([first, ...rest]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, first),
      rest.map((cell) => h("td", {}, cell)),
    );
  return h(
    "div",
    { class: `table ${kind}`, role: "region", "aria-label": label, tabindex: 0 },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((text) => h("th", { scope: "col" }, text)),
        ),
      ),
      h("tbody", {}, rows.map(row)),
    ),
  );
}

export function facts(pairs) {
  return h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

export function empty(title, ...children) {
  return h("div", { class: "empty" }, h("h2", {}, title), children);
}

/** A listener that ignores repeats while `work` runs, and shows a fault in `outlet`. */
export function attempt(outlet, work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    const control = event.submitter ?? event.currentTarget;
    control.ariaBusy = "true";
    fill(outlet);
    try {
      await work(event);
    } catch (error) {
      fill(outlet, problemNotice(error));
    }
    busy = false;
    control.ariaBusy = null;
  };
}
