// A result that workers compute when it is first asked for.

import { fill, h } from "../dom.js";
import { share } from "../format.js";
import { repeated, SOON } from "../live.js";
import { notice, problemNotice } from "./notices.js";

/** `load` gives the result, or its progress until there is one. `show` turns the result into nodes. */
export function computed(signal, load, show, clear = () => {}) {
  const element = h("div", { class: "stack" });

  async function look() {
    const reply = await load();
    if (!("progress" in reply)) return void fill(element, show(reply));
    instead(h("p", { class: "muted" }, reply.waiting?.message ?? `Working: ${share(reply.progress)}`));
    return SOON;
  }

  function instead(message) {
    clear();
    fill(element, message);
  }

  // It is no fault of a model that it can't be checked or compared.
  const report = (error) =>
    error && instead(error.status === 422 ? notice("plain", error.reasons) : problemNotice(error));
  return { element, refresh: repeated(look, signal, report) };
}
