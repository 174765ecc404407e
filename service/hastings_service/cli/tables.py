"""A table on this machine: reading it, and `hastings describe`."""

from argparse import Namespace
from typing import Any, get_args

from hastings_sampler.table import Table
from hastings_service.cli.errors import CommandError
from hastings_service.cli.inputs import read_file
from hastings_service.cli.output import as_flags, say, show, show_json, show_table
from hastings_service.tables import (
    ColumnDescription,
    Decimal,
    Description,
    Encoding,
    TableError,
    describe,
    read_table,
)

SHOWN = 8


def describe_table(options: Namespace) -> None:
    _, description = load_table(options)
    if options.json:
        show_json(description)
        return
    columns = description["columns"]
    show(f"{description['rows']:,} rows\n")
    rows = [(column["name"], column["header"], column["type"], _remark(column)) for column in columns]
    show_table([("name", "header", "type", "levels or flaw"), *rows])


def load_table(options: Namespace) -> tuple[Table, Description]:
    try:
        table = read_table(read_file(options.data), **table_options(options))
    except TableError as error:
        raise CommandError(f"{options.data}: {error}") from error
    description = describe(table)
    say_dropped(description)
    return table, description


def say_dropped(description: Description) -> None:
    if count := description["dropped"]:
        numbers = ", ".join(map(str, description["dropped_rows"][:SHOWN])) + (
            ", ..." if count > SHOWN else ""
        )
        total = count + description["rows"]
        say(f"Left out {count:,} of {total:,} rows for a missing value: row {numbers}")


def table_options(options: Namespace) -> dict[str, Any]:
    for name, choices in (("decimal", get_args(Decimal)), ("encoding", get_args(Encoding))):
        if getattr(options, name) not in (None, *choices):
            raise CommandError(f"--{name} must be one of {', '.join(choices)}.")
    return {
        "decimal": options.decimal,
        "encoding": options.encoding,
        "header_row": options.header_row,
        "drop_missing": [options.drop_missing] if options.drop_missing else [],
    }


def _remark(column: ColumnDescription) -> str:
    levels = [f"{number} = {level}" for number, level in enumerate(column["levels"][:SHOWN])]
    more = [f"... ({column['level_count']:,} in all)"] if column["level_count"] > SHOWN else []
    return as_flags(column["flaw"] or "") or ", ".join(levels + more)
