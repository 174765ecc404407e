// The API key. It lasts as long as the browser's tab, and only ever travels in a header.

import { h } from "./dom.js";
import { field } from "./parts/controls.js";
import { openDialog } from "./parts/dialog.js";
import { notice } from "./parts/notices.js";

const STORED_AS = "hastings.key";
let asking = null;

export function currentKey() {
  return sessionStorage.getItem(STORED_AS) || null;
}

/** Resolves to whether the user saved a key. Requests that are refused together share one dialog. */
export function askForKey(refusal) {
  asking ??= keyDialog(refusal).finally(() => (asking = null));
  return asking;
}

function keyDialog(refusal) {
  // A header can hold nothing but these characters.
  const input = h("input", { type: "password", autocomplete: "off", pattern: "[ -~]*", autofocus: true });
  return openDialog({
    title: "API key",
    content: [
      h("p", { class: "muted" }, "A service that has keys shows each key its own jobs and tables."),
      refusal && notice("bad", refusal),
      field("Key", input, "Kept until you close this tab. Save it empty to forget it."),
    ],
    action: "Save",
    onAction: () => sessionStorage.setItem(STORED_AS, input.value.trim()),
  });
}
