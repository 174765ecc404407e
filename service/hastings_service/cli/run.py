"""`hastings run`."""

from argparse import Namespace
from pathlib import Path

from hastings_service.cli.inputs import check_destinations, read_spec, with_data
from hastings_service.cli.tables import with_new_rows


def run(options: Namespace) -> None:
    spec = read_spec(options.spec, options.settings)
    check_destinations(options, Path(options.spec), options.data, options.predict, options.settings)
    if options.data and options.data.suffix.lower() == ".json":
        spec, options.data = with_data(spec, options.data), None
    if options.predict:
        spec = with_new_rows(spec, options)
    if options.url:
        from hastings_service.cli.jobs import run_on_server

        run_on_server(spec, options)
    else:
        from hastings_service.cli.local import run_here

        run_here(spec, options)
