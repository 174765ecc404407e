"""`hastings run` without a server."""

import math
import sys
from argparse import Namespace
from typing import Any

from hastings_sampler import Result, SamplingError, SpecError, sample
from hastings_service.cli.errors import FAILED, CommandError
from hastings_service.cli.inputs import with_dataset
from hastings_service.cli.output import say
from hastings_service.cli.report import report
from hastings_service.cli.tables import load_table
from hastings_service.exports import FORMATS, Draws, format_of
from hastings_service.files import replacing
from hastings_service.progress import progress_bar


def run_here(spec: dict[str, Any], options: Namespace) -> None:
    table = None
    if options.data:
        table, _ = load_table(options)
        spec = with_dataset(spec, "local")
    try:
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
        draws = Draws.in_memory(result.columns, result.samples)
        with replacing(options.out) as file:
            file.writelines(FORMATS[format_of(options.out.suffix)].write(draws))
        say(f"Saved the draws in {options.out}")
    rates = [None if math.isnan(rate) else rate for rate in result.acceptance_rate.tolist()]
    report(result.summary, rates, result.seed, options)
