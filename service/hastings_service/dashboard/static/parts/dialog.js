// Modal dialogs.

import { h } from "../dom.js";
import { attempt } from "./controls.js";

/** Resolves to whether the action was taken. A fault in `onAction` shows in the dialog, which stays open. */
export function openDialog({ title, content, action, onAction, tone = "primary" }) {
  const faults = h("div");
  const onsubmit = attempt(faults, async () => {
    await onAction();
    dialog.close("done");
  });
  const buttons = [
    h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
    action && h("button", { class: tone }, action),
  ];
  const form = h("form", { onsubmit }, h("h2", {}, title), content, faults, h("footer", {}, buttons));
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    });
  });
}

export function confirmDeletion(title, consequence, onAction) {
  return openDialog({ title, content: h("p", {}, consequence), action: "Delete", tone: "danger", onAction });
}
