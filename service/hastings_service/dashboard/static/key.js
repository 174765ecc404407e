// The API key. It lasts as long as the browser's tab, and only ever travels in a header.

import { h } from "./dom.js";
import { forgetAll, recall, remember } from "./memory.js";
import { field } from "./parts/controls.js";
import { openDialog } from "./parts/dialog.js";
import { notice } from "./parts/notices.js";

let asking = null;

export function currentKey() {
  return recall("api key");
}

/**
 * Resolves to whether the user saved a key, which `check` must accept. Requests that are refused together
 * share one dialog. Giving up a key forgets all that was done under it, and is announced as "keychange".
 */
export function askForKey(check, refusal) {
  asking ??= keyDialog(check, refusal).finally(() => (asking = null));
  return asking;
}

function keyDialog(check, refusal) {
  // A header can hold nothing but these characters.
  const input = h("input", { type: "password", autocomplete: "off", pattern: "[ -~]*", autofocus: true });
  return openDialog({
    title: "API key",
    content: [
      h("p", { class: "muted" }, "A service that has keys shows each key its own jobs and tables."),
      refusal && notice("bad", refusal),
      field("Key", input, "Kept until you close this tab. Save it empty to forget it, and your drafts."),
    ],
    action: "Save",
    onAction: () => save(input.value.trim() || null, check),
  });
}

async function save(key, check) {
  if (key) await check(key);
  const isGivenUp = currentKey() && currentKey() !== key;
  if (isGivenUp) forgetAll();
  remember("api key", key);
  if (isGivenUp) dispatchEvent(new Event("keychange"));
}
