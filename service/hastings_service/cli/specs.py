"""A spec from a command's words: a file or a formula, and the options that add to it."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from hastings_service.cli.errors import CommandError
from hastings_service.cli.inputs import read_spec, with_data


def spec_for(model: str | None, options: Namespace) -> dict[str, Any]:
    """From a file or a formula, and the options. If --data is JSON, it goes from the options to the spec."""
    is_formula = model is None or ("~" in model[1:] and Path(model).suffix not in (".json", ".toml", ".stan"))
    spec = read_spec(None if is_formula else model, options.settings)
    given = {name: getattr(options, name) for name in ("family", "link", "success")}
    given["formula"] = getattr(options, "formula", None) or (model if is_formula else None)
    if options.prior:
        given["priors"] = (spec.get("target", {}).get("priors") or {}) | assignments(options.prior, "--prior")
    if any(given.values()):
        spec["target"] = spec.get("target", {}) | {name: value for name, value in given.items() if value}
    if options.webhook and not options.url:
        raise CommandError("Only a server sends webhooks, so give --url too.")
    if options.webhook:
        spec["webhook"] = options.webhook
    if options.prior_only:
        spec["prior_only"] = True
    if options.data and options.data.suffix.lower() == ".json":
        spec, options.data = with_data(spec, options.data), None
    return spec


def assignments(texts: list[str], option: str) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for name, _, _ in (pair for pair in pairs if not pair[2].strip()):
        raise CommandError(f"{option} {name}: Write NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in pairs}
