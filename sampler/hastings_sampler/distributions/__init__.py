"""The distributions, by name. One definition serves named targets, `~`, the functions and proposals."""

from hastings_sampler.distributions import bounded, discrete, multivariate, positive, real_line
from hastings_sampler.distributions.base import Distribution
from hastings_sampler.distributions.parameters import ParameterError

__all__ = ["DISTRIBUTIONS", "Distribution", "ParameterError"]

_ALL: tuple[type[Distribution], ...] = (
    real_line.Normal,
    real_line.StudentT,
    real_line.Cauchy,
    real_line.Laplace,
    real_line.Logistic,
    positive.HalfNormal,
    positive.HalfCauchy,
    positive.Exponential,
    positive.Gamma,
    positive.ChiSquared,
    positive.InverseGamma,
    positive.ScaledInverseChiSquared,
    positive.Weibull,
    positive.Lognormal,
    bounded.Uniform,
    bounded.Beta,
    bounded.VonMises,
    discrete.Bernoulli,
    discrete.Binomial,
    discrete.Geometric,
    discrete.Poisson,
    discrete.NegativeBinomial,
    discrete.Categorical,
    discrete.DiscreteUniform,
    multivariate.MultivariateNormal,
    multivariate.MultivariateT,
    multivariate.Dirichlet,
)
DISTRIBUTIONS = {distribution.name: distribution for distribution in _ALL}
