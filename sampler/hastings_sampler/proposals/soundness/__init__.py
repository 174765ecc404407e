"""A quick, seeded test that a custom proposal is what it claims to be. It refuses only on strong evidence."""

import numpy as np

from hastings_sampler.graph import Array
from hastings_sampler.proposals.pair import Pair
from hastings_sampler.proposals.soundness.balance import check_balance, check_shape
from hastings_sampler.proposals.soundness.barriers import check_barriers
from hastings_sampler.proposals.soundness.reach import check_directions, check_values
from hastings_sampler.proposals.soundness.simulation import Simulation


def verify_pair(pair: Pair, anchors: Array) -> None:
    """Tries the pair around a few positions at which the target's density is finite. Raises SpecError."""
    simulation = Simulation(pair)
    with np.errstate(all="ignore"):
        clouds = [simulation.points(anchor) for anchor in anchors]
        check_values(simulation, anchors, clouds)
        check_directions(simulation, clouds)
        check_barriers(simulation, anchors, clouds)
        check_balance(simulation, anchors, clouds)
        check_shape(simulation, anchors[0])
