"""Stan's names and signatures for the functions that are not distributions or ODE solvers."""

from hastings_sampler.stan.functions import arrays, mapping, matrices, scalars, transforms
from hastings_sampler.stan.functions.slices import SYNTAX
from hastings_sampler.stan.functions.table import TABLE

__all__ = ["SYNTAX", "TABLE", "arrays", "mapping", "matrices", "scalars", "transforms"]
