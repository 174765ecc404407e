"""The job spec's fields, and their faults in words. Whether the fields fit together is for the plan."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar, Union, get_args

import numpy as np
from pydantic import AfterValidator, Field, StringConstraints, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema
from pydantic_core import ErrorDetails

from hastings_sampler.data import Data
from hastings_sampler.errors import Location, Problem, SpecError, suggest
from hastings_sampler.fields import Fields, Whole
from hastings_sampler.proposals.base import ProposalSpec
from hastings_sampler.proposals.registry import PROPOSALS
from hastings_sampler.proposals.tempering import TemperingSpec
from hastings_sampler.rounds import Goal, Until
from hastings_sampler.targets.spec import TargetSpec

Parsed = TypeVar("Parsed", bound=Fields)
Count = Annotated[Whole, Field(ge=1)]
Label = Annotated[str, StringConstraints(max_length=256)]

KINDS = {get_args(spec.model_fields["kind"].annotation)[0]: spec for spec in PROPOSALS}
_MOST_PROBLEMS = 20
_ROWS = {"anyOf": [{"type": "object", "additionalProperties": True}, {"type": "array", "items": {}}]}


def _seed(seed: int) -> int:
    if seed >= 2**63:
        raise ValueError("A seed is less than 2^63.")
    return seed


def _label_keys(labels: dict[str, str]) -> dict[str, str]:
    for key in labels:
        if not key or ":" in key:
            raise ValueError(f"The key {key!r} can't be searched for: a key is not empty and has no ':'.")
    return labels


Seed = Annotated[Whole, Field(ge=0), AfterValidator(_seed)]
Labels = Annotated[dict[Label, Label], Field(max_length=64), AfterValidator(_label_keys)]
Webhook = Annotated[
    Annotated[str, StringConstraints(max_length=2048)] | None,
    Field(description="A URL that the service tells of the job's end."),
]


class UntilSpec(Fields):
    """Run until every column is this precise."""

    ess: float = Field(Until.ess, gt=0, le=1e12, description="The least bulk and tail ESS, over all chains.")
    rhat: float = Field(Until.rhat, gt=1, description="The largest R-hat.")
    max_seconds: float = Field(Until.max_seconds, gt=0, description="The most worker time to spend.")


class _Length(Fields):
    draws: Count | None = Field(None, description="Draws kept for each chain.")
    until: UntilSpec | None = None

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if self.draws is not None and self.until is not None:
            raise ValueError("Give `draws` or `until`, not both.")
        return self

    @property
    def goal(self) -> Goal:
        return self.draws or Until(**dict(self.until or {}))


class Extension(_Length):
    """More draws for each chain, or a new precision."""

    @model_validator(mode="after")
    def _some_goal(self) -> Self:
        if self.draws is None and self.until is None:
            raise ValueError("Give `draws` or `until`.")
        return self


class JobSpec(_Length):
    """A target to sample, and how."""

    target: TargetSpec
    proposal: Annotated[Union[PROPOSALS], Field(discriminator="kind")] = Field(  # type: ignore[valid-type]  # noqa: UP007
        {"kind": "auto"}, validate_default=True
    )
    tempering: TemperingSpec | None = None
    chains: Count | None = Field(
        None, description="By default the rows of `start` if it has several, else 8."
    )
    burn_in: Annotated[Whole, Field(ge=0)] | None = Field(None, description="Steps dropped first.")
    keep_burn_in: bool = Field(False, description="Store the steps of burn-in apart, for looking at.")
    thin: Count | None = Field(None, description="Steps from one draw to the next.")
    start: Any = Field(
        None,
        description="A number, a row, or an object by variable name; or one of those for each chain.",
        json_schema_extra={"type": ["number", "array", "object", "null"]},
    )
    seed: Seed | None = None
    derived: dict[str, str] = Field({}, description="More columns, as expressions by name.")
    keep: list[str] | None = Field(
        None, description="The derived and generated quantities to store, if not all."
    )
    prior_only: bool = Field(False, description="Leave the likelihood out, and sample the prior.")
    labels: Labels = Field({})
    webhook: Webhook = None

    @property
    def proposal_spec(self) -> ProposalSpec:
        spec: ProposalSpec = self.proposal
        return spec


class DeriveSpec(Fields):
    """New columns for a job's draws."""

    derived: dict[str, str] = Field({}, description="Expressions by name. They may use the predictions.")
    predict: Annotated[dict[str, Data], WithJsonSchema(_ROWS)] | None = Field(
        None, description='New rows, by column. Or {"dataset": ID}, or a list of rows.'
    )
    dataset: SkipJsonSchema[str | None] = None
    groups: bool = Field(True, description="Whether a formula's group effects count in predictions.")
    seed: Seed | None = Field(None, description="By default the job's own.")
    labels: Labels = Field({})
    webhook: Webhook = None

    @model_validator(mode="before")
    @classmethod
    def _by_column(cls, given: Any) -> Any:
        """One piece of text or one date stands for every row, as one number does."""
        if not isinstance(given, dict) or (rows := given.get("predict")) is None:
            return given
        match rows:
            case {"dataset": str(dataset)} if len(rows) == 1:
                return given | {"predict": {}, "dataset": dataset}
            case {"data": dict(rows), **rest} if not rest and "values" not in rows:
                pass
            case [dict(first), *others] if all(isinstance(row, dict) for row in others):
                rows = {name: [row.get(name) for row in rows] for name in first}
            case list() | np.ndarray():
                rows = {"X": rows}
        if hasattr(rows, "items"):
            rows = {name: [x] if isinstance(x, str | datetime.date) else x for name, x in rows.items()}
        return given | {"predict": rows}

    @model_validator(mode="after")
    def _something(self) -> Self:
        if not self.derived and self.predict is None:
            raise ValueError("Give `derived`, `predict` or both.")
        return self


def _problem(fault: ErrorDetails, prefix: Location) -> Problem:
    loc, context, message = prefix + fault["loc"], fault.get("ctx", {}), fault["msg"]
    if loc[:1] == ("proposal",):
        # pydantic puts the kind in the path.
        loc = loc[:1] + loc[2:]
    match fault["type"]:
        case "unknown_field":
            return Problem((*loc, context["field"]), message)
        case "union_tag_invalid":
            kind = context["tag"][:100]
            return Problem((*loc, "kind"), f"There is no kind of proposal {kind!r}.{suggest(kind, KINDS)}")
        case "union_tag_not_found":
            return Problem((*loc, "kind"), f"A proposal needs a kind: one of {', '.join(KINDS)}.")
        case "model_type" | "model_attributes_type" | "dict_type":
            return Problem(loc, "This must be an object.")
        case "missing":
            return Problem(loc, f"The field {loc[-1]!r} is required.")
        case "value_error":
            return Problem(loc, str(context["error"]))
    return Problem(loc, f"{message}.")


def _problems(error: ValidationError, prefix: Location) -> Iterator[Problem]:
    for fault in error.errors(include_input=False, include_url=False)[:_MOST_PROBLEMS]:
        yield _problem(fault, prefix)


def _parse(model: type[Parsed], raw: object, prefix: Location = ()) -> Parsed:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise SpecError(*_problems(error, prefix)) from None


def parse_spec(raw: object) -> JobSpec:
    return _parse(JobSpec, raw)


def parse_target(raw: object) -> TargetSpec:
    return _parse(TargetSpec, raw, ("target",))


def parse_derivation(raw: object) -> DeriveSpec:
    return _parse(DeriveSpec, raw)


def parse_extension(raw: object) -> Goal:
    """An integer is the number of draws to add."""
    return _parse(Extension, raw).goal
