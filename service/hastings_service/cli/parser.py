"""The commands and their options. Each option's default comes from the HASTINGS_* variable of its name."""

import os
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

EPILOG = (
    "An option such as --data-dir can also be set by a variable such as HASTINGS_DATA_DIR. "
    "A server's key is read from HASTINGS_API_KEY."
)
_MODEL = "a job's id, or a spec's file or a formula to fit first"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="hastings", description="Metropolis-Hastings sampling.", epilog=EPILOG)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, function, add_options, purpose) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=purpose, epilog=EPILOG, allow_abbrev=False
        )
        command.set_defaults(module=module, function=function)
        add_options(command)
    return parser


def _serve(command: ArgumentParser) -> None:
    # These have no defaults here: the settings read the variables themselves.
    command.add_argument("--host", help="the address to listen on (default 127.0.0.1)")
    command.add_argument("--port", help="the port to listen on (default 8000)")
    command.add_argument("--workers", metavar="N", help="default one a core; 0 for the API alone")
    command.add_argument("--data-dir", metavar="FOLDER", help="where the private Redis keeps its data")
    command.add_argument("--redis-url", metavar="URL", help="a Redis to use instead of a private one")


def _worker(command: ArgumentParser) -> None:
    command.add_argument("--redis-url", metavar="URL", help="the Redis that the API uses")
    command.add_argument("--workers", metavar="N", help="default one a core")


def _run(command: ArgumentParser) -> None:
    spec = "a JSON, TOML or Stan file, - for JSON on standard input, or a formula"
    command.add_argument("spec", metavar="SPEC", nargs="?", help=spec)
    _option(command, "formula", "TEXT", 'a regression, such as "y ~ x + (1 | group)"')
    _fit_options(command)
    _flag(command, "explain", "print the priors, and the model that a formula stands for")
    _prediction_options(command)
    _file_options(command)
    _summary_options(command)


def _derive(command: ArgumentParser) -> None:
    _one_job(command)
    column = "a new column; may be repeated"
    command.add_argument("--derived", metavar="NAME=EXPRESSION", action="append", default=[], help=column)
    _prediction_options(command)
    _table_options(command)
    _file_options(command)
    _summary_options(command)


def _one_model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=_MODEL)
    _fit_options(command)
    _json_option(command)


def _compare(command: ArgumentParser) -> None:
    command.add_argument("models", metavar="MODEL", nargs="+", help=_MODEL)
    _fit_options(command)
    _json_option(command)


def _fit_options(command: ArgumentParser) -> None:
    _option(command, "url", "URL", "a server to sample on, instead of this process")
    _option(command, "expire-after", "SECONDS", "have the server delete the job this long after it ends")
    _option(command, "webhook", "URL", "have the server tell this address of the job's end")
    _option(command, "cores", "N", "the most cores to use in this process (default all)", _positive)
    _option(command, "data", "FILE", "the target's data: a table, or JSON", Path)
    _option(command, "settings", "FILE", "more fields of the spec, such as its seed, in JSON or TOML", Path)
    _option(command, "family", "NAME", "a formula's family (default gaussian)")
    _option(command, "link", "NAME", "its link, if not the family's usual one")
    _option(command, "success", "LEVEL", "the level of its outcome that counts as 1")
    prior = 'a formula\'s prior, such as "beta_x=normal(0, 1)"; may be repeated'
    command.add_argument("--prior", metavar="NAME=PRIOR", action="append", help=prior)
    _flag(command, "prior-only", "leave the likelihood out")
    _table_options(command)


def _prediction_options(command: ArgumentParser) -> None:
    _option(command, "predict", "TABLE", "new rows to predict", Path)
    _option(command, "predictions", "FILE", "save those rows with their predictions, as .csv", Path)
    _flag(command, "without-groups", "leave a formula's group effects out of the predictions")


def _describe(command: ArgumentParser) -> None:
    command.add_argument("data", metavar="TABLE", type=Path, help="a CSV file, workbook or Parquet file")
    _table_options(command)
    _json_option(command)


def _list(command: ArgumentParser) -> None:
    _url_option(command)
    _option(command, "status", "STATUS", "queued, running, succeeded, failed or cancelled")
    _option(command, "batch", "ID", "only the jobs of this batch")
    _option(command, "limit", "N", "the most jobs to show (default 50)", _positive, "50")
    label = "only jobs with this label; may be repeated"
    command.add_argument("--label", metavar="KEY:VALUE", action="append", help=label)
    command.set_defaults(default_label=os.environ.get("HASTINGS_LABEL"))
    _json_option(command)


def _inspect(command: ArgumentParser) -> None:
    _one_job(command)
    _summary_options(command)


def _fetch(command: ArgumentParser) -> None:
    _one_job(command)
    _file_options(command)
    _option(command, "columns", "NAMES", "the columns to save, between commas; log_density is one too")
    _show_option(command)


def _extend(command: ArgumentParser) -> None:
    _one_job(command)
    _option(command, "draws", "N", "how many more draws of each chain", _positive)
    _option(command, "ess", "N", "or the effective sample size to reach", _positive)
    _file_options(command)
    _summary_options(command)


def _expire(command: ArgumentParser) -> None:
    command.add_argument("id", metavar="ID", help="a job's or a dataset's id")
    command.add_argument("after", metavar="SECONDS", help="from now, or from the job's end; or never")
    _url_option(command)


def _usage(command: ArgumentParser) -> None:
    _url_option(command)
    _json_option(command)


def _webhooks(command: ArgumentParser) -> None:
    command.add_argument("--rotate", action="store_true", help="replace the secret")
    _usage(command)


def _backup(command: ArgumentParser) -> None:
    command.add_argument("folder", metavar="FOLDER", type=Path, help="the new data folder")
    command.add_argument("--data-dir", metavar="FOLDER", help="that of the running `hastings serve`")
    command.add_argument("--redis-url", metavar="URL", help="or the Redis that it uses")


def _keys(command: ArgumentParser) -> None:
    command.add_argument(
        "--replace", metavar="OWNER", help="print the variable with a fresh key for this owner"
    )


def _several_jobs(command: ArgumentParser) -> None:
    command.add_argument("jobs", metavar="JOB", nargs="+", help="a job's id")
    _url_option(command)


def _one_job(command: ArgumentParser) -> None:
    command.add_argument("job", metavar="JOB", help="the job's id")
    _url_option(command)


def _table_options(command: ArgumentParser) -> None:
    _option(command, "separator", "NAME", "comma, semicolon, tab, bar, space or none, where it isn't plain")
    _option(command, "decimal", "MARK", "point or comma, where the table doesn't make it plain")
    _option(command, "encoding", "NAME", "the table's encoding (default utf-8)", str.lower)
    _option(command, "header-row", "N", "the row that names the columns, counted from 1", _positive)
    _option(command, "sheet", "NAME", "the sheet of a workbook that has several")
    _option(command, "dates", "ORDER", "dmy, mdy or ymd, where the table doesn't make it plain")
    _option(command, "totals", "WHAT", "keep or drop a row that seems to sum up the others")
    _option(command, "text", "NAMES", "the columns whose cells are levels exactly as written")
    _option(command, "drop-missing", "NAMES", "leave out the rows that lack a value in these columns")


def _file_options(command: ArgumentParser) -> None:
    _option(command, "out", "FILE", "save the draws as .npy, .csv, .parquet or .nc", Path)
    _option(command, "include", "GROUPS", "log_likelihood and posterior_predictive, for a .nc file")
    _option(command, "plot", "FILE", "save histograms and traces as .png, .svg or .pdf", Path)


def _summary_options(command: ArgumentParser) -> None:
    _option(command, "interval", "SHARE", "the central interval to print, such as 0.95", _share)
    _show_option(command)
    _json_option(command)


def _show_option(command: ArgumentParser) -> None:
    _option(command, "show", "NAMES", "the columns to print and plot, between commas")


def _url_option(command: ArgumentParser) -> None:
    _option(command, "url", "URL", "the server (default http://127.0.0.1:8000)")


def _json_option(command: ArgumentParser) -> None:
    _flag(command, "json", "print JSON")


def _flag(command: ArgumentParser, name: str, purpose: str) -> None:
    default = _variable(name).lower() in ("1", "true", "yes", "on")
    command.add_argument(f"--{name}", action=BooleanOptionalAction, default=default, help=purpose)


def _variable(option: str) -> str:
    return os.environ.get(f"HASTINGS_{option.replace('-', '_').upper()}", "")


def _option(
    command: ArgumentParser,
    name: str,
    value: str,
    purpose: str,
    parse: Callable[[str], Any] = str,
    default: str | None = None,
) -> None:
    command.add_argument(
        f"--{name}", metavar=value, help=purpose, type=parse, default=_variable(name) or default
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a share above 0 and below 1, such as 0.95")


# For each command: the module and function that carry it out, what adds its options, and its purpose.
_COMMANDS = {
    "serve": ("service", "serve", _serve, "Run the API, its workers and, unless given one, a Redis."),
    "worker": ("service", "worker", _worker, "Run workers alone."),
    "run": ("run", "run", _run, "Sample a spec, here or on a server, and print the summary."),
    "describe": ("tables", "describe_table", _describe, "Show a table's columns as a model sees them."),
    "list": ("jobs", "list_jobs", _list, "List a server's jobs, newest first."),
    "inspect": ("jobs", "inspect", _inspect, "Show a job and its summary."),
    "fetch": ("jobs", "fetch", _fetch, "Save a job's draws or plots."),
    "extend": ("jobs", "extend", _extend, "Go on with a job's chains, and print the new summary."),
    "derive": ("jobs", "derive", _derive, "Compute new columns or predictions from a job's draws."),
    "ppc": ("posterior", "ppc", _one_model, "Compare a model's replicates with its data."),
    "loo": ("posterior", "loo", _one_model, "Cross-validate a model, leaving one observation out."),
    "compare": ("posterior", "compare", _compare, "Rank models of the same observations by LOO."),
    "cancel": ("jobs", "cancel", _several_jobs, "Stop jobs, keeping their draws."),
    "delete": ("jobs", "delete", _several_jobs, "Delete jobs and their draws."),
    "expire": ("jobs", "expire", _expire, "Say when a job or a dataset is to be deleted."),
    "usage": ("jobs", "usage", _usage, "Show what your key stores, and its quota."),
    "webhooks": ("jobs", "webhooks", _webhooks, "Show where webhooks may go, and your signing secret."),
    "backup": ("operating", "backup", _backup, "Copy all that a running service stores to a new folder."),
    "keys": ("operating", "keys", _keys, "List the owners in HASTINGS_API_KEYS, or replace a key."),
}
