"""The commands that talk to a server."""

import itertools
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from hastings_service.cli import storage
from hastings_service.cli.errors import FAILED, REFUSED, CommandError
from hastings_service.cli.inputs import check_destinations, read_file, read_rows, with_dataset
from hastings_service.cli.output import say, show, show_json, show_table
from hastings_service.cli.report import narrowed, report, save_predictions
from hastings_service.cli.specs import assignments
from hastings_service.cli.tables import say_dropped, table_options
from hastings_service.client import ApiError, Client, ClientError, Job, JobFailedError
from hastings_service.plots.replies import Histogram, Trace

if TYPE_CHECKING:
    from hastings_sampler.diagnostics import Summary


def run_on_server(spec: dict[str, Any], options: Namespace) -> None:
    with connect(options) as client:
        if options.predict:
            read_file(options.predict)
        job = submit(client, spec, options)
        _see_through(job, options, partial(_predicted, client, job, options) if options.predict else dict)


def derive(options: Namespace) -> None:
    if not (options.derived or options.predict):
        raise CommandError("Give --derived, --predict or both.")
    check_destinations(options, options.predict)
    with connect(options) as client:
        derived = assignments(options.derived, "--derived")
        job = _derived(client, client.job(options.job), options, derived, table_options(options))
        _see_through(job, options, partial(_predictions, job, options) if options.predict else dict)


def _derived(
    client: Client, parent: Job, options: Namespace, derived: Mapping[str, str], reading: dict[str, Any]
) -> Job:
    rows, dataset = options.predict and read_rows(options.predict), None
    if options.predict and not rows:
        fit = parent
        while fit.state["parent"]:
            fit = client.job(fit.state["parent"])
        uploaded = client.upload(
            read_file(options.predict),
            name=options.predict.name,
            like=fit.state["dataset"],
            expire_after=parent.state["expire_after"],
            **reading,
        )
        say_dropped(uploaded)
        dataset = uploaded["id"]
        rows = {"dataset": dataset}
    with _discarding_if_refused(client, dataset):
        return parent.derive(
            derived,
            predict=rows,
            groups=not options.without_groups,
            wait=False,
            expire_after=parent.state["expire_after"],
        )


def _predicted(client: Client, parent: Job, options: Namespace) -> dict[str, Any]:
    job = _derived(client, parent, options, {}, {})
    say(f"The predictions are job {job.id}")
    return _predictions(job.wait(progress=sys.stderr.isatty()), options)


def _predictions(job: Job, options: Namespace) -> dict[str, Any]:
    """A Stan program's new quantities may be no table."""
    if not options.predictions and not any(
        name.startswith(("prediction", "observation")) for name in job.columns
    ):
        return {}
    save_predictions(predictions := job.predictions(options.interval or 0.9), options)
    return {"predictions": predictions, "notes": job.state["notes"]}


def extend(options: Namespace) -> None:
    if bool(options.draws) == bool(options.ess):
        raise CommandError("Give either --draws or --ess.")
    check_destinations(options)
    with connect(options) as client:
        until = {"ess": options.ess} if options.ess else None
        _see_through(client.job(options.job).extend(options.draws, until=until), options)


def list_jobs(options: Namespace) -> None:
    with connect(options) as client:
        found = client.jobs(status=options.status, labels=_label_filter(options), batch=options.batch)
        jobs = [job.state for job in itertools.islice(found, options.limit)]
    if options.json:
        show_json(jobs)
        return
    rows = [
        (job["id"], job["status"], f"{job['progress']:.0%}", _time(job["created_at"]), _labels(job["labels"]))
        for job in jobs
    ]
    show_table([("job", "status", "done", "created (UTC)", "labels"), *rows], to_the_right={2})


def inspect(options: Namespace) -> None:
    with connect(options) as client:
        job = client.job(options.job)
        summary = _summary(job, options.interval)
    if options.json:
        show_json({**job.state, "summary": summary and narrowed(summary, options)})
        return
    show_table(_facts(job))
    if summary:
        show()
        report(summary, job.state["acceptance_rate"], job.state["seed"], options)


def fetch(options: Namespace) -> None:
    if not options.out and not options.plot:
        raise CommandError("Say what to save, with --out FILE or --plot FILE.")
    check_destinations(options)
    with connect(options) as client:
        job = client.job(options.job)
        if job.status != "succeeded":
            say(f"The job's status is {job.status}, so these are only the draws so far.")
        _save_draws(job, options, options.columns)
        _plot(job, _summary(job), options)


def cancel(options: Namespace) -> None:
    with connect(options) as client:
        for job in [client.job(job_id) for job_id in options.jobs]:
            show(f"{job.id} {job.cancel().status}")


def delete(options: Namespace) -> None:
    with connect(options) as client:
        for job in [client.job(job_id) for job_id in dict.fromkeys(options.jobs)]:
            job.delete()
            show(f"{job.id} deleted")


def expire(options: Namespace) -> None:
    with connect(options) as client:
        show(f"{options.id} {storage.expire(client, options.id, options.after)}")


def usage(options: Namespace) -> None:
    with connect(options) as client:
        (show_json if options.json else storage.show_usage)(client.usage())


def webhooks(options: Namespace) -> None:
    with connect(options) as client:
        found = client.webhooks(rotate=options.rotate)
    if options.json:
        show_json(found)
    else:
        show_table([("origins", ", ".join(found["origins"]) or "none"), ("secret", found["secret"])])


@contextmanager
def connect(options: Namespace) -> Iterator[Client]:
    try:
        with Client(options.url) as client:
            yield client
    except ApiError as error:
        advice = " Put the key in HASTINGS_API_KEY." if error.status == 401 else ""
        raise CommandError(f"{error}{advice}", REFUSED if error.status < 500 else FAILED) from error
    except ClientError as error:
        raise CommandError(str(error), FAILED) from error


def submit(client: Client, spec: dict[str, Any], options: Namespace) -> Job:
    if not options.data:
        return client.submit(spec, expire_after=options.expire_after)
    dataset = client.upload(
        read_file(options.data),
        name=options.data.name,
        expire_after=options.expire_after,
        **table_options(options),
    )
    say_dropped(dataset)
    with _discarding_if_refused(client, dataset["id"]):
        return client.submit(with_dataset(spec, dataset["id"]), expire_after=options.expire_after)


@contextmanager
def _discarding_if_refused(client: Client, dataset: str | None) -> Iterator[None]:
    try:
        yield
    except ApiError:
        with suppress(ClientError):
            if dataset:
                client.delete_dataset(dataset)
        raise


def _see_through(job: Job, options: Namespace, then: Callable[[], dict[str, Any]] = dict) -> None:
    """Wait, then save and show whatever there is, even of a job that failed. `then` adds to the report."""
    try:
        say(f"Waiting for job {job.id}")
        job.wait(progress=sys.stderr.isatty(), check=False)
    except KeyboardInterrupt:
        job.cancel()
        say(f"Cancelled job {job.id}. Its draws are kept, and `hastings extend` goes on with it.")
        raise
    if job.state["draws_available"]:
        summary = _summary(job, options.interval)
        more = {"target": job.state["settings"].get("target")} if getattr(options, "explain", False) else {}
        try:
            _save_draws(job, options)
            more |= then() if job.status == "succeeded" else {}
        finally:
            if summary:
                report(summary, job.state["acceptance_rate"], job.state["seed"], options, more)
        _plot(job, summary, options)
    if job.status != "succeeded":
        raise JobFailedError(job)


def _save_draws(job: Job, options: Namespace, columns: str | None = None) -> None:
    if options.out:
        job.download(
            options.out,
            columns=[columns] if columns else None,
            include=[options.include] if options.include else None,
        )
        say(f"Saved the draws in {options.out}")


def _plot(job: Job, summary: "Summary | None", options: Namespace) -> None:
    def plots_of(position: int) -> tuple[Histogram, Trace]:
        column = job.columns[position]
        return job.plot_data("histogram", column=column), job.plot_data("trace", column=column)

    if options.plot:
        from hastings_service.cli.figure import save_figure

        save_figure(job.columns, plots_of, summary, options)


def _summary(job: Job, interval: float | None = None) -> "Summary | None":
    try:
        return job.summary(interval)
    except ApiError as error:
        if error.code != "no_summary":
            raise
        return None


def _facts(job: Job) -> list[tuple[str, str]]:
    state = job.state
    facts = {
        "job": job.id,
        "status": f"{job.status}, {state['phase']}, {state['progress']:.0%}"
        if state["phase"]
        else job.status,
        "waiting": state["waiting"] and state["waiting"]["message"],
        "error": state["error"] and f"{state['error']['code']}: {state['error']['message']}",
        "notes": " ".join(state["notes"]),
        "created (UTC)": _time(state["created_at"]),
        "expires (UTC)": state["expires_at"] and _time(state["expires_at"]),
        "webhook": (hook := state["webhook"]) and f"{hook['url']} {hook['status']}. {hook['error'] or ''}",
        "draws": f"{state['draws_available']:,} in each of {state['chains']:,} chains",
        "worker time": f"{state['worker_seconds']:.2f} s",
        "labels": _labels(state["labels"]),
        "dataset": state["dataset"],
        "batch": state["batch"],
        "parent": state["parent"],
    }
    return [(name, fact) for name, fact in facts.items() if fact]


def _label_filter(options: Namespace) -> dict[str, str]:
    labels: dict[str, str] = {}
    for label in options.label or filter(None, [options.default_label]):
        key, colon, value = label.partition(":")
        if not colon or labels.setdefault(key, value) != value:
            raise CommandError(f"--label {label}: Write key:value, with one value for each key.")
    return labels


def _labels(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}:{value}" for key, value in labels.items())


def _time(iso: str) -> str:
    return iso[:19].replace("T", " ")
