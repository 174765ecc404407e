"""Short ways to build a written target and read its log density."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.limits import Limits
from hastings_sampler.spec import parse_target
from hastings_sampler.table import Column
from hastings_sampler.targets import build_target, log_density_at


def build(*, table=None, limits=None, **fields):
    return build_target(parse_target(fields), table=table, limits=limits or Limits())


def at(target, *position):
    return log_density_at(target, [position])[0]


def in_kernel(target, points):
    density = target.log_density(graph.placeholder("position", (target.dimensions,)))
    return Kernel({"density": density}, 4)({"position": np.asarray(points, float)})["density"]


def column(header, values, type="real", **fields):
    return Column(header, type, np.asarray(values, float), **fields)
