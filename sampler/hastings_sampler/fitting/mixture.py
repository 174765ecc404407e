"""A mixture of multivariate t distributions, and its fit to draws by EM (Peel and McLachlan, 2000).

Each component also has a small share with much heavier tails, which bounds the target's weight under the
mixture wherever the fit falls short (Hesterberg, 1995).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler.caching import cached_property
from hastings_sampler.graph import Array

DEFENSIVE_SHARE = 0.03
# The share of the weight that is spread evenly, so that no component is ever lost.
_EVEN_SHARE = 0.05
_DEGREES = 0.5 * 2.0 ** np.arange(0, 11, 0.5)
_lgamma = np.vectorize(math.lgamma, otypes=[float])


def most_degrees(dimensions: int) -> float:
    """Degrees of freedom that lose little against a normal target, and still have some tail."""
    return 16.0 + 3 * dimensions


def inverse(factors: Array) -> Array:
    """Accurate however the rows differ in scale. A singular matrix gives NaN."""
    sizes = np.abs(factors).max(axis=-1, keepdims=True)
    try:
        return np.asarray(np.linalg.inv(factors / sizes) / sizes.mT)
    except np.linalg.LinAlgError:
        return np.array([*map(inverse, factors)]) if factors.ndim > 2 else np.full_like(factors, np.nan)


def _log_constant(df: Array, dimensions: int) -> Array:
    return np.asarray(_lgamma((df + dimensions) / 2) - _lgamma(df / 2) - dimensions / 2 * np.log(df))


def _log_kernel(distances: Array, df: Array | float, dimensions: int) -> Array:
    return np.asarray(-(df + dimensions) / 2 * np.log1p(distances / df))


def _kept(signal: Array, noise: Array) -> Array:
    """James and Stein's factor: the share of a change, of this squared size, that isn't noise."""
    return np.asarray(1 - noise / np.maximum(signal, noise))


@dataclass(frozen=True)
class Mixture:
    """A draw from component k is `centres[k] + factors[k] @ t`, with t a standard multivariate t."""

    weights: Array
    centres: Array
    factors: Array
    df: float

    @property
    def dimensions(self) -> int:
        return int(self.centres.shape[1])

    @cached_property
    def inverses(self) -> Array:
        return inverse(self.factors)

    @cached_property
    def log_coefficients(self) -> Array:
        """Each component's weight over its volume, in logs."""
        sizes = np.abs(self.factors).max(axis=2)
        volumes = np.linalg.slogdet(self.factors / sizes[..., None])[1] + np.log(sizes).sum(axis=1)
        return np.asarray(np.log(self.weights) - volumes)

    @cached_property
    def tails(self) -> tuple[Array, Array]:
        """The degrees of freedom of the main and the defensive share, and the log of each one's constant."""
        df = np.array([self.df, min(max(self.df / 4, 0.5), 3)])
        return df, np.log([1 - DEFENSIVE_SHARE, DEFENSIVE_SHARE]) + _log_constant(df, self.dimensions)

    def whitened(self, points: Array) -> tuple[Array, Array]:
        """Each point in each component's frame, as (component, coordinate, point), and its squared length."""
        whitened = self.inverses @ (np.ascontiguousarray(points.T) - self.centres[..., None])
        return whitened, np.einsum("kdn,kdn->kn", whitened, whitened)

    def log_density(self, points: Array) -> Array:
        """Up to a constant."""
        (df, constants), (_, distances) = self.tails, self.whitened(points)
        terms = _log_kernel(distances, df[:, None, None], self.dimensions)
        terms += constants[:, None, None] + self.log_coefficients[:, None]
        top = terms.max(axis=(0, 1))
        return np.asarray(top + np.log(np.exp(terms - top).sum(axis=(0, 1))))

    def shares(self, distances: Array) -> Array:
        """How much of each point each component accounts for."""
        if len(self.weights) == 1:
            return np.ones_like(distances)
        terms = self.log_coefficients[:, None] + _log_kernel(distances, self.df, self.dimensions)
        shares = np.exp(terms - terms.max(axis=0))
        return np.asarray(shares / shares.sum(axis=0))

    def nearest(self, points: Array) -> Array:
        """The component that accounts for most of each point."""
        if len(self.weights) == 1:
            return np.zeros(len(points), int)
        return np.asarray(self.shares(self.whitened(points)[1]).argmax(axis=0))

    def plus(self, other: "Mixture", share: float) -> "Mixture":
        return Mixture(
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.factors, other.factors]),
            self.df,
        )

    def refitted(self, points: Array, effective: float, passes: int) -> "Mixture":
        """After some passes of EM on points that are worth this many independent ones."""
        mixture = self
        for _ in range(passes):
            whitened, distances = mixture.whitened(points)
            mixture = mixture._maximised(whitened, distances, mixture.shares(distances), effective)
        return mixture._with_fitted_tails(points[:: 1 + len(points) // 1024])

    def _maximised(self, whitened: Array, distances: Array, shares: Array, effective: float) -> "Mixture":
        """Each component moves towards its points, by as much of the way as can't be put down to noise."""
        size, weights = self.dimensions, shares.mean(axis=1)
        pulls = shares / (self.df + distances) + 1e-300
        pulls /= pulls.sum(axis=1, keepdims=True)
        mean = whitened @ pulls[..., None]
        deviations = whitened - mean
        scatter = (deviations * pulls[:, None]) @ deviations.mT
        widths = np.sqrt(np.clip(np.diagonal(scatter, axis1=1, axis2=2), 1e-4, None))
        links = scatter / (widths[:, None] * widths[..., None]) * (1 - np.eye(size))
        count = effective * weights + 1e-9
        noise = np.where(count > 2, size / count, 1e300)
        mean *= _kept((mean**2).sum(axis=(1, 2)), noise)[:, None, None]
        widths **= _kept((np.log(widths) ** 2).sum(axis=1), noise / 2)[:, None]
        linked = _kept((links**2).sum(axis=(1, 2)), noise * max(size - 1, 1))
        correlation = np.eye(size) + np.minimum(linked, 1 - 1e-6)[:, None, None] * links
        return Mixture(
            (1 - _EVEN_SHARE) * weights + _EVEN_SHARE / len(weights),
            self.centres + (self.factors @ mean)[..., 0],
            self.factors @ (widths[..., None] * np.linalg.cholesky(correlation)),
            self.df,
        )

    def _with_fitted_tails(self, points: Array) -> "Mixture":
        """The degrees of freedom, and the common scale that goes with them, of greatest likelihood."""
        size, (_, distances) = self.dimensions, self.whitened(points)
        distances = distances[self.shares(distances).argmax(axis=0), np.arange(len(points))] + 1e-12
        df = _DEGREES[1.5 * most_degrees(size) >= _DEGREES, None]
        variance = np.ones_like(df)
        for _ in range(4):
            pulls = 1 / (df + distances / variance)
            variance = (pulls @ distances / pulls.sum(axis=1) / size)[:, None]
        fits = _log_kernel(distances / variance, df, size).mean(axis=1, keepdims=True)
        # Too heavy a tail costs less than too light a one, so the next heavier is taken.
        best = max(int(np.argmax(fits + _log_constant(df, size) - size / 2 * np.log(variance))) - 1, 0)
        stretch = np.sqrt(np.clip(variance[best, 0], 0.1, 10))
        return replace(self, factors=self.factors * stretch, df=float(df[best, 0]))

    def divided(self, points: Array, effective: float, most: int, rng: np.random.Generator) -> "Mixture":
        """With up to `most` of the heaviest components cut in two, across the direction of their skew."""
        whitened, distances = self.whitened(points)
        shares, chosen = self.shares(distances), np.argsort(-self.weights, kind="stable")[:most]
        # The vector of Móri, Rohatgi and Székely (1993), with far points reined in.
        skew = whitened @ (shares * (distances - self.dimensions) / (self.df + distances))[..., None]
        skew += rng.standard_normal(skew.shape) * 1e-3 * np.abs(skew).max()
        side = (skew.mT @ whitened)[chosen, 0] > 0
        rows = np.concatenate([np.arange(len(shares)), chosen])
        halves = shares[rows]
        halves[chosen] *= side
        halves[len(shares) :] *= ~side
        twins = Mixture(self.weights[rows], self.centres[rows], self.factors[rows], self.df)
        return twins._maximised(whitened[rows], distances[rows], halves, effective)
