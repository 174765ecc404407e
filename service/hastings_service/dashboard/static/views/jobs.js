// The list of jobs, from which some can be picked to compare.

import { get } from "../api.js";
import { go, h, refill } from "../dom.js";
import * as format from "../format.js";
import { LATER, repeated } from "../live.js";
import { recall, remember } from "../memory.js";
import { card, empty, heading, select, table } from "../parts/controls.js";
import { jobLink, labelBadges, reporter, statusBadge } from "../parts/notices.js";
import { MOST_COMPARED } from "./compare.js";

const PAGE = 25;
// As the badges have it: a job that failed its checks is no success.
const FILTERS = {
  "Any status": {},
  Queued: { status: "queued" },
  Running: { status: "running" },
  Succeeded: { outcome: "passed" },
  Failed: { outcome: "failed" },
  Cancelled: { status: "cancelled" },
};
const HEADINGS = ["Job", "Status", "Proposal", "Draws", "ESS", "R-hat", "Created"];

export async function jobsView(signal) {
  // `cursors` has that of each page from the first to the one shown.
  let state = recall("jobs", { filter: "Any status", cursors: [null], picked: [] });
  let [page, known] = [null, []];
  const [list, faults, ticked] = [h("div"), h("div"), h("div", { class: "row ticked" })];
  const refresh = repeated(load, signal, reporter(faults));
  const button = (text, onclick, kind) => h("button", { onclick, class: kind }, text);
  const turn = (changes) => (change(changes), refresh());
  const onchange = () => turn({ filter: filter.value, cursors: [null] });
  const filter = select(Object.keys(FILTERS), { "aria-label": "Status", onchange }, state.filter);
  const newer = button("Newer", () => turn({ cursors: page.cursors.slice(0, -1) }));
  const older = button("Older", () => turn({ cursors: [...page.cursors, page.next_cursor] }));
  const compare = button("Compare", () => go(`compare/${state.picked}`), "primary");

  function change(changes) {
    state = { ...state, ...changes };
    remember("jobs", state);
  }

  function toggle(id) {
    const others = state.picked.filter((each) => each !== id);
    change({ picked: state.picked.includes(id) ? others : [...others, id] });
    drawTicks();
  }

  /** Every job that is ticked is named above the list, whichever page it is on. */
  function drawTicks() {
    const picked = state.picked.map((id) => known.find((job) => job.id === id)).filter(Boolean);
    refill(
      ticked,
      h("span", { class: "muted" }, picked.length ? "Ticked" : "None is ticked."),
      picked.map(tick),
    );
    for (const box of list.querySelectorAll("input")) box.checked = state.picked.includes(box.value);
    compare.disabled = picked.length < 2 || picked.length > MOST_COMPARED;
  }

  function tick(job) {
    const name = format.fullName(job);
    const onclick = () => (toggle(job.id), filter.focus());
    return h("button", { class: "chip", "aria-label": `Untick ${name}`, onclick }, name);
  }

  async function load() {
    const { filter, cursors, picked } = state;
    const reply = await get("v1/jobs", { limit: PAGE, cursor: cursors.at(-1), ...FILTERS[filter] }, signal);
    const elsewhere = picked.filter((id) => !reply.jobs.some((job) => job.id === id));
    const found = await Promise.all(
      elsewhere.map((id) => get(`v1/jobs/${id}`, {}, signal).catch(unlessGone)),
    );
    // One that was ticked meanwhile is still known from the page before.
    known = [...reply.jobs, ...found.filter(Boolean), ...(page?.jobs ?? [])];
    page = { ...reply, cursors };
    change({ picked: state.picked.filter((id) => found[elsewhere.indexOf(id)] !== null) });
    draw();
    return LATER;
  }

  function draw() {
    const rows = page.jobs.map((job) => row(job, toggle));
    refill(list, rows.length ? table("Jobs", HEADINGS, rows, "jobs") : nothing());
    newer.hidden = page.cursors.length === 1;
    older.hidden = !page.next_cursor;
    drawTicks();
  }

  newer.hidden = older.hidden = compare.disabled = true;
  await refresh();
  const lead = `Newest first. Tick 2 to ${MOST_COMPARED} jobs to compare them side by side.`;
  return [
    heading("Jobs", lead, filter, compare),
    faults,
    ticked,
    card(null, list),
    h("footer", {}, newer, older),
  ];
}

function unlessGone(error) {
  if (error.status === 404) return null;
  throw error;
}

function row(job, toggle) {
  const box = h("input", {
    type: "checkbox",
    id: `pick-${job.id}`,
    value: job.id,
    "aria-label": `Compare ${format.fullName(job)}`,
    onchange: () => toggle(job.id),
  });
  return [
    h("div", { class: "job-name" }, box, h("div", { class: "row" }, jobLink(job), labelBadges(job))),
    [
      statusBadge(job),
      job.status === "running" && h("span", { class: "muted" }, ` ${Math.floor(100 * job.progress)}%`),
    ],
    format.proposal(job),
    format.count(job.chains * job.draws_available),
    format.count(job.ess),
    format.rhat(job.rhat),
    h("span", { class: "muted" }, format.moment(job.created_at)),
  ];
}

function nothing() {
  return empty("No jobs here", h("a", { class: "button", href: "#/new" }, "Start a job"));
}
