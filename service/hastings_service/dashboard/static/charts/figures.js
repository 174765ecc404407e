// Turns the plot routes' replies into figures for a chart.

import { acceptanceRates, basis, count, DAY_MILLISECONDS, plural } from "../format.js";
import { plainText } from "./chart.js";

const MOST_BARS = 32;
// Up to this many chains, a trace shows them all, and so their colours mean the same in every plot.
const MOST_COLOURED = 8;
const COUNTING = { exponentformat: "SI" };

export const titled = (text, rest = {}) => ({ title: { text: plainText(text) }, ...rest });
export const sentences = (...parts) => parts.filter(Boolean).join(" ");

/** `ranges` fixes the axes, so that several plots can be compared. */
export function histogram(reply, { ranges = {} } = {}) {
  const { edges, curve } = reply;
  const lows = edges.slice(0, -1);
  const bars = (palette) => ({
    type: "bar",
    x: lows.map((low, bin) => low / 2 + edges[bin + 1] / 2),
    width: lows.map((low, bin) => (edges[bin + 1] - low) * 0.9),
    y: reply.density,
    customdata: reply.counts,
    marker: { color: palette.series(0), opacity: 0.75, line: { width: 0 } },
    hovertemplate: "%{x}: %{customdata} draws<extra></extra>",
  });
  const truth = (palette) => ({
    x: curve.x,
    y: curve.density,
    mode: reply.discrete && curve.x.length <= lows.length ? "markers" : "lines",
    line: { color: palette.ink, width: 1.75 },
    marker: { color: palette.ink, size: 5 },
    hovertemplate: "True density %{y:.3g}<extra></extra>",
  });
  const ticks = reply.discrete && edges.at(-1) - edges[0] < 8 ? { dtick: 1 } : {};
  const yaxis = { range: ranges.y ?? [0, histogramTop(reply)] };
  return {
    subject: reply.column,
    note: histogramNote(reply),
    draw: (palette) => ({
      data: curve ? [bars(palette), truth(palette)] : [bars(palette)],
      layout: {
        xaxis: titled(reply.column, { range: ranges.x, ...ticks }),
        yaxis,
      },
    }),
  };
}

/** A density may have a pole, which must not flatten the bars. */
export function histogramTop({ density, curve }) {
  const tallest = Math.max(0, ...density);
  return 1.06 * Math.max(tallest, Math.min(2 * tallest, Math.max(0, ...(curve?.density ?? [])))) || 1;
}

function histogramNote(reply) {
  const outside = [
    ["below", reply.below],
    ["above", reply.above],
  ].filter(([, draws]) => draws);
  const share = (draws) =>
    `${Number(((100 * draws) / (reply.basis.chains * reply.basis.draws)).toPrecision(2))}%`;
  return sentences(
    reply.curve && "The target’s true density is drawn over the bars.",
    reply.no_curve,
    outside.length &&
      `Out of view: ${outside.map(([side, draws]) => `${plural(draws, "draw")} (${share(draws)}) ${side}`).join(", ")}.`,
    reply.not_finite && `Not finite: ${plural(reply.not_finite, "draw")}.`,
    basis(reply.basis),
  );
}

function chainLine(palette, chain, place, line) {
  return {
    mode: "lines",
    hovertemplate: `Chain ${chain}: %{y}<extra></extra>`,
    ...line,
    line: { color: palette.series(place), width: line.opacity ? 1 : 1.5 },
  };
}

/** A reduced chain zigzags between its extremes, as the whole of it would at this size. */
export function trace(reply, { phase = "sampling", range } = {}) {
  const isReduced = reply.width > 1;
  const x = isReduced ? reply.draws.flatMap((draw) => [draw, draw]) : reply.draws;
  const path = (place) =>
    reply.low[place].flatMap((low, point) => (isReduced ? [low, reply.high[place][point]] : low));
  return {
    subject: `${reply.column} ${phase}`,
    note: sentences(
      isReduced && `The least and greatest of every ${count(reply.width)} draws.`,
      basis(reply.basis),
    ),
    draw: (palette) => ({
      data: reply.chains.map((chain, place) =>
        chainLine(palette, chain, place, { x, y: path(place), opacity: 0.6 }),
      ),
      layout: { xaxis: titled(phase === "burn_in" ? "Step of burn-in" : "Draw", COUNTING), yaxis: { range } },
    }),
  };
}

export function runningMean(reply) {
  return {
    subject: reply.column,
    note: sentences("The chains should settle on one value.", basis(reply.basis)),
    draw: (palette) => ({
      data: reply.chains.map((chain, place) =>
        chainLine(palette, chain, place, { x: reply.counts, y: reply.means[place] }),
      ),
      layout: { xaxis: titled("Draws so far", COUNTING) },
    }),
  };
}

export function autocorrelation(reply) {
  const isStuck = reply.correlations[0] === null;
  const bars = { type: "bar", y: reply.correlations, hovertemplate: "Lag %{x}: %{y:.3f}<extra></extra>" };
  return {
    subject: reply.column,
    note: sentences(
      isStuck ? "No chain moves, or a draw is not finite." : "The sooner it falls to 0, the better.",
      basis(reply.basis),
    ),
    draw: (palette) => ({
      data: [{ ...bars, marker: { color: palette.series(0), line: { width: 0 } } }],
      layout: {
        xaxis: titled("Lag"),
        yaxis: { range: [Math.min(0, ...reply.correlations) - 0.05, 1.05] },
        bargap: 0.35,
      },
    }),
  };
}

/** Against steps, on an axis that reaches `mostSteps`, so that jobs which are thinned differently compare. */
export function autocorrelationBySteps(reply, thin, mostSteps) {
  const y = reply.correlations.slice(1);
  const line = {
    mode: "lines",
    x: y.map((_, lag) => (lag + 1) * thin),
    y,
    hovertemplate: "%{x} steps: %{y:.3f}<extra></extra>",
  };
  return {
    ...autocorrelation(reply),
    draw: (palette) => ({
      data: [{ ...line, line: { color: palette.series(0) } }],
      layout: {
        xaxis: titled("Steps apart", {
          type: "log",
          range: [0, Math.log10(mostSteps)],
          dtick: 1,
          ...COUNTING,
        }),
        yaxis: { range: [Math.min(-0.05, ...y), 1.05] },
      },
    }),
  };
}

/** A bar for each chain, or a histogram where they are many. */
export function acceptance(job) {
  const rates = acceptanceRates(job);
  const share = { range: [0, 1.05], tickformat: ".0%" };
  const byChain = (palette) => ({
    data: [
      {
        type: "bar",
        y: rates,
        marker: {
          color: rates.map((_, chain) => palette.series(rates.length <= MOST_COLOURED ? chain : 0)),
          opacity: 0.85,
          line: { width: 0 },
        },
        hovertemplate: "Chain %{x}: %{y:.1%}<extra></extra>",
      },
    ],
    layout: { xaxis: titled("Chain", { dtick: Math.ceil(rates.length / 8) }), yaxis: share, bargap: 0.35 },
  });
  const pooled = (palette) => ({
    data: [
      {
        type: "histogram",
        x: rates,
        xbins: { start: 0, end: 1.02, size: 0.02 },
        marker: { color: palette.series(0) },
      },
    ],
    layout: { xaxis: titled("Acceptance rate", share), yaxis: titled("Chains") },
  });
  const note = job.acceptance_rate_after_burn_in.includes(null) ? "During burn-in." : "After burn-in.";
  return { subject: "acceptance", note, draw: rates.length <= MOST_BARS ? byChain : pooled };
}

/** The lower triangle of a matrix of scatter plots. */
export function pairs(reply) {
  const size = reply.columns.length - 1;
  const data = [];
  const layout = { grid: { rows: size, columns: size, pattern: "coupled", xgap: 0.08, ygap: 0.1 } };
  const suffix = (place) => (place ? place + 1 : "");
  const axis = (column) =>
    titled(reply.columns[column], {
      range: padded(reply.ranges[column]),
      showgrid: false,
      showline: true,
      nticks: 5,
    });
  for (let row = 0; row < size; row++) {
    layout[`xaxis${suffix(row)}`] = axis(row);
    layout[`yaxis${suffix(row)}`] = axis(row + 1);
    for (let column = 0; column <= row; column++) {
      data.push({
        x: reply.values[column],
        y: reply.values[row + 1],
        xaxis: `x${suffix(column)}`,
        yaxis: `y${suffix(row)}`,
      });
    }
  }
  const dots = (palette) => ({
    mode: "markers",
    hoverinfo: "skip",
    marker: { color: palette.series(0), size: 4, opacity: 0.35 },
  });
  return {
    subject: reply.columns.join(),
    note: sentences(basis(reply.basis), "Thin tails may lie out of view."),
    draw: (palette) => ({
      data: data.map((points) => ({ ...points, ...dots(palette) })),
      layout: { ...structuredClone(layout), plot_bgcolor: palette.sunken },
    }),
  };
}

/** A figure whose `axis`, "x" or "y", counts days since 1970. */
export function withDates(figure, axis) {
  const scaled = (days) => days?.map((day) => day * DAY_MILLISECONDS);
  // Plotly would move a number to the browser's time zone.
  const dates = (days) => scaled(days).map((time) => new Date(time).toJSON());
  function draw(palette) {
    const { data, layout } = figure.draw(palette);
    return {
      data: data.map((series) => ({ ...series, [axis]: dates(series[axis]), width: scaled(series.width) })),
      layout: { ...layout, [`${axis}axis`]: { ...layout[`${axis}axis`], type: "date" } },
    };
  }
  return { ...figure, draw };
}

/** From the least to the greatest of some numbers, and a little more. */
export function padded(values) {
  const finite = (values ?? []).filter(Number.isFinite);
  if (!finite.length) return undefined;
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const room = (high - low) * 0.04 || 0.5;
  return [low - room, high + room];
}
