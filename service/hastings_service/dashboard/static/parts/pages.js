// Rows that the service gives a page at a time.

import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { repeated } from "../live.js";
import { reporter } from "./notices.js";

/** `load` takes `offset` and `limit`. It gives the service's `next_offset` and `complete`, and the `content`. */
export function paged(signal, load, limit = 10) {
  let offset = 0;
  const [body, faults, place] = [h("div"), h("div"), h("span", { class: "note" })];
  const refresh = repeated(draw, signal, reporter(faults));
  const [previous, next] = [turner("Previous", -limit), turner("Next", limit)];
  const footer = h("footer", { hidden: true }, place, previous, next);

  // A button that is disabled would lose the focus.
  function turner(text, step) {
    function onclick(event) {
      if (event.target.ariaDisabled === "true") return;
      offset = Math.max(0, offset + step);
      refresh();
    }
    return h("button", { type: "button", onclick }, text);
  }

  async function draw() {
    const first = offset;
    const { content, next_offset, complete } = await load({ offset, limit });
    fill(body, content);
    fill(place, `${count(first + 1)} to ${count(next_offset)}`);
    [previous.ariaDisabled, next.ariaDisabled] = [!first, complete];
    footer.hidden = !first && complete;
  }

  function restart() {
    offset = 0;
    refresh();
  }

  return { element: h("div", { class: "stack" }, faults, body, footer), refresh, restart };
}
