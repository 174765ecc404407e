"""For `rq-dashboard --config`. Its workers page ignores `--json`, and fails to unpickle a busy one's job."""

from rq_dashboard import web

from hastings_worker.worker import SliceWorker

web.Worker = SliceWorker
