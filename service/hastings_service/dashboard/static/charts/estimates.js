// Figures of what a fit says: its intervals, and the data beside their replicates.

import { count, number, range, share } from "../format.js";
import { plainText } from "./chart.js";
import { padded, sentences, titled } from "./figures.js";

const ROW_PIXELS = 26;
const LONGEST_LABEL = 32;

export function intervals({ columns, interval }) {
  const [names, rows] = [Object.keys(columns), Object.values(columns)];
  const places = names.map((_, place) => place);
  const spans = (palette) => ({
    mode: "lines",
    x: rows.flatMap(({ lower, upper }) => [lower, upper, null]),
    y: places.flatMap((place) => [place, place, null]),
    line: { color: palette.series(0), width: 5 },
    opacity: 0.45,
    hoverinfo: "skip",
  });
  const means = (palette) => ({
    mode: "markers",
    x: rows.map(({ mean }) => mean),
    y: places,
    text: rows.map(({ mean, sd, lower, upper }) => `${number(mean, sd)} (${range(lower, upper)})`),
    marker: { color: palette.series(0), size: 9 },
    hoverinfo: "text",
  });
  const rowAxis = { tickvals: places, range: [names.length - 0.5, -0.5], fixedrange: true };
  return {
    subject: names.join(),
    height: ROW_PIXELS * names.length + 40,
    note: `Each mean, and its central ${share(interval)} interval.`,
    draw: (palette) => ({
      data: [spans(palette), means(palette)],
      layout: {
        hovermode: "y",
        xaxis: {
          range: padded(rows.flatMap(({ mean, lower, upper }) => [mean, lower, upper])),
          zeroline: true,
          zerolinecolor: palette.muted,
          showgrid: true,
        },
        yaxis: { ...rowAxis, ticktext: names.map(label), tickfont: { size: 12, color: palette.ink } },
      },
    }),
  };
}

/** The end of a long name is what tells it from its neighbours. */
function label(name) {
  return plainText(
    name.length > LONGEST_LABEL ? `${name.slice(0, 12)}…${name.slice(13 - LONGEST_LABEL)}` : name,
  );
}

export function replicates({ name, edges, levels, observed, lower, median, upper, outside }, made) {
  const x = observed.map((_, bin) => edges[bin] / 2 + edges[bin + 1] / 2);
  const data = (palette) => ({
    type: "bar",
    x,
    y: observed,
    marker: { color: palette.series(0), opacity: 0.6, line: { width: 0 } },
    hovertemplate: "Data: %{y:.1%}<extra></extra>",
  });
  const reach = (ends) => ends.map((end, bin) => Math.abs(end - median[bin]));
  const model = (palette) => ({
    mode: "markers",
    x,
    y: median,
    marker: { color: palette.ink, size: 5 },
    error_y: { array: reach(upper), arrayminus: reach(lower), color: palette.ink, thickness: 1.25, width: 0 },
    hovertemplate: "Replicates: %{y:.1%}<extra></extra>",
  });
  const ticks = levels.length ? { tickvals: x, ticktext: levels.map(plainText) } : {};
  return {
    subject: `${name} ${edges}`,
    note: sentences(
      `Bars are the data. Lines span 90% of ${count(made)} data sets drawn from the model, and most bars should end on theirs.`,
      outside >= 0.01 && `${share(outside)} of the replicated values lie out of view.`,
    ),
    draw: (palette) => ({
      data: [data(palette), model(palette)],
      layout: { xaxis: titled(name, ticks), yaxis: { tickformat: ".0%", rangemode: "tozero" }, bargap: 0.1 },
    }),
  };
}
