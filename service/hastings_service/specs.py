"""Checks the specs in a request and makes them ready to store. All of it runs in the check pool."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, cast

from hastings_sampler.density.target import Target
from hastings_sampler.errors import SpecError, refuse
from hastings_sampler.plan import make_plan
from hastings_sampler.spec import parse_spec, parse_target
from hastings_sampler.table import Table
from hastings_sampler.targets import build_target
from hastings_worker.errors import NotFoundError
from hastings_worker.settings import Settings
from hastings_worker.store import NewJob, Store
from hastings_worker.submission import prepare

# Far deeper than any spec, and far shallower than the stack allows.
MAX_PATCH_DEPTH = 50


class SpecChecker:
    """Serves one request, and reads a dataset once for all the specs in it."""

    def __init__(self, settings: Settings, store: Store, owner: str) -> None:
        self._limits = settings.limits
        self._read_table = lru_cache(maxsize=1)(partial(store.datasets.table, owner))

    def job(self, raw: object) -> NewJob:
        spec = parse_spec(raw)
        plan = make_plan(spec, table=self._table(spec.target.dataset), limits=self._limits)
        return prepare(cast(dict[str, Any], raw), spec, plan)

    def target(self, raw: object) -> Target:
        spec = parse_target(raw)
        return build_target(spec, table=self._table(spec.dataset), limits=self._limits)

    def batch(self, spec: object, variants: list[dict[str, Any]]) -> list[NewJob]:
        jobs = []
        for number, variant in enumerate(variants):
            try:
                jobs.append(self.job(merge_patch(spec, variant)))
            except SpecError as error:
                problems = [replace(each, loc=("variants", number, *each.loc)) for each in error.problems]
                raise SpecError(*problems) from None
        return jobs

    def _table(self, dataset: str | None) -> Table | None:
        try:
            return None if dataset is None else self._read_table(dataset)
        except NotFoundError as error:
            raise refuse(("target", "dataset"), str(error)) from None


def merge_patch(document: object, patch: object, depth: int = 0) -> object:
    """RFC 7396: objects merge, null removes a key, and anything else replaces. Neither input changes."""
    if not isinstance(patch, dict):
        return patch
    if depth > MAX_PATCH_DEPTH:
        raise refuse((), f"The variant nests objects more than {MAX_PATCH_DEPTH} deep.")
    merged = dict(document) if isinstance(document, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), value, depth + 1)
    return merged
