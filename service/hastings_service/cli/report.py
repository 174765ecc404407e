"""A summary and its findings, for reading."""

import math
import textwrap
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hastings_sampler.errors import SpecError
from hastings_service.cli.errors import CommandError
from hastings_service.cli.output import say, show, show_json, show_table
from hastings_service.files import replacing

if TYPE_CHECKING:
    from hastings_sampler.diagnostics import Finding, Summary
    from hastings_sampler.posterior.records import Predictions

VALUES = ("mean", "sd", "q05", "q50", "q95")
DIAGNOSTICS = {"mcse_mean": ".2g", "ess_bulk": ".0f", "ess_tail": ".0f", "rhat": ".3f"}
LINE_WIDTH = 100
SHOWN_ROWS = 100


def shown_columns(columns: Sequence[str], options: Namespace) -> list[int]:
    """The positions of the columns that --show names, or of all."""
    if not options.show:
        return list(range(len(columns)))
    from hastings_service.selection import select_columns

    try:
        positions = select_columns(columns, [options.show])
    except SpecError as error:
        raise CommandError(f"--show: {error.problems[0].msg}") from error
    if len(columns) in positions:
        raise CommandError("--show: The log density has no summary.")
    return positions


def narrowed(summary: "Summary", options: Namespace) -> "Summary":
    names = list(summary["columns"])
    columns = {names[at]: summary["columns"][names[at]] for at in shown_columns(names, options)}
    return {**summary, "columns": columns}


def report(
    summary: "Summary",
    rates: Sequence[float | None],
    seed: int,
    options: Namespace,
    more: Mapping[str, Any] = {},
) -> None:
    """`rates` has each chain's acceptance rate. `more` may have "predictions", "notes" and "target"."""
    summary = narrowed(summary, options)
    if options.json:
        show_json({**summary, "seed": seed, "acceptance_rate": rates, **more})
        return
    _explain(more.get("target") or {})
    known = [rate for rate in rates if rate is not None]
    acceptance = f", acceptance rate {sum(known) / len(known):.2f}" if known else ""
    chains = "1 chain" if len(rates) == 1 else f"{len(rates):,} chains"
    show(f"{chains} of {summary['draws']:,} draws, seed {seed}{acceptance}\n")
    values = {name: name for name in VALUES}
    if share := options.interval:
        values = {
            "mean": "mean",
            "sd": "sd",
            "lower": _percent(-share),
            "q50": "q50",
            "upper": _percent(share),
        }
    names = list(summary["columns"]) if options.show else _telling(summary, "predictions" in more)
    if rows := [(name, *_cells(summary["columns"][name], values)) for name in names]:
        show_table([("column", *values.values(), *DIAGNOSTICS), *rows], to_the_right=range(1, len(rows[0])))
        show()
    if predictions := more.get("predictions"):
        _show_predictions(predictions, more.get("notes", ()))
    show("The checks passed." if summary["passed"] else "The checks did NOT pass.")
    show_findings(summary["findings"])


def show_findings(findings: Sequence["Finding"], *before: str) -> None:
    lines = (
        textwrap.fill(f"- {x['code']}: {x['message']}", LINE_WIDTH, subsequent_indent="  ") for x in findings
    )
    for line in (*before, *lines) if findings else ():
        show(line)


def _percent(share: float) -> str:
    return f"{50 + 50 * share:.6g}%"


def _telling(summary: "Summary", predicted: bool) -> list[str]:
    """The columns, without what the table of predictions shows, and with each correlation once."""
    from hastings_sampler.naming import arrays_of

    names, left_out = list(summary["columns"]), set[int]()
    for name, (axes, positions) in arrays_of(names).items():
        if name.startswith("cor_") and len(axes) == 2 and axes[0] == axes[1] and isinstance(axes[0][0], str):
            left_out |= {at for n, at in enumerate(positions) if n // len(axes[0]) >= n % len(axes[0])}
        elif predicted and axes and name.partition("_")[0] in ("prediction", "observation"):
            left_out |= set(positions)
    return [name for at, name in enumerate(names) if at not in left_out]


def _explain(target: Mapping[str, Any]) -> None:
    for name in ("family", "link", "success"):
        if name in target:
            show(f"{name}: {target[name]}")
    priors = [f"{name}: {prior}" for name, prior in target.get("priors", {}).items()]
    for title, lines in (("priors", priors), ("model", target.get("model"))):
        if lines:
            show("\n  ".join([f"{title}:", *lines]) + "\n")


def _show_predictions(predictions: "Predictions", notes: Sequence[str]) -> None:
    def cell(value: object) -> str:
        return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)

    show(f"Predictions, with {100 * predictions['interval']:.6g}% intervals:\n")
    header, rows = predictions["columns"], predictions["rows"]
    show_table([header, *([*map(cell, row)] for row in rows[:SHOWN_ROWS])], to_the_right=range(len(header)))
    more = [f"... {len(rows):,} rows in all. --predictions FILE saves them."] * (len(rows) > SHOWN_ROWS)
    show("\n".join([*more, "", *notes, *[""] * bool(notes)]))


def save_predictions(predictions: "Predictions", options: Namespace) -> None:
    if options.predictions:
        from hastings_service.exports.csv import lines

        with replacing(options.predictions) as file:
            file.write(lines([predictions["columns"], *predictions["rows"]]))
        say(f"Saved the predictions in {options.predictions}")


def _cells(column: Mapping[str, Any], values: Iterable[str]) -> list[str]:
    layouts = dict.fromkeys(values, value_layout(column)) | DIAGNOSTICS
    return ["-" if column[name] is None else format(column[name], layout) for name, layout in layouts.items()]


def value_layout(column: Mapping[str, Any]) -> str:
    """Four digits, or as many more as tell the quantiles apart, as those of a year need."""
    middle, spread = abs(column["q50"] or 0), (column["q95"] or 0) - (column["q05"] or 0)
    more = math.ceil(math.log10(middle / spread)) - 1 if middle > 10 * spread > 0 else 0
    return f".{4 + more}g"
