"""The NUTS peers of effective.py: nutpie and NumPyro, each with both of its kinds of mass matrix."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness import best_time, timed
from benchmarks.posteriors import Posterior

CHAINS = 4
# A run shorter than this many seconds is timed again.
PATIENCE = 0.5
# Half of NumPyro's usual warm-up, which is enough here. nutpie keeps its own, shorter still when diagonal.
NUMPYRO_WARM_UP, DIAGONAL_WARM_UP, LOW_RANK_WARM_UP = 500, 400, 800


@dataclass(frozen=True)
class Compiled:
    seconds: float
    warm_up: int
    # Takes a seed. Gives the seconds that warm-up and sampling took, and (chain, draw, column).
    run: Callable[[int], tuple[float, np.ndarray]]


class PyMCModeller:
    def __init__(self) -> None:
        import pymc
        import pytensor.tensor

        self.pymc, self.xp = pymc, pytensor.tensor

    def draw(self, name: str, distribution: str, *arguments: Any, size: int | None = None) -> Any:
        return getattr(self.pymc, distribution)(name, *arguments, size=size)

    def ordered_normal(self, name: str, sd: float, size: int) -> Any:
        ordered = self.pymc.distributions.transforms.ordered
        return self.pymc.Normal(name, 0, sd, size=size, transform=ordered, initval=np.linspace(-1, 1, size))

    def add(self, terms: Any) -> None:
        self.pymc.Potential("likelihood", terms.sum())


class NumPyroModeller:
    def __init__(self) -> None:
        import jax.numpy
        import numpyro

        self.numpyro, self.xp = numpyro, jax.numpy

    def draw(self, name: str, distribution: str, *arguments: Any, size: int | None = None) -> Any:
        law = getattr(self.numpyro.distributions, distribution)(*arguments)
        return self.numpyro.sample(name, law.expand([size]) if size else law)

    def ordered_normal(self, name: str, sd: float, size: int) -> Any:
        laws = self.numpyro.distributions
        value = self.numpyro.sample(name, laws.ImproperUniform(laws.constraints.ordered_vector, (), (size,)))
        self.numpyro.factor(f"{name}_prior", laws.Normal(0, sd).log_prob(value).sum())
        return value

    def add(self, terms: Any) -> None:
        self.numpyro.factor("likelihood", terms.sum())


def by_nutpie(posterior: Posterior, draws: int, low_rank: bool) -> Compiled:
    import nutpie

    seconds, model = _compile_for_nutpie(posterior.model)
    warm_up = LOW_RANK_WARM_UP if low_rank else DIAGONAL_WARM_UP

    def run(seed: int) -> tuple[float, np.ndarray]:
        settings = {"draws": draws, "tune": warm_up, "chains": CHAINS, "cores": 1, "seed": seed}
        settings |= {"low_rank_modified_mass_matrix": low_rank, "progress_bar": False, "save_warmup": False}
        # The timed run leaves out the conversion to ArviZ. The same seed then gives its draws.
        sampling = best_time(lambda: nutpie.sample(model, return_raw_trace=True, **settings), PATIENCE)[0]
        trace = nutpie.sample(model, **settings).posterior
        return sampling, _columns(trace[name] for name in posterior.variables)

    return Compiled(seconds, warm_up, run)


@functools.lru_cache(maxsize=1)
def _compile_for_nutpie(model: Callable[..., None]) -> tuple[float, Any]:
    """Both mass matrices use one compilation, and each is charged for it."""
    import nutpie

    modeller = PyMCModeller()

    def build() -> Any:
        with modeller.pymc.Model() as built:
            model(modeller)
        return nutpie.compile_pymc_model(built)

    return timed(build)


def by_numpyro(posterior: Posterior, draws: int, dense: bool) -> Compiled:
    import jax
    from numpyro.infer import MCMC, NUTS

    def chain(key: Any) -> Any:
        kernel = NUTS(lambda: posterior.model(NumPyroModeller()), dense_mass=dense)
        mcmc = MCMC(kernel, num_warmup=NUMPYRO_WARM_UP, num_samples=draws, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    def keys(seed: int) -> Any:
        return jax.random.split(jax.random.PRNGKey(seed), CHAINS)

    # One compiled program for the whole run, since `MCMC.run` by itself traces again at every call.
    whole = jax.jit(lambda keys: jax.lax.map(chain, keys))
    seconds, program = timed(lambda: whole.lower(keys(0)).compile())

    def run(seed: int) -> tuple[float, np.ndarray]:
        ready = keys(seed)
        sampling, trace = best_time(lambda: jax.block_until_ready(program(ready)), PATIENCE)
        return sampling, _columns(trace[name] for name in posterior.variables)

    return Compiled(seconds, NUMPYRO_WARM_UP, run)


def _columns(variables: Iterable[Any]) -> np.ndarray:
    return np.concatenate([np.atleast_3d(np.asarray(variable)) for variable in variables], axis=2)


PEERS: dict[str, Callable[[Posterior, int], Compiled]] = {
    "nutpie-diagonal": functools.partial(by_nutpie, low_rank=False),
    "nutpie-low-rank": functools.partial(by_nutpie, low_rank=True),
    "numpyro-diagonal": functools.partial(by_numpyro, dense=False),
    "numpyro-dense": functools.partial(by_numpyro, dense=True),
}
