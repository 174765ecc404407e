"""Checks the specs in a request and makes them ready to store. The API does that, or has a worker do it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from pydantic_core import to_json

from hastings_sampler.compiled import Models
from hastings_sampler.density.target import Target
from hastings_sampler.errors import SpecError, refuse
from hastings_sampler.limits import Limits
from hastings_sampler.pausing import reserve
from hastings_sampler.plan import Plan, make_plan
from hastings_sampler.posterior.fit import Fit
from hastings_sampler.spec import parse_derivation, parse_spec, parse_target
from hastings_sampler.table import Table, numbered
from hastings_sampler.targets import build_target, log_density_at
from hastings_sampler.targets.spec import TargetSpec
from hastings_worker.allowance import allow_for
from hastings_worker.deriving import computation_for, load_fit
from hastings_worker.errors import NotFoundError, ParentDeletedError
from hastings_worker.settings import origin_of
from hastings_worker.store import Job, NewJob, Store
from hastings_worker.store.tasks import Recipe
from hastings_worker.submission import prepare, prepare_derived

if TYPE_CHECKING:
    import httpx

# Far deeper than any spec, and far shallower than the stack allows.
MAX_PATCH_DEPTH = 50
_NAME_BYTES = 80


@dataclass(frozen=True)
class Terms:
    """What a check depends on beside the request, whichever process does it."""

    owner: str
    limits: Limits
    webhook_origins: tuple[str, ...]
    text_is_factor: bool


@dataclass(frozen=True)
class Variants:
    """A batch's jobs. Only the first with some columns holds them, so that JSON doesn't repeat them."""

    jobs: list[NewJob]
    firsts: list[int]

    @classmethod
    def of(cls, jobs: list[NewJob]) -> "Variants":
        seen = dict[int, int]()
        firsts = [seen.setdefault(id(job.definition.columns), place) for place, job in enumerate(jobs)]
        return cls(
            [job if firsts[n] == n else _with_columns(job, (), ()) for n, job in enumerate(jobs)], firsts
        )

    def whole(self) -> list[NewJob]:
        sources = (self.jobs[first].definition for first in self.firsts)
        return [_with_columns(job, x.columns, x.discrete) for job, x in zip(self.jobs, sources, strict=True)]


def _with_columns(job: NewJob, columns: tuple[str, ...], discrete: tuple[bool, ...]) -> NewJob:
    return replace(job, definition=replace(job.definition, columns=columns, discrete=discrete))


class SpecChecker:
    """Serves one request, and reads a dataset or builds a model once for all the specs in it."""

    def __init__(self, terms: Terms, store: Store, models: Models | None = None) -> None:
        self._terms, self._store, self._models = terms, store, models
        self._limits, self._owner = terms.limits, terms.owner
        self._read_table = lru_cache(maxsize=1)(partial(_read_table, store, terms.owner))
        # The last lives on, so that a variant with the same model finds it built.
        self.plan: Plan | None = None

    def job(self, raw: object) -> NewJob:
        allow_for(lambda: len(to_json(raw)))
        return self._job(raw)

    def _job(self, raw: object) -> NewJob:
        spec = parse_spec(raw)
        self._check_webhook(spec.webhook)
        table = self._table_of(spec.target)
        self.plan = make_plan(spec, table=table, limits=self._limits, models=self._models)
        return prepare(cast(dict[str, Any], raw), spec, self.plan)

    def batch(self, spec: object, variants: list[dict[str, Any]]) -> Variants:
        allow_for(lambda: len(to_json([spec, variants])))
        return Variants.of(self._store.batches.gather(self._owner, self._variants(spec, variants)))

    def _variants(self, spec: object, variants: list[dict[str, Any]]) -> Iterator[NewJob]:
        for number, variant in enumerate(variants):
            try:
                job = self._job(merge_patch(spec, variant))
            except SpecError as error:
                problems = [replace(each, loc=("variants", number, *each.loc)) for each in error.problems]
                raise SpecError(*problems) from None
            yield job
            reserve(len(job.spec) + _NAME_BYTES * len(job.definition.columns))

    def target(self, raw: object) -> Target:
        allow_for(lambda: len(to_json(raw)))
        spec = parse_target(raw)
        return build_target(spec, table=self._table_of(spec), limits=self._limits)

    def description(self, raw: object) -> tuple[list[str], dict[str, Any]]:
        """A target's columns and settings."""
        target = self.target(raw)
        return list(target.columns), dict(target.settings)

    def log_densities(self, raw: object, points: list[list[float]]) -> tuple[list[str], list[float | None]]:
        """After the names of the target's coordinates."""
        target = self.target(raw)
        for number, point in enumerate(points):
            if len(point) != target.dimensions:
                message = (
                    f"The point has {len(point)} values, and the target has {target.dimensions} coordinates."
                )
                raise refuse(("points", number), message)
        values = log_density_at(target, np.array(points, dtype=np.float64))
        return list(target.columns[: target.dimensions]), values.tolist()

    def derived(self, parent: Job, raw: object, is_helper: bool) -> NewJob:
        """A helper's request is the service's own, for LOO or a predictive check."""
        allow_for(lambda: len(to_json(raw)))
        dataset, labels = None, {}
        if not is_helper:
            request = parse_derivation(raw)
            self._check_webhook(request.webhook)
            dataset, labels = request.dataset, request.labels
        table = self._table(dataset, "predict")
        links = {"parent": parent.id, "draws": parent.draws_available, "trusted": bool(parent.passed)}
        spec = cast(dict[str, Any], raw) | links
        computation = computation_for(spec, self.fit(parent), table)
        return prepare_derived(spec, computation, parent, dataset, labels, self._limits)

    def fit(self, job: Job) -> Fit:
        """The check is allowed memory for the data of each job that it comes from."""

        def recipe_of(job_id: str) -> Recipe:
            self._table(self._store.jobs.get(self._owner, job_id).dataset)
            recipe = self._store.tasks("checker").recipe(job_id)
            allow_for(lambda: len(to_json(recipe.spec)))
            return recipe

        try:
            return load_fit(recipe_of, self._store.draws, job.id, job.draws_available)
        except NotFoundError:
            if job.parent is None:
                raise
            message = "This takes the job that this one was derived from, which has been deleted."
            raise ParentDeletedError(message) from None

    def _check_webhook(self, url: str | None) -> None:
        if url is not None:
            checked_url(url, self._terms.webhook_origins)

    def _table(self, dataset: str | None, field: str = "target") -> Table | None:
        try:
            return None if dataset is None else self._read_table(dataset)
        except NotFoundError as error:
            raise refuse((field, "dataset"), str(error)) from None

    def _table_of(self, spec: TargetSpec) -> Table | None:
        table = self._table(spec.dataset)
        return table if self._terms.text_is_factor else numbered(table, spec.name)


def _read_table(store: Store, owner: str, dataset: str) -> Table:
    allow_for(lambda: store.datasets.get(owner, dataset).bytes)
    return store.datasets.table(owner, dataset)


def checked_url(url: str, origins: Collection[str]) -> "httpx.URL":
    """Raises SpecError unless a message may be sent there."""
    import httpx

    try:
        origin = origin_of(url)
        # Parsers differ, so the connection goes to what was checked.
        rebuilt = httpx.URL(origin).copy_with(raw_path=httpx.URL(url).raw_path)
    except (ValueError, httpx.InvalidURL) as error:
        raise refuse(("webhook",), f"A webhook is a URL such as https://example.org/done: {error}.") from None
    if origin not in origins:
        listed = f"only to {', '.join(origins)}" if origins else "nowhere"
        advice = f"Its operator can add {origin} to HASTINGS_WEBHOOK_ORIGINS."
        raise refuse(("webhook",), f"This service sends webhooks {listed}. {advice}")
    return rebuilt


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
