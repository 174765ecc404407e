// The form that fits a model to a table. The service says, as it is filled in, what the model comes to.

import { post, poster } from "../api.js";
import { fill, go, h } from "../dom.js";
import { edit, withPriors } from "../draft.js";
import { leftOut } from "../format.js";
import { repeated, SOON } from "../live.js";
import { recall, remember } from "../memory.js";
import { attempt, bound, segments } from "../parts/controls.js";
import { notice, reporter } from "../parts/notices.js";
import { predictOnceFitted } from "../parts/predictions.js";
import { changePointForm } from "./change-point.js";
import { mixtureForm } from "./mixture.js";
import { newRows } from "./new-rows.js";
import { priorFields } from "./priors.js";
import { regressionForm } from "./regression.js";

// Each keeps its choices in the `state` that it is given. It gives `fields` and, if they are valid, `spec()`.
const MODELS = { Regression: regressionForm, Mixture: mixtureForm, "Change point": changePointForm };
const LONGEST_NAME = 200;

export function modelForm(dataset, families, signal) {
  const state = recall(`form ${dataset.id}`, { model: "Regression" });
  const [fields, faults] = [h("div", { class: "contents" }), h("div")];
  const [gaps, priors] = [gapNotice(state), priorFields(() => state[state.model])];
  const rows = newRows(dataset, `rows ${dataset.id}`);
  const predicting = h(
    "fieldset",
    { hidden: true },
    h("legend", {}, "Predict at ", h("small", {}, "(optional)")),
    rows.element,
  );
  const refresh = repeated(preview, signal, reporter(faults));
  const submit = poster();
  let [model, described, typing] = [null, {}, null];

  function choose(name) {
    state.model = name;
    model = MODELS[name]({ dataset, families, state: (state[name] ??= {}) });
    fill(fields, model.fields);
  }

  /** The preview doesn't wait for a field to be left, when it would move the button that is being pressed. */
  function changed(event) {
    remember(`form ${dataset.id}`, state);
    clearTimeout(typing);
    typing = setTimeout(refresh, event.type === "input" ? SOON : 0);
  }

  /** What the service makes of the choices. It is asked once for each. */
  async function describe({ target }) {
    const body = JSON.stringify({ target: { dataset: dataset.id, ...target, drop_missing: true } });
    if (described.body !== body) described = { body, ...(await post("v1/describe", body, { signal })) };
    return described.settings;
  }

  async function preview() {
    const spec = fields.querySelector(":invalid:not(fieldset)") ? null : model.spec();
    show(spec ? await describe(spec) : {});
  }

  function show(settings) {
    gaps.update(settings);
    priors.update(settings.priors);
    predicting.hidden = predicting.disabled = !settings.predictors?.length;
    rows.update(settings.predictors);
  }

  /** Gives `use` the spec, and all of its priors, if nothing is left to fill in. */
  const withSpec = (use) =>
    attempt(faults, async () => {
      if (!form.reportValidity()) return;
      clearTimeout(typing);
      const spec = model.spec();
      const settings = await describe(spec);
      show(settings);
      if (form.reportValidity())
        await use(withPriors(completed(spec, dataset, settings), priors.replaced()), settings.priors);
    });

  const onsubmit = withSpec(async (spec) => {
    const predict = !predicting.hidden && rows.rows();
    const job = await submit("v1/jobs", spec);
    if (predict) predictOnceFitted(job, predict);
    go(`jobs/${job.id}`);
  });
  const form = h(
    "form",
    { class: "card", onsubmit, onchange: changed, oninput: changed },
    h(
      "div",
      { class: "card-top" },
      h("h2", {}, "Fit a model"),
      segments(
        "Model",
        Object.keys(MODELS).map((name) => [name, name]),
        choose,
        state.model,
      ),
    ),
    h("div", { class: "model-fields" }, fields, priors.element, predicting),
    gaps.element,
    faults,
    h(
      "footer",
      {},
      h("button", { type: "button", onclick: withSpec(edit) }, "Open in the editor"),
      h("button", { class: "primary" }, "Fit the model"),
    ),
  );
  choose(state.model);
  refresh();
  return form;
}

function completed({ target, labels, ...rest }, dataset, { dropped }) {
  return {
    target: {
      ...target,
      dataset: dataset.id,
      ...(dropped && { drop_missing: true }),
    },
    ...rest,
    labels: { ...labels, name: labels.name.slice(0, LONGEST_NAME), table: dataset.name ?? dataset.id },
  };
}

/** No row is left out unless the user ticks the box. */
function gapNotice(state) {
  const [message, consent] = [h("p"), bound(h("input", { type: "checkbox" }), state, "consent")];
  const offer = h("label", { class: "consent" }, consent, "Leave out the rows that lack a value");
  const element = notice("warn", [message, offer]);

  function update(settings) {
    consent.required = settings.dropped > 0;
    element.hidden = !consent.required;
    fill(message, consent.required && `A value that the model needs is missing in ${leftOut(settings)}.`);
  }

  update({});
  return { element, update };
}
