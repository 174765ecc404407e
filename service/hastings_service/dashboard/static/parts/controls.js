// The small pieces that every view is made of.

import { fill, h } from "../dom.js";
import { problemNotice } from "./notices.js";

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

export function field(label, control, hint) {
  control.ariaLabel = label;
  return h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));
}

/** An option is a value, or [value, text]. */
export function select(options, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    attributes,
    pairs.map(([value, text]) => h("option", { value }, text)),
  );
}

/** Radio buttons that look like one control. `options` are [value, text], and the first is chosen. */
export function segments(label, options, onChoice) {
  const buttons = options.map(([value, text], place) => {
    const input = h("input", {
      type: "radio",
      name: label,
      checked: !place,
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
