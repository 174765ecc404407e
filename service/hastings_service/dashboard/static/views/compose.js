// The first view: pick an example or write a spec, and run it.

import { get, post } from "../api.js";
import { fill, go, h } from "../dom.js";
import { draft, setDraft } from "../draft.js";
import { LESSON, WRITTEN } from "../examples.js";
import { words } from "../format.js";
import { offerCode } from "../parts/actions.js";
import { attempt, card, field, heading } from "../parts/controls.js";
import { specEditors } from "../parts/spec-editors.js";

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
  const run = h("button", { class: "primary" }, "Run job");
  const copy = attempt(faults, async () => void offerCode(editor.spec));
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run.click();
  const form = h(
    "form",
    { class: "card", onsubmit: attempt(faults, () => submit(editor)), onkeydown },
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

async function submit(editor) {
  const sent = editor.text;
  try {
    go(`jobs/${(await post("v1/jobs", sent)).id}`);
  } catch (error) {
    if (!error.errors?.length || editor.text !== sent) throw error;
    editor.showErrors(error.errors);
  }
}

function examplePicker(groups, editor) {
  const examples = new Map(
    Object.values(groups)
      .flat()
      .map((example) => [example.title, example]),
  );
  const options = Object.entries(groups).map(([label, group]) =>
    h(
      "optgroup",
      { label },
      group.map(({ title }) => h("option", { value: title }, words(title))),
    ),
  );
  const picker = h(
    "select",
    { onchange: () => load(picker.value) },
    h("option", { value: "", hidden: true }, "Your own spec"),
    options,
  );
  const about = h("p", { class: "muted about" });

  function load(title) {
    const { spec } = examples.get(title);
    setDraft({ ...spec, labels: { name: words(title) } }, title);
    editor.show();
  }

  function describe() {
    picker.value = draft.example ?? "";
    fill(about, examples.get(draft.example)?.about?.split("\n\n")[0]);
  }

  editor.element.addEventListener("draft", describe);
  if (draft.text === null) load(WRITTEN[0].title);
  else editor.show();
  return h("div", { class: "picker" }, field("Example", picker), about);
}

function tableInvitation() {
  return card(
    "Start from a table",
    h(
      "p",
      { class: "muted" },
      "Upload a CSV or Parquet file, pick its columns, and get a regression with predictions. No JSON needed.",
    ),
    h("a", { class: "button", href: "#/tables" }, "Upload a table"),
  );
}

function stanInvitation(editor) {
  const faults = h("div");
  const open = attempt(faults, () => editor.open([...files.files]));
  const files = h("input", { type: "file", multiple: true, accept: ".stan,.json", "aria-label": "Stan files" });
  files.addEventListener("change", open);
  // Otherwise choosing a mended file of the same name would be no change.
  files.addEventListener("click", () => (files.value = ""));
  return card(
    "Bring a Stan program",
    h("p", { class: "muted" }, "Open a .stan file and its .json data, or pick the Stan example and paste over it."),
    files,
    faults,
  );
}

function lessonInvitation() {
  const faults = h("div");
  const onclick = attempt(faults, async () =>
    go(`compare/${(await post("v1/batches", JSON.stringify(LESSON))).jobs}`),
  );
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
