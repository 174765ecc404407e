// The first view: pick an example or write a spec, and run it.

import { get, poster } from "../api.js";
import { fill, go, h, refill } from "../dom.js";
import { addDraft, drafts, showDraft, shownDraft } from "../draft.js";
import { LESSON, WRITTEN } from "../examples.js";
import { words } from "../format.js";
import { offerCode } from "../parts/actions.js";
import { attempt, card, field, filePicker, heading } from "../parts/controls.js";
import { specEditors } from "../parts/spec-editors.js";

const KEPT = "Your drafts stay in this list until you close the tab.";

export async function composeView(signal) {
  const [{ targets }, { proposals }] = await Promise.all([
    get("v1/targets", {}, signal),
    get("v1/proposals", {}, signal),
  ]);
  const editor = specEditors();
  const groups = {
    "Written models": WRITTEN,
    "Named targets": targets.map((each) => ({
      title: each.name,
      about: each.description ?? each.formula,
      spec: each.spec,
    })),
    Proposals: proposals.map((each) => ({
      title: `${each.kind} proposal`,
      about: each.description,
      spec: each.spec,
    })),
  };
  return [
    heading("New job", "Describe a distribution, and get draws from it that have been checked."),
    h(
      "div",
      { class: "with-aside" },
      specForm(groups, editor),
      h("aside", {}, tableInvitation(), stanInvitation(editor), lessonInvitation()),
    ),
  ];
}

function specForm(groups, editor) {
  const faults = h("div");
  const post = poster();
  const run = h("button", { class: "primary" }, "Run job");
  const copy = attempt(faults, async () => void offerCode(editor.spec));
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run.click();
  const form = h(
    "form",
    { class: "card", onsubmit: attempt(faults, () => submit(editor, post)), onkeydown },
    examplePicker(groups, editor),
    editor.element,
    faults,
    h(
      "footer",
      {},
      h("span", { class: "note shortcut" }, "Ctrl+Enter runs it."),
      h("button", { type: "button", onclick: copy }, "Copy as code"),
      run,
    ),
  );
  return form;
}

async function submit(editor, post) {
  const sent = editor.text;
  try {
    go(`jobs/${(await post("v1/jobs", sent)).id}`);
  } catch (error) {
    if (!error.errors?.length || editor.text !== sent) throw error;
    editor.showErrors(error.errors);
  }
}

function examplePicker(groups, editor) {
  const examples = Object.values(groups).flat();
  const options = Object.entries(groups).map(([label, group]) =>
    h(
      "optgroup",
      { label },
      group.map(({ title }) => h("option", { value: title }, words(title))),
    ),
  );
  const own = h("optgroup", { label: "Your drafts" });
  const picker = h("select", { onchange: () => load(picker.value) }, own, options);
  const about = h("p", { class: "muted about" });
  const example = (title) => examples.find((each) => each.title === title);

  function load(choice) {
    const name = words(choice);
    if (example(choice)) addDraft({ ...example(choice).spec, labels: { name } }, name, choice);
    else showDraft(Number(choice));
    editor.show();
  }

  function describe() {
    const [shown, written] = [shownDraft(), drafts().filter((draft) => !draft.example)];
    refill(
      own,
      written.map(({ id, name }) => h("option", { value: id }, `Draft ${id}: ${name}`)),
    );
    own.hidden = !written.length;
    picker.value = shown.example ?? shown.id;
    fill(about, shown.example ? example(shown.example)?.about?.split("\n\n")[0] : KEPT);
  }

  editor.element.addEventListener("draft", describe);
  if (shownDraft()) editor.show();
  else load(WRITTEN[0].title);
  return h("div", { class: "picker" }, field("Example", picker), about);
}

function tableInvitation() {
  return card(
    "Start from a table",
    h(
      "p",
      { class: "muted" },
      "Upload a CSV, Excel or Parquet file, pick its columns, and get a regression or a mixed model with predictions. No JSON needed.",
    ),
    h("a", { class: "button", href: "#/tables" }, "Upload a table"),
  );
}

function stanInvitation(editor) {
  const faults = h("div");
  const files = filePicker("Stan files", faults, editor.open, { multiple: true, accept: ".stan,.json" });
  return card(
    "Bring a Stan program",
    h(
      "p",
      { class: "muted" },
      "Open a .stan file and its .json data, or pick the Stan example and paste over it.",
    ),
    h("button", { onclick: () => files.click() }, "Open the files"),
    files,
    faults,
  );
}

function lessonInvitation() {
  const faults = h("div");
  const post = poster();
  const onclick = attempt(faults, async () => go(`compare/${(await post("v1/batches", LESSON)).jobs}`));
  return card(
    "See why the step matters",
    h(
      "p",
      { class: "muted" },
      "One target under three random walks, side by side: timid, well tuned and reckless.",
    ),
    h("button", { onclick }, "Run the comparison"),
    faults,
  );
}
