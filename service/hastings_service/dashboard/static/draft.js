// The text in the editor, which outlasts a visit to another view.

import { go } from "./dom.js";
import { layOut } from "./json.js";

export const draft = { text: null, example: null };

export function edit(spec) {
  Object.assign(draft, { text: layOut(spec), example: null });
  go("new");
}
