"""A typed client for a Hastings server. It loads neither the compiler nor any part of the server."""

from hastings_service.client.batch import Batch
from hastings_service.client.client import Client
from hastings_service.client.errors import ApiError, ClientError, UnreachableError
from hastings_service.client.job import Job, JobFailedError

__all__ = ["ApiError", "Batch", "Client", "ClientError", "Job", "JobFailedError", "UnreachableError"]
