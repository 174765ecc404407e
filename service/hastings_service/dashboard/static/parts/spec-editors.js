// The draft as two editors: a Stan program as plain text, if it has one, and the rest of the spec as JSON.

import { h } from "../dom.js";
import { addDraft, changeDraft, shownDraft } from "../draft.js";
import { parseJson } from "../json.js";
import { SPEC, STAN, textEditor } from "./editor.js";

// CmdStan takes these bare, and JSON only in quotes.
const STRING_OR_CONSTANT = /"(?:[^"\\]|\\.)*"|(-?Infinity|-?Inf|NaN)/g;

export function specEditors() {
  const announce = () => element.dispatchEvent(new Event("draft"));
  const editorOf = (language, part) =>
    textEditor(language, (text) => {
      changeDraft({ [part]: text });
      announce();
    });
  const [rest, program] = [editorOf(SPEC, "text"), editorOf(STAN, "program")];
  const element = h("div", { class: "editors" }, program.element, rest.element);
  const isStan = () => !program.element.hidden;

  function show() {
    const draft = shownDraft();
    program.element.hidden = draft.program === null;
    program.text = draft.program ?? "";
    rest.text = draft.text;
    announce();
  }

  function whole() {
    const spec = parseJson(rest.text);
    return isStan() ? { ...spec, target: { stan: program.text, ...spec.target } } : spec;
  }

  /** A program or its data makes a new draft, with the other part of the one shown if that is in Stan. */
  async function open(files) {
    const spec = isStan() && !shownDraft().example ? whole() : { target: { stan: "" } };
    for (const file of files) {
      const text = await file.text();
      if (/\.json$/i.test(file.name)) spec.target.data = readData(file.name, text);
      else spec.target.stan = text;
    }
    addDraft(spec, files.map(({ name }) => name).join(", "));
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
        return isStan() ? JSON.stringify(whole()) : rest.text;
      } catch {
        return rest.text;
      }
    },
    showErrors(errors) {
      const inProgram = ({ loc }) => isStan() && loc.join(".") === "target.stan";
      rest.showErrors(errors.filter((error) => !inProgram(error)));
      program.showErrors(errors.filter(inProgram));
    },
  };
}

function readData(name, text) {
  try {
    return JSON.parse(
      text.replace(STRING_OR_CONSTANT, (found, constant) => (constant ? `"${found}"` : found)),
    );
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}`);
  }
}
