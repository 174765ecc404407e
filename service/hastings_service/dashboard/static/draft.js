// The texts in the editors, which outlast a visit to another view.

import { go } from "./dom.js";
import { layOut } from "./json.js";

/** `program` is null unless the target is a Stan program, which is kept apart from the rest of the spec. */
export const draft = { text: null, program: null, example: null };

export function setDraft(spec, example = null) {
  const { stan, ...target } = spec.target;
  const program = stan == null ? null : [stan].flat().join("\n");
  Object.assign(draft, { text: layOut({ ...spec, target }), program, example });
}

export function edit(spec) {
  setDraft(spec);
  go("new");
}
