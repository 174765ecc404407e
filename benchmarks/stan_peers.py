"""The peers of stan_answers.py. Each takes a Stan program's text and data, and gives a timed `Run`.

stanli uses `fast_math`. nutpie and walnutpie call stanli's gradient natively, through its BridgeStan
interface, so no Python runs for a gradient and neither is charged for compiling C++.
"""

import contextlib
import io
import json
import re
from dataclasses import dataclass
from functools import partial
from time import process_time, thread_time

import numpy as np

WARM_UP, DRAWS = 1000, 2000


@dataclass(frozen=True)
class Run:
    """The parameters' draws, as (chain, draw, column), and the CPU seconds of each phase."""

    columns: list[str]
    draws: np.ndarray
    reading: float
    warm_up: float
    sampling: float
    # WALNUTS shortens its steps instead, and reports none.
    divergences: int = 0


class _Phases(io.TextIOBase):
    """Stands for stdout, and charges the time before each of Stan's progress lines to the phase it names."""

    def __init__(self):
        self.sampling, self._last = 0.0, process_time()

    def write(self, text):
        if "Iteration" in text:
            began, self._last = self._last, process_time()
            self.sampling += (self._last - began) * ("Sampling" in text)
        return len(text)


def cpu_timed(work, *arguments, **keywords):
    began = process_time()
    result = work(*arguments, **keywords)
    return process_time() - began, result


def by_stanli(case, seed, chains=1, draws=DRAWS, **settings):
    import stanli

    reading, model = cpu_timed(stanli.Model, stan_code=case["program"], data=case["data"], fast_math=True)
    settings = {"chains": chains, "warmup": WARM_UP, "samples": draws, "parallel_chains": 1} | settings
    with contextlib.redirect_stdout(_Phases()) as phases:
        seconds, fit = cpu_timed(model.sample, seed=seed, refresh=settings["warmup"], **settings)
    columns = model.constrained_names
    places = {name: place for place, name in enumerate(fit.names)}
    kept = fit.draws()[..., [places[name] for name in columns]]
    return Run(columns, kept, reading, seconds - phases.sampling, phases.sampling, int(fit.divergences.sum()))


def _bridge(case):
    import stanli

    mir = stanli.stan_to_mir(case["program"], fast_math=True)
    return stanli.bridgestan_model(mir=mir, data=case["data"])


def _columns(bridge):
    """BridgeStan's `a.1.2` is `a[1,2]`."""
    return [
        re.sub(r"\.(.*)", lambda indices: f"[{indices[1].replace('.', ',')}]", name)
        for name in bridge.param_names()
    ]


def _other_threads_time():
    return process_time() - thread_time()


def _in_phases(sample, draws):
    """For a sampler that doesn't time its warm-up: the same seed repeats it, with hardly any draws.

    Only the chains' threads are charged. walnutpie's calling thread spins as it watches them.
    """
    began = _other_threads_time()
    sample(2)
    warmed = _other_threads_time()
    result = sample(draws)
    warm_up = warmed - began
    return warm_up, max(_other_threads_time() - warmed - warm_up, 0), result


def by_nutpie(case, seed, chains=1, draws=DRAWS, **settings):
    import nutpie
    from nutpie.compile_stan import CompiledStanModel

    reading, bridge = cpu_timed(_bridge, case)
    library = nutpie._lib.StanLibrary(bridge.lib_path)
    model = CompiledStanModel(_coords=None, dims=None, code="", data=None, model=None, library=library)
    model = model.with_data(**json.loads(bridge.data))
    settings |= {"chains": chains, "cores": 1, "seed": seed, "low_rank_modified_mass_matrix": True}
    settings |= {"progress_bar": False, "return_raw_trace": True, "store_unconstrained": True}
    *seconds, trace = _in_phases(lambda count: nutpie.sample(model, draws=count, **settings), draws)
    steps = [chain.to_pydict() for chain in map(_table, trace.get_arrow_trace()[1])]
    free = np.array([chain["unconstrained_draw"][-draws:] for chain in steps])
    divergences = sum(sum(chain["diverging"][-draws:]) for chain in steps)
    constrained = np.apply_along_axis(bridge.param_constrain, 2, free)
    return Run(_columns(bridge), constrained, reading, *seconds, divergences)


def _table(batch):
    import pyarrow

    return pyarrow.record_batch(batch).select(["unconstrained_draw", "diverging"])


def by_walnutpie(case, seed, chains=1, draws=DRAWS, **settings):
    import walnutpie

    def sample(count):
        # Its rules for stopping early compare chains as their threads race, which no seed repeats.
        lengths = {"min_warmup_iter": WARM_UP, "max_warmup_iter": WARM_UP}
        lengths |= {"min_sampling_iter": count, "max_sampling_iter": count}
        return walnutpie.walnuts_stan(bridge, num_chains=chains, seed=seed, **lengths, **settings)

    reading, bridge = cpu_timed(_bridge, case)
    columns = _columns(bridge)
    *seconds, outputs = _in_phases(sample, draws)
    return Run(columns, np.array([chain.data[:, : len(columns)] for chain in outputs]), reading, *seconds)


# Each peer's variants, of which the quickest counts.
PEERS = {
    "stanli": {"stanli": by_stanli, "stanli-dense": partial(by_stanli, metric="dense_e")},
    "nutpie": {"nutpie": by_nutpie},
    "walnutpie": {
        "walnutpie": by_walnutpie,
        "walnutpie-deep": partial(by_walnutpie, max_trajectory_doublings=10),
    },
}
