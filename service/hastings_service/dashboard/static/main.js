// Shows the view that the address names.

import { h } from "./dom.js";
import { askForKey } from "./key.js";
import { problemNotice } from "./parts/notices.js";
import { startTheme } from "./theme.js";
import { compareView } from "./views/compare.js";
import { composeView } from "./views/compose.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { tableView } from "./views/table.js";
import { tablesView } from "./views/tables.js";

// A view takes a signal, which aborts when the user leaves it, and the pattern's group. It gives its nodes.
const ROUTES = [
  { pattern: /^#\/tables$/, view: tablesView, section: "#/tables" },
  { pattern: /^#\/tables\/([\w-]+)$/, view: tableView, section: "#/tables" },
  { pattern: /^#\/jobs$/, view: jobsView, section: "#/jobs" },
  { pattern: /^#\/jobs\/([\w-]+)$/, view: jobView, section: "#/jobs" },
  { pattern: /^#\/compare\/([\w,-]+)$/, view: compareView, section: "#/jobs" },
  { pattern: /^/, view: composeView, section: "#/new" },
];

const main = document.querySelector("main");
let visit = new AbortController();

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const { pattern, view, section } = ROUTES.find((route) => route.pattern.test(location.hash));
  const nodes = await view(signal, location.hash.match(pattern)[1]).catch(failure);
  if (signal.aborted) return;
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.hash === section ? "page" : null;
  }
  main.replaceChildren(h("div", { class: "view" }, nodes));
  document.title = `${main.querySelector("h1").textContent} · Hastings`;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function failure(error) {
  const retry = h("button", { onclick: show }, "Try again");
  return [h("h1", {}, "This page can’t be shown"), problemNotice(error), h("p", {}, retry)];
}

startTheme(document.querySelector("#theme"));
document.querySelector("#key").addEventListener("click", async () => (await askForKey()) && show());
addEventListener("hashchange", show);
show();
