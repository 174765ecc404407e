"""Checks that are too large for the API, and that it refers to a worker.

A referral is an unlisted job of one task, so it is queued, parked, timed and recovered as any other. Its spec
is a call of one of the checker's methods, and its summary is the verdict: what that returned or raised.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_json

from hastings_sampler import pausing
from hastings_sampler.compiled import Models
from hastings_sampler.errors import Problem, SpecError
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Round, Until
from hastings_worker import errors
from hastings_worker.allowance import Allowance
from hastings_worker.specs import SpecChecker, Terms
from hastings_worker.store import Definition, NewJob, Store, keys

Method = Callable[..., Any]

_METHODS: dict[str, Method] = {
    name: getattr(SpecChecker, name) for name in ("job", "batch", "derived", "description", "log_densities")
}
_REFUSALS = (
    errors.NotFoundError,
    errors.ParentDeletedError,
    errors.BlobGoneError,
    errors.ArchiveGapError,
    errors.LimitError,
    errors.StoreFullError,
)
_TERMS, _PROBLEMS = TypeAdapter(Terms), TypeAdapter(list[Problem])


@cache
def _types(method: Method) -> tuple[list[TypeAdapter[Any]], TypeAdapter[Any]]:
    """Of its arguments, and of its result."""
    *arguments, result = map(TypeAdapter, get_type_hints(method).values())
    return arguments, result


def refer(terms: Terms, method: Method, arguments: Sequence[object], seconds: float) -> NewJob:
    """The job fails with `precision_not_reached` after this much worker time."""
    # An owner's name may be its secret.
    terms = replace(terms, owner=keys.digest(terms.owner))
    spec = to_json({"referral": method.__name__, "terms": terms, "arguments": arguments})
    definition = Definition(0, (), (), (1,), {}, terms.limits, helper=True)
    return NewJob(spec, definition, None, Until(max_seconds=seconds), Round("sample", 0, 1), {}, 0)


def relay(method: Method, verdict: dict[str, Any]) -> Any:
    """Returns or raises what the method did in the worker."""
    if "problems" in verdict:
        raise SpecError(*_PROBLEMS.validate_python(verdict["problems"]))
    for kind in _REFUSALS:
        if kind.__name__ in verdict:
            raise kind(verdict[kind.__name__])
    return _types(method)[1].validate_python(verdict["result"])


def judge(spec: dict[str, Any], store: Store, models: Models) -> tuple[bytes, Plan | None]:
    """The verdict, and the last plan that was made for it."""
    terms, method = _TERMS.validate_python(spec["terms"]), _METHODS[spec["referral"]]
    checker = SpecChecker(replace(terms, owner=keys.Digest(terms.owner)), store, models)
    arguments = map(TypeAdapter.validate_python, _types(method)[0], spec["arguments"])
    pausing.control().reserve = Allowance(terms.limits.max_kernel_bytes)
    try:
        return to_json({"result": method(checker, *arguments)}), checker.plan
    except SpecError as error:
        return to_json({"problems": error.problems}), None
    except _REFUSALS as error:
        return to_json({type(error).__name__: str(error)}), None
