// What a job ran: its model and priors, its spec, and its settings.

import { h, refill } from "../dom.js";
import { layOut } from "../json.js";
import { table } from "./controls.js";

const code = (text) => h("pre", { class: "code", tabindex: 0 }, text);

function folded(title, halves) {
  const half = ([name, content]) => h("div", {}, h("h3", {}, name), content);
  return h(
    "details",
    { class: "card" },
    h("summary", {}, title),
    h("div", { class: "halves" }, halves.map(half)),
  );
}

/** For a target that the service wrote out, such as a formula. */
export function modelCard({ settings }) {
  const { priors, model } = settings.target ?? {};
  const rows = Object.entries(priors ?? {}).map((texts) => texts.map((text) => h("code", {}, text)));
  const halves = [
    ["Priors", table("Priors", ["Result", "Prior"], rows)],
    ["As a written model", code([model].flat().join("\n"))],
  ];
  return { element: priors && model && folded("Model and priors", halves), update() {} };
}

export function specCard({ spec }) {
  const settings = code();
  const element = folded("Spec and settings", [
    ["As submitted", code(layOut(spec))],
    ["As resolved", settings],
  ]);
  return { element, update: (job) => refill(settings, layOut({ seed: job.seed, ...job.settings })) };
}
