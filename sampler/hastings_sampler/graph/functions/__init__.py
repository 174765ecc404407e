"""Elementary and special functions beyond `exp` and `log`. docs/numerics.md gives their error bounds."""

from hastings_sampler.graph.functions.gamma import digamma, lgamma
from hastings_sampler.graph.functions.logistic import (
    expm1,
    inv_logit,
    log1p,
    logaddexp,
    logit,
    logsumexp,
    softplus,
    tanh,
)
from hastings_sampler.graph.functions.normal import erf, normal_cdf, normal_logcdf
from hastings_sampler.graph.functions.pieces import special
from hastings_sampler.graph.functions.powers import log10, power
from hastings_sampler.graph.functions.trigonometry import atan, atan2, cos, sin, tan

__all__ = [
    "atan",
    "atan2",
    "cos",
    "digamma",
    "erf",
    "expm1",
    "inv_logit",
    "lgamma",
    "log1p",
    "log10",
    "logaddexp",
    "logit",
    "logsumexp",
    "normal_cdf",
    "normal_logcdf",
    "power",
    "sin",
    "softplus",
    "special",
    "tan",
    "tanh",
]
