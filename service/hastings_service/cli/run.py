"""`hastings run`."""

from argparse import Namespace
from pathlib import Path

from hastings_service.cli.inputs import check_destinations, read_spec
from hastings_service.cli.tables import with_new_rows


def run(options: Namespace) -> None:
    spec = read_spec(options.spec)
    check_destinations(options, Path(options.spec), options.data, options.predict)
    if options.predict:
        spec = with_new_rows(spec, options)
    if options.url:
        from hastings_service.cli.jobs import run_on_server

        run_on_server(spec, options)
    else:
        from hastings_service.cli.local import run_here

        run_here(spec, options)
