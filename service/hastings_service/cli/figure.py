"""`--plot`: a histogram and a trace for each column, drawn from the same data as the dashboard's."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hastings_sampler.diagnostics import ColumnSummary, Summary
from hastings_service.cli.output import say
from hastings_service.cli.report import shown_columns, value_layout
from hastings_service.files import replacing
from hastings_service.plots.replies import Histogram, Trace

MOST_COLUMNS = 12
ROW_INCHES = (11, 2.3)
STYLE: dict[Any, object] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "savefig.dpi": 130,
    # A name is text, even if it holds dollar signs.
    "text.parse_math": False,
}


def save_figure(
    columns: Sequence[str],
    plots_of: Callable[[int], tuple[Histogram, Trace]],
    summary: Summary | None,
    options: Namespace,
) -> None:
    """`plots_of` takes a position in `columns`."""
    wanted = shown_columns(columns, options)
    shown = wanted[:MOST_COLUMNS]
    with rc_context(STYLE), replacing(options.plot) as file:
        figure = Figure((ROW_INCHES[0], ROW_INCHES[1] * len(shown) + 0.3), layout="constrained")
        for position, (left, right) in zip(shown, figure.subplots(len(shown), 2, squeeze=False), strict=True):
            histogram, trace = plots_of(position)
            _draw_histogram(left, histogram)
            _draw_trace(right, trace)
            if summary:
                _draw_interval(left, columns[position], summary["columns"][columns[position]])
        if summary and not summary["passed"]:
            figure.suptitle("The checks did not pass: see the findings.", color="firebrick")
        figure.savefig(file, format=options.plot.suffix[1:].lower())
    part = (
        f" the first {len(shown)} of {len(wanted):,} columns (choose with --show)" if shown != wanted else ""
    )
    say(f"Plotted{part} in {options.plot}")


def _draw_histogram(axes: Axes, histogram: Histogram) -> None:
    axes.set(title=histogram["column"], ylabel="density")
    if histogram["counts"]:
        axes.stairs(np.array(histogram["density"], float), histogram["edges"], fill=True, alpha=0.6)
    if curve := histogram["curve"]:
        look = "k." if histogram["discrete"] else "k-"
        axes.plot(curve["x"], np.array(curve["density"], float), look, linewidth=1, label="true density")
        axes.legend(frameon=False)
    if outside := histogram["below"] + histogram["above"] + histogram["not_finite"]:
        axes.set_xlabel(f"not shown: {outside:,} of {outside + sum(histogram['counts']):,} draws")
    if histogram["discrete"]:
        axes.locator_params("x", integer=True)


def _draw_interval(axes: Axes, name: str, column: ColumnSummary) -> None:
    low, median, high = column["q05"], column["q50"], column["q95"]
    if low is None or median is None or high is None:
        return
    layout = value_layout(column)
    axes.set_title(f"{name}: median {median:{layout}}, 90% interval {low:{layout}} to {high:{layout}}")
    axes.plot([low, high], [0, 0], "k-", linewidth=4, clip_on=False, solid_capstyle="butt", zorder=3)
    axes.plot(median, 0, "wo", markeredgecolor="k", clip_on=False, zorder=4)


def _draw_trace(axes: Axes, trace: Trace) -> None:
    """The line goes through both extremes at each point, so it covers what every draw would."""
    for low, high in zip(trace["low"], trace["high"], strict=True):
        values = np.array([low, high], float).T.ravel()
        axes.plot(np.repeat(trace["draws"], 2), values, linewidth=0.4, alpha=0.6)
    shown, total = len(trace["chains"]), trace["basis"]["total_chains"]
    axes.set(title="trace" if shown == total else f"trace of {shown} of {total:,} chains", xlabel="draw")
