// The draft as two editors: a Stan program as plain text, if it has one, and the rest of the spec as JSON.

import { h } from "../dom.js";
import { draft, setDraft } from "../draft.js";
import { parseJson } from "../json.js";
import { SPEC, STAN, textEditor } from "./editor.js";

// CmdStan takes these bare, and JSON only in quotes.
const STRING_OR_CONSTANT = /"(?:[^"\\]|\\.)*"|(-?Infinity|-?Inf|NaN)/g;

export function specEditors() {
  const rest = textEditor(SPEC, (text) => (draft.text = text));
  const program = textEditor(STAN, (text) => (draft.program = text));
  const element = h("div", { class: "editors" }, program.element, rest.element);

  function show() {
    program.element.hidden = draft.program === null;
    if (draft.program !== null) program.text = draft.program;
    rest.text = draft.text;
    element.dispatchEvent(new Event("draft"));
  }

  function whole() {
    const spec = parseJson(draft.text);
    return draft.program === null ? spec : { ...spec, target: { stan: draft.program, ...spec.target } };
  }

  /** A program or its data replaces only its own part of a draft that is in Stan already. */
  async function open(files) {
    const spec = draft.program === null || draft.example ? { target: { stan: "" } } : whole();
    for (const file of files) {
      const text = await file.text();
      if (/\.json$/i.test(file.name)) spec.target.data = readData(file.name, text);
      else spec.target.stan = text;
    }
    setDraft(spec);
    show();
  }

  return {
    element,
    show,
    open,
    get spec() {
      return whole();
    },
    /** JSON that can't be read is sent as it is, so that the service says where it goes wrong. */
    get text() {
      try {
        return draft.program === null ? draft.text : JSON.stringify(whole());
      } catch {
        return draft.text;
      }
    },
    showErrors(errors) {
      const inProgram = ({ loc }) => draft.program !== null && loc.join(".") === "target.stan";
      rest.showErrors(errors.filter((error) => !inProgram(error)));
      program.showErrors(errors.filter(inProgram));
    },
  };
}

function readData(name, text) {
  try {
    return JSON.parse(text.replace(STRING_OR_CONSTANT, (found, constant) => (constant ? `"${found}"` : found)));
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}`);
  }
}
