"""A table on this machine: reading it, and `hastings describe`."""

from argparse import Namespace
from typing import Any, get_args

from hastings_sampler.table import Table
from hastings_service.cli.errors import CommandError
from hastings_service.cli.inputs import read_file
from hastings_service.cli.output import show, show_json, show_table
from hastings_service.tables import ColumnDescription, Decimal, Encoding, TableError, describe, read_table

SHOWN_LEVELS = 8


def describe_table(options: Namespace) -> None:
    description = describe(load_table(options))
    if options.json:
        show_json(description)
        return
    columns = description["columns"]
    show(f"{description['rows']:,} rows\n")
    rows = [(column["name"], column["header"], column["type"], _remark(column)) for column in columns]
    show_table([("name", "header", "type", "levels or flaw"), *rows])


def load_table(options: Namespace) -> Table:
    try:
        return read_table(read_file(options.data), **table_options(options))
    except TableError as error:
        raise CommandError(f"{options.data}: {error}") from error


def table_options(options: Namespace) -> dict[str, Any]:
    for name, choices in (("decimal", get_args(Decimal)), ("encoding", get_args(Encoding))):
        if getattr(options, name) not in (None, *choices):
            raise CommandError(f"--{name} must be one of {', '.join(choices)}.")
    return {"decimal": options.decimal, "encoding": options.encoding, "header_row": options.header_row}


def _remark(column: ColumnDescription) -> str:
    levels = [f"{number} = {level}" for number, level in enumerate(column["levels"][:SHOWN_LEVELS])]
    more = [f"... ({column['level_count']:,} in all)"] if column["level_count"] > SHOWN_LEVELS else []
    return column["flaw"] or ", ".join(levels + more)
