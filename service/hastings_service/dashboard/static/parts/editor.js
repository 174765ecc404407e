// The editors: a plain text area over a coloured copy of its text, in which errors are marked.

import { fill, h } from "../dom.js";
import { locate, offsetOf, TOKENS, wordAt } from "../json.js";
import { linkButton } from "./controls.js";

// Past this many characters, colouring would make typing slow.
const MOST_COLOURED = 30_000;

export const SPEC = { label: "Job spec", locate, tokens: TOKENS, tokenKind: jsonTokenKind };
export const STAN = {
  label: "Stan program",
  locate: (text, { line, column }) => (line ? wordAt(text, offsetOf(text, line, column)) : null),
  tokens: /\/\/.*|"[^"]*"|\b\d[\d.]*(?:e[+-]?\d+)?/gi,
  tokenKind: (token) => ({ "/": "token-mark", '"': "token-text" })[token[0]] ?? "token-number",
};

export function textEditor(language, onInput) {
  const copy = h("pre", { "aria-hidden": "true" });
  const input = h("textarea", { "aria-label": language.label, spellcheck: "false", autocapitalize: "off" });
  const messages = h("div", { class: "editor-errors", role: "alert" });
  const element = h(
    "div",
    { class: "editor" },
    h("div", { class: "editor-scroll" }, h("div", {}, copy, input)),
    messages,
  );

  function show(errors) {
    const spans = errors.map((error) => language.locate(input.value, error));
    fill(copy, lines(input.value, spans.filter(Boolean), language));
    fill(
      messages,
      errors.map((error, place) => errorMessage(input, error, spans[place])),
    );
    input.ariaInvalid = errors.length ? "true" : null;
    copy.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  input.addEventListener("input", () => {
    show([]);
    onInput(input.value);
  });
  return {
    element,
    showErrors: show,
    get text() {
      return input.value;
    },
    set text(text) {
      input.value = text;
      show([]);
    },
  };
}

/** A message points into its own copy of the line, which the mark in the editor makes needless. */
function errorMessage(input, { loc, msg }, span) {
  const text = span ? msg.replace(/^line \d+, column \d+: /, "").replace(/\n.*\n *\^+$/, "") : msg;
  const onclick = () => {
    input.focus();
    input.setSelectionRange(...span);
  };
  const line = span && input.value.slice(0, span[0]).split("\n").length;
  const link = span && linkButton(`Line ${line}`, onclick);
  return h("div", {}, h("div", { class: "row" }, link, h("code", {}, loc.join("."))), h("p", {}, text));
}

function lines(text, spans, language) {
  const paint = (line) => (text.length > MOST_COLOURED ? line : coloured(line, language));
  let next = 0;
  return text.split("\n").map((line) => {
    const start = next;
    next += line.length + 1;
    const span = spans.find(([from]) => from >= start && from < next);
    if (!span) return h("div", {}, paint(line));
    const [from, to] = span.map((offset) => offset - start);
    return h(
      "div",
      { class: "wrong" },
      line.slice(0, from),
      h("mark", {}, line.slice(from, to)),
      line.slice(to),
    );
  });
}

function coloured(line, { tokens, tokenKind }) {
  let done = 0;
  const parts = [...line.matchAll(tokens)].map(({ 0: token, index }) => {
    const gap = line.slice(done, index);
    done = index + token.length;
    return [gap, h("span", { class: tokenKind(token, line[done]) }, token)];
  });
  return [parts, line.slice(done)];
}

function jsonTokenKind(token, following) {
  if (token[0] === '"') return following === ":" ? "token-key" : "token-text";
  return /\w/.test(token) ? "token-number" : "token-mark";
}
