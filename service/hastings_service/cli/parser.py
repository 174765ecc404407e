"""The commands and their options."""

from argparse import ArgumentParser


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="hastings")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in ("serve", "worker"):
        command = commands.add_parser(name)
        command.set_defaults(action=("service", name))
        for option in ("--host", "--port", "--data-dir") * (name == "serve") + ("--workers", "--redis-url"):
            command.add_argument(option)
    return parser
