// A regression's predictions, each beside the values that it is for.

import { padded } from "../charts/figures.js";
import { h, refill } from "../dom.js";
import { interval, number } from "../format.js";
import { card, table } from "./controls.js";

const MOST_NAMED = 3;

/** The columns that `predict` added. */
export function predictionColumns({ spec, columns }) {
  const isOwn = spec.target.params?.predict && !spec.derived?.prediction;
  return isOwn ? columns.filter((name) => /^prediction(\[|$)/.test(name)) : [];
}

export function predictionsCard(first, onChoice) {
  const names = predictionColumns(first);
  const body = h("div");
  const element = card("Predictions", body);
  element.hidden = true;

  function update(job, summary) {
    element.hidden = !summary || !names.length;
    if (element.hidden) return;
    const { name: model, params } = first.spec.target;
    const columns = names.map((name) => summary.columns[name]);
    const isChance = model === "logistic_regression";
    const scale = isChance ? [0, 1] : padded(columns.flatMap(({ q05, q95, mean }) => [q05, q95, mean]));
    const rows = columns.map((column, row) => [
      h(
        "button",
        { class: "link", title: `Plot ${names[row]}`, onclick: () => onChoice(names[row]) },
        place(params.predict, row) ?? names[row],
      ),
      h("strong", {}, number(column.mean, column.sd)),
      interval(column),
      scale && whisker(column, scale),
    ]);
    const outcome =
      (typeof params.y === "string" ? params.y : "y") +
      (job.settings.target.success ? ` = ${job.settings.target.success}` : "");
    const headings = ["At", `${isChance ? "Probability of" : "Mean of"} ${outcome}`, "90% interval", ""];
    const note =
      !isChance && h("p", { class: "note" }, "The interval is for the mean. Single outcomes vary more.");
    refill(body, table("Predictions", headings, rows, "numbers predictions"), note);
  }

  return { element, update };
}

/** One value of a column stands for all the rows. */
function place(predict, row) {
  if (typeof predict !== "object" || Array.isArray(predict)) return null;
  const values = Object.entries(predict).map(
    ([name, given]) => `${name} = ${Array.isArray(given) ? (given[row] ?? given[0]) : given}`,
  );
  return values.length > MOST_NAMED
    ? `${row}: ${values.slice(0, MOST_NAMED).join(", ")}, …`
    : values.join(", ");
}

function whisker({ q05, q95, mean }, [low, high]) {
  const percent = (length) => `${(100 * length) / (high - low)}%`;
  const [bar, dot] = [h("span"), h("span")];
  Object.assign(bar.style, { left: percent(q05 - low), width: percent(q95 - q05) });
  dot.style.left = percent(mean - low);
  return h("div", { class: "whisker", "aria-hidden": "true" }, bar, dot);
}
