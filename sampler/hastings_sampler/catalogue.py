"""What can be asked for by name, each with a spec that runs."""

import inspect
from typing import Any

from hastings_sampler.formulas.families import FAMILIES
from hastings_sampler.spec import KINDS
from hastings_sampler.targets import catalogue as targets

__all__ = ["families", "proposals", "targets"]


def families() -> list[dict[str, Any]]:
    """Those of a formula's outcome. The first link is the default."""
    return [
        {
            "name": name,
            "description": family.description,
            "links": list(family.links),
            "outcome": family.outcome,
            "censoring": family.censoring,
        }
        for name, family in FAMILIES.items()
    ]


def proposals() -> list[dict[str, Any]]:
    return [
        {
            "kind": kind,
            "description": inspect.cleandoc(spec.__doc__ or ""),
            "fields": {n: f for n, f in spec.model_json_schema()["properties"].items() if n != "kind"},
            "spec": spec.example,
        }
        for kind, spec in KINDS.items()
    ]
