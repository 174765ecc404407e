"""The commands for what follows a fit. A model is a job's id, or a spec or formula that is fitted first."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from typing import Any

from hastings_sampler.errors import SamplingError, SpecError
from hastings_service.cli.errors import FAILED, CommandError
from hastings_service.cli.output import say, show, show_json, show_table
from hastings_service.cli.report import show_findings
from hastings_service.cli.specs import spec_for


def loo(options: Namespace) -> None:
    with _fitted([options.model], options) as (fit,):
        found = fit.loo()
    if options.json:
        return show_json({**found, "pareto_k": [_finite(k) for k in found["pareto_k"]]} | _worst(found))
    show(f"{found['observations']:,} observations, {found['draws']:,} draws\n")
    show(f"elpd {found['elpd']:.1f}, se {found['se']:.1f}, p {found['p']:.1f}\n")
    limit, counts = f"{found['k_threshold']:.2g}", found["k_counts"].values()
    ranges = (f"up to {limit}", f"{limit} to 1", "above 1")
    show_table([("Pareto k", "observations"), *zip(ranges, map(str, counts), strict=True)], to_the_right={1})
    return show_findings(found["findings"], "")


def compare(options: Namespace) -> None:
    from hastings_sampler.posterior.comparison import rank

    names = list(dict.fromkeys(options.models))
    if len(names) < 2:
        raise CommandError("Give at least two different models.")
    with _fitted(names, options) as fits:
        found = rank({name: fit.loo() for name, fit in zip(names, fits, strict=True)})
    if options.json:
        return show_json(found)
    layouts = dict.fromkeys(("elpd", "se", "p", "difference", "difference_se"), ".1f") | {
        "weight": ".2f",
        "high_k": "d",
    }
    rows = [
        (each["name"], *(format(dict(each)[key], x) for key, x in layouts.items()))
        for each in found["models"]
    ]
    show_table([("model", *layouts), *rows], to_the_right=range(1, 1 + len(layouts)))
    return show_findings(found["findings"], "")


def ppc(options: Namespace) -> None:
    with _fitted([options.model], options) as (fit,):
        # Any other model has had only its prior drawn.
        found = fit.ppc(prior=options.prior_only and _is_id(options.model))
    if options.json:
        return show_json(found)
    show(f"{found['replicates']:,} replicates from the {'prior' if found['prior'] else 'posterior'}")
    for outcome in found["outcomes"]:
        keys = ("observed", "lower", "median", "upper")
        shares = zip(outcome["levels"], *(outcome[key] for key in keys), strict=False)
        rows = [
            (name, *(f"{x[key]:.4g}" for key in keys), f"{x['p']:.3f}")
            for name, x in outcome["statistics"].items()
        ]
        rows += [(f"share of {level}", *(f"{x:.3f}" for x in values), "") for level, *values in shares]
        show()
        show_table(
            [(outcome["name"], "observed", "5%", "median", "95%", "p"), *rows], to_the_right=range(1, 6)
        )
    return show_findings(found["findings"], "")


def _finite(k: float | None) -> float | None:
    return None if k == float("inf") else k


def _worst(found: Any) -> dict[str, Any]:
    return {"worst": [each | {"pareto_k": _finite(each["pareto_k"])} for each in found["worst"]]}


def _is_id(model: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{20}", model)) and not Path(model).exists()


@contextmanager
def _fitted(models: Sequence[str], options: Namespace) -> Iterator[list[Any]]:
    """Jobs or results, which have the same methods."""
    with ExitStack() as stack:
        if options.url or any(map(_is_id, models)):
            from hastings_service.cli import jobs

            client = stack.enter_context(jobs.connect(options))

        def fit(model: str) -> Any:
            if _is_id(model):
                return client.job(model)
            spec = spec_for(model, own := copy(options))
            if not options.url:
                from hastings_service.cli.local import sampled

                return sampled(spec, own)
            say(f"Waiting for job {(job := jobs.submit(client, spec, own)).id}")
            return job.wait(progress=False)

        try:
            yield [fit(model) for model in models]
        except SpecError as error:
            raise CommandError(str(error)) from error
        except SamplingError as error:
            raise CommandError(str(error), FAILED) from error
