"""Stan's ODE solvers. All are one solver, which finds out for itself whether a system is stiff."""

from collections.abc import Callable, Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language.ode import TOLERANCE, check_times, solve_checked
from hastings_sampler.language.scope import stand_in
from hastings_sampler.language.solver.system import System
from hastings_sampler.stan.signatures import Call, Table
from hastings_sampler.stan.types import REAL, Type

TABLE = Table()

_PROBLEM = "function, vector, real, real[]"
_OLD_PROBLEM = "function, real[], real, real[], real[], real[], int[]"
_ADJOINT_CONTROLS = "real, vector, real, vector, real, real, int, int, int, int, int"


def _control(value: Node, what: str) -> float:
    if value.value is None:
        raise ValueError(f"The {what} must be known from the data.")
    if not 0 < float(value.value) < float("inf"):
        raise ValueError(f"The {what} must be positive and finite, not {float(value.value):g}.")
    return float(value.value)


def _define(names: str, signature: str, passed: slice, tolerance: int | None = None, steps: int = 0) -> None:
    """Among the arguments after the times: those passed on, the relative tolerance and the most steps.

    An absolute tolerance only ever allows more error than the relative one alone, so it is not needed.
    """

    def build(
        call: Call, rates: Callable[..., Node], start: Node, begin: Node, times: Node, *rest: Node
    ) -> Node:
        site, effort = call.site, (TOLERANCE, 0.0)
        if tolerance is not None:
            effort = _control(rest[tolerance], "relative tolerance"), _control(rest[steps], "number of steps")
        check_times(site.scope, site.span, begin, times)
        time, state = stand_in("time"), stand_in("state", start.shape)
        slope = graph.convert(rates(time, state, *rest[passed]), "real")
        if slope.shape != start.shape:
            raise ValueError(f"The ODE has {start.size} states, but its function gives {slope.size} rates.")
        system = System.of(time, {"y": state}, {"y": slope})
        return solve_checked(site.scope, site.span, system, {"y": start}, begin, times, *effort)["y"]

    def callback(types: Sequence[Type]) -> tuple[Sequence[Type], Type]:
        return [REAL, types[1].real, *types[4:][passed]], types[1].real

    TABLE.add(names, signature, build, call=True, callback=callback, closed=True, repeatable=3)


_define("ode_rk45 ode_bdf ode_adams ode_ckrk", f"{_PROBLEM}, ... -> vector[]", slice(None))
_define(
    "ode_rk45_tol ode_bdf_tol ode_adams_tol ode_ckrk_tol",
    f"{_PROBLEM}, real, real, int, ... -> vector[]",
    slice(3, None),
    tolerance=0,
    steps=2,
)
_define(
    "ode_adjoint_tol_ctl",
    f"{_PROBLEM}, {_ADJOINT_CONTROLS}, ... -> vector[]",
    slice(11, None),
    tolerance=0,
    steps=6,
)
_OLD_NAMES = "integrate_ode integrate_ode_rk45 integrate_ode_bdf integrate_ode_adams"
_define(_OLD_NAMES, f"{_OLD_PROBLEM} -> real[,]", slice(3))
_define(_OLD_NAMES, f"{_OLD_PROBLEM}, real, real, real -> real[,]", slice(3), tolerance=3, steps=5)
