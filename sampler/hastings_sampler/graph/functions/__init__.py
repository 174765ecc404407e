"""Elementary and special functions beyond `exp` and `log`. docs/numerics.md gives their error bounds."""

from hastings_sampler.graph.functions.logistic import softplus

__all__ = ["softplus"]
