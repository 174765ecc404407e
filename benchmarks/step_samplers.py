"""One Gaussian random walk, by Hastings and by each peer, with every draw kept.

A sampler is made once for a target and asked for a `Run` for each number of chains. Peers are imported only
when they are used.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import hastings_sampler
from benchmarks.harness import HASTINGS
from benchmarks.step_targets import Target, numpy_scan

# Takes a number of steps for each chain, a multiple of the block. Gives the draws and the acceptance rate.
Run = Callable[[int], tuple[Any, float]]
# Takes the number of chains and the block: the steps whose noise is drawn at once.
Sampler = Callable[[int, int], Run]


def by_hastings(target: Target) -> Sampler:
    def run(chains: int, steps: int) -> tuple[Any, float]:
        proposal = {"kind": "gaussian", "scale": target.scale}
        lengths = {"chains": chains, "draws": steps, "burn_in": 0}
        result = hastings_sampler.sample(
            {"target": target.spec, "proposal": proposal, "start": [target.start], "seed": 1, **lengths}
        )
        return result.samples, float(np.mean(result.acceptance_rate))

    return lambda chains, block: partial(run, chains)


def by_numpy(target: Target) -> Sampler:
    def run(chains: int, block: int, steps: int) -> tuple[Any, float]:
        rng = np.random.Generator(np.random.SFC64(1))
        position = np.tile(np.array(target.start, dtype=float)[:, None], chains)
        density = target.over_arrays(np, numpy_scan, position, *target.data)
        draws, accepted = np.empty((steps, *position.shape)), np.empty((steps, chains), dtype=bool)
        for first in range(0, steps, block):
            noise = target.scale * rng.standard_normal((block, *position.shape))
            thresholds = -rng.standard_exponential((block, chains))
            for step, move, threshold in zip(range(first, steps), noise, thresholds, strict=False):
                candidate = position + move
                proposed = target.over_arrays(np, numpy_scan, candidate, *target.data)
                accepted[step] = accept = proposed - density > threshold
                draws[step] = position = np.where(accept, candidate, position)
                density = np.where(accept, proposed, density)
        return draws, float(accepted.mean())

    return lambda chains, block: np.errstate(all="ignore")(partial(run, chains, block))


def by_numba(target: Target) -> Sampler:
    import numba

    # Every fast-math flag but those that would break a density of -inf.
    jit = partial(numba.njit, fastmath={"reassoc", "contract", "arcp", "nsz", "afn"}, error_model="numpy")
    log_density, size, scale = jit(target.as_loops), len(target.start), target.scale

    @jit
    def fill(draws, start, rng, data):
        accepted, candidate, first_density = 0, np.empty(size), log_density(start, *data)
        for chain in range(draws.shape[0]):
            position, density = start.copy(), first_density
            for step in range(draws.shape[1]):
                for index in range(size):
                    candidate[index] = position[index] + scale * rng.standard_normal()
                proposed = log_density(candidate, *data)
                accept = proposed - density > -rng.standard_exponential()
                accepted += accept
                density = proposed if accept else density
                for index in range(size):
                    position[index] = candidate[index] if accept else position[index]
                    draws[chain, step, index] = position[index]
        return accepted

    def run(chains: int, steps: int) -> tuple[Any, float]:
        draws, rng = np.empty((chains, steps, size)), np.random.Generator(np.random.SFC64(1))
        return draws, fill(draws, np.array(target.start, dtype=float), rng, target.data) / (chains * steps)

    return lambda chains, block: partial(run, chains)


def by_jax(target: Target) -> Sampler:
    import jax
    import jax.numpy as jnp

    def begin(log_density, chains):
        position = jnp.tile(jnp.array(target.start, dtype=float)[:, None], chains)
        return position, log_density(position)

    def advance(log_density, chains, block, state, key):
        def step(state, noise):
            candidate = state[0] + noise[0]
            proposed = log_density(candidate)
            accept = proposed - state[1] > noise[1]
            position = jnp.where(accept, candidate, state[0])
            return (position, jnp.where(accept, proposed, state[1])), (position, accept)

        first, second = jax.random.split(key)
        moves = target.scale * jax.random.normal(first, (block, *state[0].shape))
        return jax.lax.scan(step, state, (moves, jnp.log(jax.random.uniform(second, (block, chains)))))

    return partial(_in_jax_blocks, target, begin, advance)


def by_blackjax(target: Target) -> Sampler:
    import blackjax
    import jax
    import jax.numpy as jnp

    def walk(log_density):
        return blackjax.normal_random_walk(log_density, jnp.full(len(target.start), float(target.scale)))

    def begin(log_density, chains):
        return jax.vmap(walk(log_density).init)(jnp.tile(jnp.array(target.start, dtype=float), (chains, 1)))

    def advance(log_density, chains, block, state, key):
        def step(state, keys):
            state, info = jax.vmap(walk(log_density).step)(keys, state)
            return state, (state.position, info.is_accepted)

        return jax.lax.scan(step, state, jax.random.split(key, (block, chains)))

    return partial(_in_jax_blocks, target, begin, advance)


def _in_jax_blocks(
    target: Target, begin: Callable[..., Any], advance: Callable[..., Any], chains: int, block: int
) -> Run:
    """Compiles one block of steps, so that a run of any length needs no new compilation."""
    import jax

    data = jax.device_put(target.data)

    def log_density(data):
        return lambda x: target.over_arrays(jax.numpy, jax.lax.scan, x, *data)

    @jax.jit
    def next_block(state, index, data):
        key = jax.random.fold_in(jax.random.key(1), index)
        state, (draws, accepted) = advance(log_density(data), chains, block, state, key)
        return state, draws, accepted.mean()

    first_state = jax.jit(lambda data: begin(log_density(data), chains))

    def run(steps: int) -> tuple[Any, float]:
        state, draws, rates = first_state(data), [], []
        for index in range(steps // block):
            state, more, rate = next_block(state, index, data)
            draws.append(more)
            rates.append(rate)
        return jax.block_until_ready(draws), float(np.mean(jax.device_get(rates)))

    return run


SAMPLERS: dict[str, Callable[[Target], Sampler]] = {
    HASTINGS: by_hastings,
    "blackjax": by_blackjax,
    "jax": by_jax,
    "numpy": by_numpy,
    "numba": by_numba,
}
