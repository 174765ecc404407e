// Shows the view that the address names.

import { changeKey } from "./api.js";
import { h } from "./dom.js";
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

/** Going back to a page, or loading it again, returns to where it was scrolled. */
async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const { pattern, view, section } = currentRoute();
  const nodes = await view(signal, location.hash.match(pattern)[1]).catch(failure);
  if (signal.aborted) return;
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.hash === section ? "page" : null;
  }
  main.replaceChildren(h("div", { class: "view" }, nodes));
  document.title = `${main.querySelector("h1").textContent} · Hastings`;
  main.focus({ preventScroll: true });
  scrollTo(0, history.state?.scrollY ?? 0);
  addEventListener("scrollend", () => history.replaceState({ scrollY }, ""), { signal });
}

/** No dialog outlasts the page that it was opened on. */
function navigate() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  show();
}

/** The page may be of a job or a table that another key can't see, so this goes up to its section. */
function startAfresh() {
  main.replaceChildren();
  history.replaceState(null, "", currentRoute().section);
  navigate();
}

function currentRoute() {
  return ROUTES.find((route) => route.pattern.test(location.hash));
}

function failure(error) {
  const retry = h("button", { onclick: show }, "Try again");
  return [h("h1", {}, "This page can’t be shown"), problemNotice(error), h("p", {}, retry)];
}

startTheme(document.querySelector("#theme"));
document.querySelector("#key").addEventListener("click", async () => (await changeKey()) && show());
history.scrollRestoration = "manual";
addEventListener("hashchange", navigate);
addEventListener("keychange", startAfresh);
addEventListener("gone", show);
// A page that the browser kept whole may be from before the key was changed.
addEventListener("pageshow", (event) => event.persisted && show());
show();
