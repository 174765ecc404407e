"""The catalogues of targets and proposals, and what can be told of a target without sampling it."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from hastings_sampler import catalogue
from hastings_sampler.targets.spec import TargetSpec
from hastings_service import examples, schemas
from hastings_service.bodies import parse_json, parse_model
from hastings_service.dependencies import Caller
from hastings_service.openapi import json_body
from hastings_service.problems import problem_responses
from hastings_service.replies import JsonReply
from hastings_worker.specs import SpecChecker

router = APIRouter(prefix="/v1", tags=["targets"], responses=problem_responses())

MAX_POINTS = 1_000_000


class TargetRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    target: SkipValidation[TargetSpec]


class LogDensityRequest(TargetRequest):
    """A point has a value for each coordinate, in the order of the reply's columns. There may be none."""

    points: list[Annotated[list[float], Field(fail_fast=True)]] = Field(max_length=MAX_POINTS, fail_fast=True)


@router.get("/targets", response_model=schemas.Targets)
def list_targets() -> Response:
    """Every named target, with its parameters, its formula and a spec that runs; and the families."""
    return JsonReply(schemas.Targets(targets=catalogue.targets(), families=catalogue.families()))


@router.get("/proposals", response_model=schemas.Proposals)
def list_proposals() -> Response:
    """Every kind of proposal, with its fields and a spec that runs."""
    return JsonReply(schemas.Proposals(proposals=catalogue.proposals()))


@router.post(
    "/describe",
    response_model=schemas.TargetDescription,
    responses=problem_responses(408, 413),
    openapi_extra=json_body(TargetRequest, examples.DESCRIPTIONS),
)
async def describe_target(caller: Caller) -> Response:
    """The columns and settings that a job of this target would have, such as a formula's priors."""
    async with caller.body() as body:
        columns, settings = await caller.checked(
            SpecChecker.description, lambda: (parse_model(TargetRequest, parse_json(body)).target,)
        )
    return JsonReply(schemas.TargetDescription(columns=columns, settings=settings))


@router.post(
    "/log-density",
    response_model=schemas.LogDensities,
    responses=problem_responses(408, 413),
    openapi_extra=json_body(LogDensityRequest, examples.LOG_DENSITIES),
)
async def evaluate_log_density(caller: Caller) -> Response:
    """A target's log density at each point, as the sampler sees it. Nothing is queued or stored."""
    async with caller.body() as body:
        columns, values = await caller.checked(SpecChecker.log_densities, lambda: _target_and_points(body))
    return JsonReply(schemas.LogDensities(columns=columns, log_density=values))


def _target_and_points(body: bytes) -> tuple[object, list[list[float]]]:
    request = parse_model(LogDensityRequest, parse_json(body))
    return request.target, request.points
