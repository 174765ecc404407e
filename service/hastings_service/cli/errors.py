"""How a command ends badly."""

FAILED = 1
REFUSED = 2
INTERRUPTED = 130


class CommandError(Exception):
    """A message for the user, and the exit status to end with."""

    def __init__(self, message: str, status: int = REFUSED) -> None:
        super().__init__(message)
        self.status = status
