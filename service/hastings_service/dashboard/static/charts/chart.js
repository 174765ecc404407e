// A titled plot. This is the only module that calls Plotly.

import { h } from "../dom.js";

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };
const SERIES = 8;

// It is large, so it loads only beside the first view that has a plot.
let library = null;

function loadLibrary() {
  return new Promise((resolve, reject) => {
    const onerror = () => reject(new Error("The plotting library did not load. Reload the page."));
    document.head.append(h("script", { src: "static/libraries/plotly.min.js", onload: resolve, onerror }));
  });
}

/** Plotly reads its labels as a kind of HTML, and as templates. */
export function plainText(text) {
  return text.replace(/[&<>%$]/g, (character) => `&#${character.codePointAt(0)};`);
}

/**
 * `show` takes a figure: `draw(palette)` gives Plotly's data and layout, `note` goes under the plot, and the
 * user's zoom is kept for as long as `subject` stays the same. It may set its own `height`.
 */
export function chart(title, signal, kind = "") {
  const area = h("div", { class: "plot", role: "img", "aria-label": title });
  const note = h("p", { class: "note" });
  const element = h("figure", { class: `chart ${kind}` }, h("figcaption", {}, title), area, note);
  let figure = null;
  library ??= loadLibrary();

  async function render() {
    await library;
    if (!figure || signal.aborted || !area.clientWidth) return;
    const colours = palette();
    const { data, layout } = figure.draw(colours);
    const size = { width: area.clientWidth, height: area.clientHeight };
    await Plotly.react(
      area,
      data,
      { ...style(colours), ...size, uirevision: figure.subject, ...layout },
      CONFIG,
    );
  }

  const resizes = new ResizeObserver(render);
  resizes.observe(area);
  addEventListener("themechange", render, { signal });
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    if (area.data) Plotly.purge(area);
  });

  function show(latest) {
    figure = latest;
    if (latest.height) area.style.height = `${latest.height}px`;
    note.textContent = latest.note ?? "";
    return render();
  }

  return { element, show };
}

function palette() {
  const styles = getComputedStyle(document.documentElement);
  const read = (name) => styles.getPropertyValue(`--${name}`).trim();
  const named = ["ink", "muted", "line", "grid", "surface", "sunken", "font"].map((name) => [
    name,
    read(name),
  ]);
  const series = Array.from({ length: SERIES }, (_, place) => read(`series-${place}`));
  return { ...Object.fromEntries(named), series: (place) => series[place % SERIES] };
}

function style({ ink, muted, line, grid, surface, font }) {
  const axis = { gridcolor: grid, linecolor: line, zeroline: false, automargin: true, exponentformat: "e" };
  const title = { font: { size: 12 }, standoff: 8 };
  return {
    template: {
      layout: {
        xaxis: {
          ...axis,
          title,
          showgrid: false,
          showline: true,
          ticks: "outside",
          tickcolor: line,
          ticklen: 4,
          nticks: 7,
        },
        yaxis: { ...axis, title, nticks: 6, ticklabelstandoff: 6 },
      },
    },
    font: { family: font, size: 11, color: muted },
    hoverlabel: { bgcolor: surface, bordercolor: line, font: { family: font, color: ink } },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 40, r: 10, t: 8, b: 24 },
    showlegend: false,
    separators: ".",
    // On a touch screen, dragging should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
}
