"""A summary and its findings, for reading."""

import math
import textwrap
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hastings_sampler.errors import SpecError
from hastings_service.cli.errors import CommandError
from hastings_service.cli.output import show, show_json, show_table

if TYPE_CHECKING:
    from hastings_sampler.diagnostics import Summary

VALUES = ("mean", "sd", "q05", "q50", "q95")
DIAGNOSTICS = {"mcse_mean": ".2g", "ess_bulk": ".0f", "ess_tail": ".0f", "rhat": ".3f"}
LINE_WIDTH = 100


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


def report(summary: "Summary", rates: Sequence[float | None], seed: int, options: Namespace) -> None:
    """`rates` has each chain's acceptance rate."""
    summary = narrowed(summary, options)
    if options.json:
        show_json({**summary, "seed": seed, "acceptance_rate": rates})
        return
    known = [rate for rate in rates if rate is not None]
    acceptance = f", acceptance rate {sum(known) / len(known):.2f}" if known else ""
    chains = "1 chain" if len(rates) == 1 else f"{len(rates):,} chains"
    show(f"{chains} of {summary['draws']:,} draws, seed {seed}{acceptance}\n")
    header = ("column", *VALUES, *DIAGNOSTICS)
    rows = [(name, *_cells(column)) for name, column in summary["columns"].items()]
    show_table([header, *rows], to_the_right=range(1, len(header)))
    show("\nThe checks passed." if summary["passed"] else "\nThe checks did NOT pass.")
    for finding in summary["findings"]:
        show(textwrap.fill(f"- {finding['code']}: {finding['message']}", LINE_WIDTH, subsequent_indent="  "))


def _cells(column: Mapping[str, Any]) -> list[str]:
    layouts = dict.fromkeys(VALUES, value_layout(column)) | DIAGNOSTICS
    return ["-" if column[name] is None else format(column[name], layout) for name, layout in layouts.items()]


def value_layout(column: Mapping[str, Any]) -> str:
    """Four digits, or as many more as tell the quantiles apart, as those of a year need."""
    middle, spread = abs(column["q50"] or 0), (column["q95"] or 0) - (column["q05"] or 0)
    more = math.ceil(math.log10(middle / spread)) - 1 if middle > 10 * spread > 0 else 0
    return f".{4 + more}g"
