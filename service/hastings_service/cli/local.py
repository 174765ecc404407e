"""`hastings run` without a server."""

import math
import sys
from argparse import Namespace
from typing import Any

import numpy as np

from hastings_sampler import Result, SamplingError, SpecError, sample
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec
from hastings_service.cli.errors import FAILED, CommandError
from hastings_service.cli.inputs import with_dataset
from hastings_service.cli.output import say
from hastings_service.cli.report import report, shown_columns
from hastings_service.cli.tables import load_table
from hastings_service.exports import FORMATS, Draws, format_of
from hastings_service.files import replacing
from hastings_service.plots.replies import Histogram, Trace
from hastings_service.progress import progress_bar


def run_here(spec: dict[str, Any], options: Namespace) -> None:
    table = None
    if options.data:
        table, _ = load_table(options)
        spec = with_dataset(spec, "local")
    try:
        if options.show:
            # Checked first, so that a slip in it doesn't cost a whole run.
            shown_columns(make_plan(parse_spec(spec), table=table, verify=False).columns, options)
        with progress_bar(sys.stderr.isatty()) as on_progress:
            result = sample(spec, table=table, on_progress=on_progress)
    except SpecError as error:
        raise CommandError(str(error)) from error
    except SamplingError as error:
        if error.result and error.result.samples.size:
            _deliver(error.result, options)
        raise CommandError(str(error), FAILED) from error
    _deliver(result, options)


def _deliver(result: Result, options: Namespace) -> None:
    if options.out:
        statistics = Draws.in_memory([*result.sample_stats], np.dstack([*result.sample_stats.values()]))
        draws = Draws.in_memory(result.columns, result.samples, statistics)
        with replacing(options.out) as file:
            file.writelines(FORMATS[format_of(options.out.suffix)].write(draws))
        say(f"Saved the draws in {options.out}")
    rates = [None if math.isnan(rate) else rate for rate in result.acceptance_rate.tolist()]
    report(result.summary, rates, result.seed, options)
    if options.plot:
        _plot(result, options)


def _plot(result: Result, options: Namespace) -> None:
    from hastings_service.cli.figure import save_figure
    from hastings_service.plots.density import density_of
    from hastings_service.plots.histogram import histogram
    from hastings_service.plots.series import trace
    from hastings_service.plots.source import Source

    source = Source.of_array(result.samples, result.columns, result.discrete)

    def plots_of(column: int) -> tuple[Histogram, Trace]:
        density = density_of(result.target) if column == 0 else None
        return histogram(source, column, density=density), trace(source, column)

    save_figure(result.columns, plots_of, result.summary, options)
