// The list of jobs, from which some can be picked to compare.

import { get } from "../api.js";
import { fill, go, h, refill } from "../dom.js";
import * as format from "../format.js";
import { persist, sleep } from "../live.js";
import { card, empty, heading, select, table } from "../parts/controls.js";
import { labelBadges, problemNotice, statusBadge } from "../parts/notices.js";
import { MOST_COMPARED } from "./compare.js";

const PAGE = 25;
const REFRESH_MILLISECONDS = 2000;
const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];
const HEADINGS = ["Job", "Status", "Proposal", "Draws", "ESS", "R-hat", "Created"];

export async function jobsView(signal) {
  // The cursor of each page from the first to the one shown.
  let cursors = [null];
  let page;
  const picked = new Set();
  const [list, faults] = [h("div"), h("div")];
  const report = (error) => refill(faults, problemNotice(error));
  const turn = (next) => {
    cursors = next;
    persist(load, signal, report);
  };
  const options = [["", "Any status"], ...STATUSES.map((name) => [name, format.words(name)])];
  const status = select(options, { "aria-label": "Status", onchange: () => turn([null]) });
  const newer = h("button", { onclick: () => turn(cursors.slice(0, -1)) }, "Newer");
  const older = h("button", { onclick: () => turn([...cursors, page.next_cursor]) }, "Older");
  const compare = h(
    "button",
    { class: "primary", disabled: true, onclick: () => go(`compare/${[...picked]}`) },
    "Compare",
  );

  function pick(id, isPicked) {
    if (isPicked) picked.add(id);
    else picked.delete(id);
    compare.disabled = picked.size < 2 || picked.size > MOST_COMPARED;
  }

  async function load() {
    const asked = cursors;
    const reply = await get(
      "v1/jobs",
      { limit: PAGE, cursor: asked.at(-1), status: status.value || null },
      signal,
    );
    if (asked !== cursors) return;
    page = reply;
    const focused = document.activeElement.id;
    refill(
      list,
      page.jobs.length
        ? table(
            "Jobs",
            HEADINGS,
            page.jobs.map((job) => row(job, picked, pick)),
            "jobs",
          )
        : nothing(),
    );
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    newer.hidden = cursors.length === 1;
    older.hidden = !page.next_cursor;
    fill(faults);
  }

  async function keepLoading() {
    for (;;) {
      await sleep(REFRESH_MILLISECONDS);
      signal.throwIfAborted();
      if (!document.hidden) await load();
    }
  }

  await load();
  persist(keepLoading, signal, report);
  const lead = `Newest first. Tick 2 to ${MOST_COMPARED} jobs to compare them side by side.`;
  return [heading("Jobs", lead, status, compare), faults, card(null, list), h("footer", {}, newer, older)];
}

function row(job, picked, pick) {
  const name = format.jobName(job);
  const onchange = (event) => pick(job.id, event.target.checked);
  const box = h("input", {
    type: "checkbox",
    id: `pick-${job.id}`,
    "aria-label": `Compare ${name}`,
    checked: picked.has(job.id),
    onchange,
  });
  const link = h("a", { href: `#/jobs/${job.id}`, id: `open-${job.id}` }, name);
  return [
    h("div", { class: "job-name" }, box, h("div", { class: "row" }, link, labelBadges(job))),
    [
      statusBadge(job),
      job.status === "running" && h("span", { class: "muted" }, ` ${Math.floor(100 * job.progress)}%`),
    ],
    job.settings.proposal.kind,
    format.count(job.chains * job.draws_available),
    format.count(job.ess),
    format.rhat(job.rhat),
    h("span", { class: "muted" }, format.moment(job.created_at)),
  ];
}

function nothing() {
  return empty("No jobs here", h("a", { class: "button", href: "#/new" }, "Start a job"));
}
