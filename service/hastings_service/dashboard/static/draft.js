// The texts in the editors. Showing another spec never replaces one that the user wrote.

import { go } from "./dom.js";
import { layOut } from "./json.js";
import { recall, remember } from "./memory.js";

const MOST_DRAFTS = 20;

/**
 * A draft has an `id`, a `name`, the spec's `text`, and a `program` that is null unless the target is in Stan.
 * `example` is set for as long as it is an example that has not been changed.
 */
export function drafts() {
  return recall("drafts", []);
}

export function shownDraft() {
  return drafts().find(({ id }) => id === recall("draft"));
}

export function showDraft(id) {
  remember("draft", id);
}

export function addDraft(spec, name, example = null) {
  const { stan, ...target } = spec.target;
  const [text, program] = [layOut({ ...spec, target }), stan == null ? null : [stan].flat().join("\n")];
  const own = drafts().filter((draft) => !draft.example);
  const same = !example && own.find((draft) => draft.text === text && draft.program === program);
  if (same) return showDraft(same.id);
  const id = (own.at(-1)?.id ?? 0) + 1;
  remember("drafts", [...own.slice(-MOST_DRAFTS), { id, name, text, program, example }]);
  showDraft(id);
}

export function changeDraft(changes) {
  const shown = recall("draft");
  remember(
    "drafts",
    drafts().map((draft) => (draft.id === shown ? { ...draft, ...changes, example: null } : draft)),
  );
}

/** `priors` go by the names of the results. Those that the target has already stay. */
export function withPriors(spec, priors = {}) {
  const add = (owner) => ({ ...owner, priors: { ...priors, ...owner.priors } });
  const { target } = spec;
  if (!Object.keys(priors).length) return spec;
  return { ...spec, target: target.formula ? add(target) : { ...target, params: add(target.params) } };
}

/** `priors` are those that the service chose. They are written out, to be seen and changed. */
export function edit(spec, priors) {
  addDraft(withPriors(spec, priors), spec.labels?.name ?? "A job’s copy");
  go("new");
}
