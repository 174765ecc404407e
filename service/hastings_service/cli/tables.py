"""A table on this machine: reading it, and `hastings describe`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from hastings_sampler.errors import suggest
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
from hastings_service.tables.errors import DROP_ADVICE

if TYPE_CHECKING:
    from hastings_service.tables.sheet import Sheet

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
    table = _read(options.data, table_options(options))
    description = describe(table)
    say_dropped(description)
    return table, description


def with_new_rows(spec: dict[str, Any], options: Namespace) -> dict[str, Any]:
    """The spec of a regression, told to predict every row of the table that --predict names."""
    match spec:
        case {"target": {"params": {"X": str(name)}}}:
            predictors = [name]
        case {"target": {"params": {"X": [str(), *_] as names}}}:
            predictors = list(map(str, names))
        case _:
            raise CommandError("--predict needs a ready-made regression whose X names a table's columns.")
    table = _read(options.predict, {**table_options(options), "header_row": None, "drop_missing": []})
    params = {**spec["target"]["params"], "predict": {name: _cells(table, name) for name in predictors}}
    return {**spec, "target": {**spec["target"], "params": params}}


def _cells(table: Table, name: str) -> list[str] | list[float]:
    """Text goes by its level, since the positions of levels differ from one table to another."""
    column = table.get(name) or next((column for column in table.values() if column.header == name), None)
    if column is None:
        raise CommandError(f"--predict: The table has no column {name!r}.{suggest(name, table)}")
    if column.flaw:
        raise CommandError(f"--predict: {column.flaw.removesuffix(DROP_ADVICE)}")
    if column.type == "text":
        return [column.levels[int(position)] for position in column.values]
    return [int(value) if column.type == "integer" else float(value) for value in column.values]


def _read(path: Path, reading: dict[str, Any]) -> "Sheet":
    try:
        return read_table(read_file(path), **reading)
    except TableError as error:
        raise CommandError(f"{path}: {error}") from error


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
