"""A table on this machine: reading it, and `hastings describe`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from hastings_sampler.errors import suggest
from hastings_sampler.table import DROP_ADVICE, Cell, Table
from hastings_service.cli.errors import CommandError
from hastings_service.cli.inputs import read_file
from hastings_service.cli.output import as_flags, say, show, show_json, show_table
from hastings_service.tables import (
    ColumnDescription,
    Description,
    Like,
    Reading,
    TableError,
    describe,
    read_table,
)
from hastings_service.tables.options import DateOrder, Decimal, Encoding, Separator, Totals

if TYPE_CHECKING:
    from hastings_service.tables.sheet import Sheet

SHOWN = 8
_CHOICES = {
    "separator": Separator,
    "decimal": Decimal,
    "encoding": Encoding,
    "dates": DateOrder,
    "totals": Totals,
}


def describe_table(options: Namespace) -> None:
    table, description = load_table(options)
    if options.json:
        for column in description["columns"]:
            column["levels"] = list(table[column["name"]].levels)
        show_json(description)
        return
    columns = description["columns"]
    show(f"{description['rows']:,} rows\n")
    rows = [(column["name"], column["header"], column["type"], _remark(column)) for column in columns]
    show_table([("name", "header", "type", "levels or flaw"), *rows])


def load_table(options: Namespace) -> tuple["Sheet", Description]:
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
    table = load_like(options.predict, _read(options.data, table_options(options)))
    params = {**spec["target"]["params"], "predict": {name: _cells(table, name) for name in predictors}}
    return {**spec, "target": {**spec["target"], "params": params}}


def _cells(table: Table, name: str) -> list[Cell]:
    """Text goes by its level, since the positions of levels differ from one table to another."""
    column = table.get(name) or next((column for column in table.values() if column.header == name), None)
    if column is None:
        raise CommandError(f"--predict: The table has no column {name!r}.{suggest(name, table)}")
    if fault := column.fault:
        raise CommandError(f"--predict: {fault.removesuffix(DROP_ADVICE)}")
    return column.cells()


def load_like(path: Path, first: "Sheet") -> "Sheet":
    """A second table, such as rows to predict at, with the first one's options and levels."""
    return _read(path, {"like": Like(first, first.options)})


def _read(path: Path, reading: dict[str, Any]) -> "Sheet":
    try:
        return read_table(read_file(path), name=str(path), **reading)
    except TableError as error:
        raise CommandError(str(error)) from error


def say_dropped(description: Description) -> None:
    if count := description["dropped"]:
        numbers = ", ".join(map(str, description["dropped_rows"][:SHOWN])) + (
            ", ..." if count > SHOWN else ""
        )
        total = count + description["rows"]
        why = "for a missing value" + " or as totals" * (description["options"].get("totals") == "drop")
        say(f"Left out {count:,} of {total:,} rows {why}: row {numbers}")


def table_options(options: Namespace) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in Reading.__annotations__}
    for name, kind in _CHOICES.items():
        if given[name] not in (None, *get_args(kind)):
            choices = ", ".join(choice for choice in get_args(kind) if len(choice) > 1)
            raise CommandError(f"--{name} must be one of {choices}.")
    return given | {name: [given[name]] if given[name] else [] for name in ("text", "drop_missing")}


def _remark(column: ColumnDescription) -> str:
    more = [f"... ({column['level_count']:,} in all)"] if column["level_count"] > SHOWN else []
    levels = (" < " if column["ordered"] else ", ").join(column["levels"][:SHOWN] + more)
    return as_flags(column["flaw"] or "") or levels
