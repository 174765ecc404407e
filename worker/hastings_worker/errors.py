"""What can go wrong below HTTP. Every message is written for the user."""


class StartupError(Exception):
    """A command can't start with these settings."""


class StoreError(Exception):
    """The store did not do what was asked."""


class NotFoundError(StoreError):
    """No such job, batch or dataset, or it is someone else's."""


class BlobGoneError(NotFoundError):
    def __init__(self, blobs: set[str]) -> None:
        super().__init__("It was deleted while it was being read.")
        self.blobs = blobs


class ParentDeletedError(StoreError):
    """The job that another was derived from is gone."""


class ConflictError(StoreError):
    """Not now: the job still runs, or the dataset is in use."""


class IdempotencyError(StoreError):
    """The idempotency key was first used for a different request."""


class LimitError(StoreError):
    """A value that the store never accepts."""


class QueueFullError(StoreError):
    """The owner has too many jobs that have not ended."""


class StoreFullError(StoreError):
    """No room in the storage budget, in Redis's memory or on its disk."""


class UnavailableError(StoreError):
    """Redis can't be reached. A write may or may not have happened."""


class ArchiveGapError(StoreError):
    """The archive lacks an object that was moved to it."""


class FormatError(StoreError):
    """The data was written in a format that this release doesn't know."""


class LeaseLostError(StoreError):
    """The task was taken from this worker, so its work was not stored."""


# These pass, and are no job's fault: workers wait them out.
STORE_TROUBLE = (UnavailableError, StoreFullError, FormatError)
