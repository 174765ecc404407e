"""`hastings run` without a server."""

import math
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from hastings_sampler import Result, SamplingError, SpecError, sample
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_sampler.table import Table
from hastings_service.cli.errors import FAILED, CommandError
from hastings_service.cli.inputs import read_rows, with_dataset
from hastings_service.cli.output import say
from hastings_service.cli.report import report, save_predictions, shown_columns
from hastings_service.cli.tables import load_like, load_table
from hastings_service.exports import FORMATS, Draws, format_of, included_groups
from hastings_service.files import replacing
from hastings_service.plots.replies import Histogram, Trace
from hastings_service.progress import progress_bar


def run_here(spec: dict[str, Any], options: Namespace) -> None:
    table = load_table(options)[0] if options.data else None
    try:
        rows = _new_rows(options, table)
        if options.show:
            # Checked first, so that a slip in it doesn't cost a whole run.
            plan = make_plan(parse_spec(_on(spec, table)), table=table, verify=False)
            shown_columns(plan.columns, options)
        _deliver(sampled(spec, options, table), options, rows)
    except SpecError as error:
        raise CommandError(str(error)) from error
    except SamplingError as error:
        if error.result and error.result.samples.size:
            _deliver(error.result, options, None)
        raise CommandError(str(error), FAILED) from error


def sampled(spec: dict[str, Any], options: Namespace, table: Table | None = None) -> Result:
    table = load_table(options)[0] if options.data and table is None else table
    with progress_bar(sys.stderr.isatty()) as on_progress:
        return sample(_on(spec, table), table=table, on_progress=on_progress, cores=options.cores)


def _on(spec: dict[str, Any], table: Table | None) -> dict[str, Any]:
    return spec if table is None else with_dataset(spec, "local")


def _new_rows(options: Namespace, table: Any) -> Any:
    if options.predict is None:
        return None
    return read_rows(options.predict) or dict(load_like(options.predict, table))


def _deliver(result: Result, options: Namespace, rows: Any) -> None:
    """The fit is saved and shown even if what follows it is refused."""
    more: dict[str, Any] = {"target": result.settings.get("target")} if options.explain else {}
    summary = result.summarise(options.interval) if options.interval else result.summary
    try:
        if options.out:
            _save(result, options)
        if rows is not None:
            new = result.derive(predict=rows, groups=not options.without_groups)
            more |= {"predictions": new.predictions(options.interval or 0.9), "notes": new.notes}
            save_predictions(more["predictions"], options)
    finally:
        rates = [None if math.isnan(rate) else rate for rate in result.acceptance_rate.tolist()]
        report(summary, rates, result.seed, options, more)
    if options.plot:
        _plot(result, options)


def _save(result: Result, options: Namespace) -> None:
    statistics = Draws.in_memory([*result.sample_stats], np.dstack([*result.sample_stats.values()]))
    draws, kind = Draws.in_memory(result.columns, result.samples, statistics), format_of(options.out.suffix)
    try:
        if kind == "netcdf":
            from hastings_service.exports.observations import groups_of

            included = included_groups([options.include] if options.include else [], kind)
            draws = replace(draws, groups=groups_of(result.fit, included, draws.chains, draws.draws))
    finally:
        with replacing(options.out) as file:
            file.writelines(FORMATS[kind].write(draws))
        say(f"Saved the draws in {options.out}")


def _plot(result: Result, options: Namespace) -> None:
    from hastings_service.cli.figure import save_figure
    from hastings_service.plots.density import density_of
    from hastings_service.plots.histogram import histogram
    from hastings_service.plots.series import trace
    from hastings_service.plots.source import Source

    source = Source.of_array(result.samples, result.columns, result.discrete)

    def plots_of(column: int) -> tuple[Histogram, Trace]:
        density = density_of(result.target) if column == 0 and not options.prior_only else None
        return histogram(source, column, density=density), trace(source, column)

    save_figure(result.columns, plots_of, result.summary, options)
