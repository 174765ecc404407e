"""How much of a target lies closer to a bound than floats can show, where no chain can follow it."""

import numpy as np

from hastings_sampler.diagnostics.records import Floats

# Under a density like distance^(a - 1), about as much mass lies in this last stretch before a bound as is
# lost beyond it, wherever that is enough to matter: 2.4% and 2.4% for beta(2, 0.1). The stretch is the last
# thousand floats or, as floats crowd towards zero, the last 28 powers of ten.
_RELATIVE, _ABSOLUTE = 2.0**-43, 1e-280


def share_at_bounds(ascending: Floats, bounds: Floats) -> Floats:
    """The share of each sorted row in the last stretch before its bounds, which are (2, row)."""
    stretch = np.where(np.isfinite(bounds), _ABSOLUTE + _RELATIVE * np.abs(bounds), 0)
    low, high = bounds[0] + stretch[0], bounds[1] - stretch[1]
    shares = np.zeros(len(ascending))
    near = (ascending[:, 0] < low) | (ascending[:, -1] > high)
    if near.any():
        shares[near] = ((ascending[near] < low[near, None]) | (ascending[near] > high[near, None])).mean(
            axis=1
        )
    return shares


def share_at_constraints(slack: Floats) -> Floats:
    """The same for each column of (draw, column), given the distances as shares of the values' sizes."""
    return np.asarray((slack < _RELATIVE).mean(axis=0))
