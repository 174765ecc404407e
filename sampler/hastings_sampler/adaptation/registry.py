"""Which adaptation each kind of move has."""

from typing import Any

from hastings_sampler.adaptation import discrete, mixture, trajectories, walks
from hastings_sampler.adaptation.base import Adaptation
from hastings_sampler.moves.base import Move
from hastings_sampler.moves.coordinates import Componentwise
from hastings_sampler.moves.discrete import IndependentIntegers, Integers, Lattice, Permutations
from hastings_sampler.moves.hamiltonian import Hamiltonian, Langevin
from hastings_sampler.moves.independence import MixtureIndependence
from hastings_sampler.moves.nuts import Nuts
from hastings_sampler.moves.walks import DelayedRejection, DifferentialEvolution, Metropolis

ADAPTATIONS: dict[type[Move], type[Adaptation[Any]]] = {
    MixtureIndependence: mixture.MixtureAdaptation,
    Hamiltonian: trajectories.HamiltonianAdaptation,
    Langevin: trajectories.LangevinAdaptation,
    Nuts: trajectories.NutsAdaptation,
    Metropolis: walks.WalkAdaptation,
    DelayedRejection: walks.DelayedRejectionAdaptation,
    DifferentialEvolution: walks.HistoryAdaptation,
    Componentwise: walks.ComponentwiseAdaptation,
    Integers: discrete.IntegerAdaptation,
    IndependentIntegers: discrete.IntegerAdaptation,
    Lattice: discrete.LatticeAdaptation,
    Permutations: discrete.SweepAdaptation,
}
