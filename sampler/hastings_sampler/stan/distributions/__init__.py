"""Stan's distributions, each as one of ours with Stan's parameters. The imports fill the table."""

from hastings_sampler.stan.distributions import multivariate, univariate
from hastings_sampler.stan.distributions.families import TABLE, truncated_lpdf

__all__ = ["TABLE", "multivariate", "truncated_lpdf", "univariate"]
