"""Starting the service's processes, and keeping them running."""

from hastings_worker.supervision.commands import run_workers, serve

__all__ = ["run_workers", "serve"]
