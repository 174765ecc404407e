"""Where webhooks may go, and the secret that signs them."""

from fastapi import APIRouter, Response

from hastings_service import schemas
from hastings_service.dependencies import Caller
from hastings_service.problems import problem_responses
from hastings_service.queries import NO_PARAMETERS
from hastings_service.replies import JsonReply

router = APIRouter(
    prefix="/v1/webhooks", tags=["webhooks"], dependencies=NO_PARAMETERS, responses=problem_responses(507)
)


@router.get("", response_model=schemas.Webhooks)
def get_webhooks(caller: Caller) -> Response:
    """The origins that a job's `webhook` may have, and the secret that signs your messages."""
    return _reply(caller, replace=False)


@router.post("/rotate", response_model=schemas.Webhooks)
def rotate_webhook_secret(caller: Caller) -> Response:
    """Replace your secret. Every attempt from now on is signed with the new one."""
    return _reply(caller, replace=True)


def _reply(caller: Caller, *, replace: bool) -> Response:
    secret = caller.store.webhooks.secret(caller.owner, replace=replace)
    document = schemas.Webhooks(origins=list(caller.settings.webhook_origins), secret=secret)
    return JsonReply(document, headers={"Cache-Control": "no-store"})
