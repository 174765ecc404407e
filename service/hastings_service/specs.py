"""Checks the specs in a request and makes them ready to store. All of it runs in the check pool."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

from pydantic_core import to_json

from hastings_sampler.density.target import Target
from hastings_sampler.errors import SpecError, refuse
from hastings_sampler.pausing import reserve
from hastings_sampler.plan import Plan, make_plan
from hastings_sampler.spec import JobSpec, parse_spec, parse_target
from hastings_sampler.table import Table, numbered
from hastings_sampler.targets import build_target
from hastings_sampler.targets.spec import TargetSpec
from hastings_service.checking import allow_for
from hastings_service.webhooks import checked_url
from hastings_worker.errors import NotFoundError
from hastings_worker.settings import Settings
from hastings_worker.store import NewJob, Store
from hastings_worker.submission import prepare

# Far deeper than any spec, and far shallower than the stack allows.
MAX_PATCH_DEPTH = 50
_NAME_BYTES = 80


class SpecChecker:
    """Serves one request, and reads a dataset or builds a model once for all the specs in it."""

    def __init__(self, settings: Settings, store: Store, owner: str, *, text_is_factor: bool = True) -> None:
        self._text_is_factor = text_is_factor
        self._limits, self._store, self._owner = settings.limits, store, owner
        self._origins = settings.webhook_origins
        self._read_table = lru_cache(maxsize=1)(self._read)

    def job(self, raw: object) -> NewJob:
        allow_for(lambda: len(to_json(raw)))
        return prepare(*self._plan(raw))

    def _plan(self, raw: object) -> tuple[dict[str, Any], JobSpec, Plan]:
        spec = parse_spec(raw)
        self.check_webhook(spec.webhook)
        plan = make_plan(spec, table=self._table_of(spec.target), limits=self._limits)
        return cast(dict[str, Any], raw), spec, plan

    def check_webhook(self, url: str | None) -> None:
        if url is not None:
            checked_url(url, self._origins)

    def target(self, raw: object) -> Target:
        allow_for(lambda: len(to_json(raw)))
        spec = parse_target(raw)
        return build_target(spec, table=self._table_of(spec), limits=self._limits)

    def batch(self, spec: object, variants: list[dict[str, Any]]) -> list[NewJob]:
        allow_for(lambda: len(to_json([spec, variants])))
        return self._store.batches.gather(self._owner, self._variants(spec, variants))

    def _variants(self, spec: object, variants: list[dict[str, Any]]) -> Iterator[NewJob]:
        for number, variant in enumerate(variants):
            try:
                # The last plan lives on meanwhile, so a variant with the same model finds it built.
                planned = self._plan(merge_patch(spec, variant))
            except SpecError as error:
                problems = [replace(each, loc=("variants", number, *each.loc)) for each in error.problems]
                raise SpecError(*problems) from None
            yield (job := prepare(*planned))
            reserve(len(job.spec) + _NAME_BYTES * len(job.definition.columns))

    def table(self, dataset: str | None) -> Table | None:
        try:
            return None if dataset is None else self._read_table(dataset)
        except NotFoundError as error:
            raise refuse(("target", "dataset"), str(error)) from None

    def _table_of(self, spec: TargetSpec) -> Table | None:
        table = self.table(spec.dataset)
        return table if self._text_is_factor else numbered(table, spec.name)

    def _read(self, dataset: str) -> Table:
        allow_for(lambda: self._store.datasets.get(self._owner, dataset).bytes)
        return self._store.datasets.table(self._owner, dataset)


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
