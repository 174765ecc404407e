"""`hastings run` without a server."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import hastings_sampler
from hastings_sampler.errors import SamplingError, SpecError
from hastings_service.cli.errors import FAILED, CommandError
from hastings_service.cli.inputs import with_dataset
from hastings_service.cli.output import say
from hastings_service.cli.report import report
from hastings_service.cli.tables import load_table
from hastings_service.exports import FORMATS, Draws, format_of
from hastings_service.exports.draws import Floats
from hastings_service.files import replacing
from hastings_service.progress import progress_bar


def run_here(spec: dict[str, Any], options: Namespace) -> None:
    table = None
    if options.data:
        table, _ = load_table(options)
        spec = with_dataset(spec, "local")
    try:
        with progress_bar(sys.stderr.isatty()) as on_progress:
            result = hastings_sampler.sample(spec, table=table, on_progress=on_progress)
    except SpecError as error:
        raise CommandError(str(error)) from error
    except SamplingError as error:
        raise CommandError(str(error), FAILED) from error
    _save(result.columns, result.samples, options)
    report(result.summary, list(map(float, result.acceptance_rate)), result.seed, options)


def _save(columns: Sequence[str], samples: Floats, options: Namespace) -> None:
    if options.out:
        with replacing(options.out) as file:
            file.writelines(FORMATS[format_of(options.out.suffix)].write(Draws.in_memory(columns, samples)))
        say(f"Saved the draws in {options.out}")
