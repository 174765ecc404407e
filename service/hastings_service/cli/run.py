"""`hastings run`."""

from argparse import Namespace
from pathlib import Path

from hastings_service.cli.errors import CommandError
from hastings_service.cli.inputs import check_destinations
from hastings_service.cli.specs import spec_for
from hastings_service.cli.tables import with_new_rows


def run(options: Namespace) -> None:
    if not (options.spec or options.formula):
        raise CommandError('Give a spec\'s file, or a formula such as "y ~ x" with --data.')
    spec = spec_for(options.spec, options)
    sources = Path(options.spec or "-"), options.data, options.predict, options.settings
    check_destinations(options, *sources)
    if options.predict and "name" in spec.get("target", {}) and not options.predictions:
        spec, options.predict = with_new_rows(spec, options), None
    if options.url:
        from hastings_service.cli.jobs import run_on_server

        run_on_server(spec, options)
    else:
        from hastings_service.cli.local import run_here

        run_here(spec, options)
