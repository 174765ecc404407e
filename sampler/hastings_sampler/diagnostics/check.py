"""A check of a job's draws, as a fixed sequence of short steps that can stop and resume between any two.

It finds the best draw, then measures the columns in order. The steps depend on the job's shape alone, so the
result doesn't depend on the slicing.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np

from hastings_sampler.diagnostics.columns import measure
from hastings_sampler.diagnostics.findings import INFORMATIVE, find
from hastings_sampler.diagnostics.records import (
    Best,
    ColumnSummary,
    Evidence,
    Floats,
    Reader,
    Statistics,
    Summary,
)
from hastings_sampler.diagnostics.stream import Stream
from hastings_sampler.pausing import pause
from hastings_sampler.rounds import StaleCheckpointError
from hastings_sampler.saving import from_bytes, pack, restore, to_bytes
from hastings_sampler.threads import cores, share

# A column with up to this many draws, over all chains, is measured exactly. A longer one is streamed.
EXACT_VALUES = 1 << 21
# The values that a step reads, unless one exact column has more.
STEP_VALUES = 1 << 20
# Past both of these, derived columns aren't ranked, which would cost several times what drawing them does.
MANY_DERIVED, MANY_DERIVED_VALUES = 1000, 1 << 24
# The least that a value takes to read back and measure, on a fast core.
_STREAMED_SECONDS, _EXACT_SECONDS = 5e-9, 25e-9


def least_seconds(chains: int, draws: int, columns: int) -> float:
    """For a check of stored draws."""
    size = chains * draws
    return size * columns * (_EXACT_SECONDS if size <= EXACT_VALUES else _STREAMED_SECONDS)


def check_slice(evidence: Evidence, read: Reader, state: bytes | None, *, seconds: float) -> bytes | Summary:
    """Works for about `seconds`, and at least one step. Gives the summary, or the state to go on from."""
    deadline = time.monotonic() + seconds
    check = _Check(np.full((len(Statistics._fields), len(evidence.columns)), np.nan))
    if evidence.draws == 0:
        return _summarise(evidence, check.measured, None)
    # A state from another release starts the check again, which loses only time.
    with suppress(StaleCheckpointError):
        check = check if state is None else restore(_Check, "check", from_bytes(state))
    while True:
        pause()
        with np.errstate(all="ignore"):
            check.step(evidence, read)
        if check.column == len(evidence.columns):
            return _summarise(evidence, check.measured, check.best_density)
        if time.monotonic() >= deadline:
            return to_bytes(pack(check, "check"))


@dataclass
class _Check:
    # (statistic, column)
    measured: Floats
    # The draws searched for the best one, and where that is.
    searched: int = 0
    best_chain: int = 0
    best_draw: int = 0
    # The next column, and the draws of it that `stream` has taken in.
    column: int = 0
    streamed: int = 0
    best_density: float = -math.inf
    stream: Stream | None = None

    def step(self, evidence: Evidence, read: Reader) -> None:
        if self.searched < evidence.draws:
            self._search(evidence, read)
        elif evidence.chains * evidence.draws <= EXACT_VALUES:
            self._measure_exactly(evidence, read)
        else:
            self._stream(evidence, read)

    def _search(self, evidence: Evidence, read: Reader) -> None:
        draws, column = _step_from(evidence, self.searched), len(evidence.columns)
        self.searched = draws.stop
        if draws.start and evidence.ceiling and evidence.ceiling(draws) <= self.best_density:
            return
        densities = read(range(column, column + 1), draws)[:, :, 0]
        chain, draw = divmod(int(densities.argmax()), len(draws))
        if densities[chain, draw] > self.best_density:
            self.best_density = float(densities[chain, draw])
            self.best_chain, self.best_draw = chain, draws[draw]

    def _measure_exactly(self, evidence: Evidence, read: Reader) -> None:
        """Takes a step on each core."""
        columns, size = len(evidence.columns), evidence.chains * evidence.draws
        derived = columns - evidence.variables
        many = derived > MANY_DERIVED and derived * size > MANY_DERIVED_VALUES
        # A wide job's stored blocks hold few draws each, and a step reads from all of them.
        width = max(1, (4 if many else 1) * STEP_VALUES // size)

        def measured(first: int) -> Floats:
            place, best = range(columns)[first : first + width], (self.best_chain, self.best_draw)
            draws, ranked = read(place, range(evidence.draws)), not many or first < evidence.variables
            return measure(draws, best, columns, evidence.bounds_of(place), ranked=ranked)

        firsts = range(self.column, columns, width)
        firsts = firsts[: cores()] if len(firsts) > 1 else firsts
        self.column = min(firsts[-1] + width, columns)
        self.measured[:, firsts[0] : self.column] = np.hstack(share(measured, firsts))

    def _stream(self, evidence: Evidence, read: Reader) -> None:
        if self.stream is None:
            self.stream = Stream.begin(read, self.column, evidence.chains, evidence.draws)
        place = range(self.column, self.column + 1)
        values = read(place, _step_from(evidence, self.streamed))[:, :, 0]
        self.stream.add(values, self.streamed)
        self.streamed += values.shape[1]
        if self.streamed == evidence.draws:
            best = read(place, range(self.best_draw, self.best_draw + 1))[self.best_chain, 0, 0]
            self.measured[:, place] = self.stream.finish(
                best, len(evidence.columns), evidence.bounds_of(place)
            )
            self.column, self.streamed, self.stream = self.column + 1, 0, None


def _step_from(evidence: Evidence, start: int) -> range:
    """The draws that make a step's worth of one column."""
    return range(start, min(evidence.draws, start + max(1, STEP_VALUES // evidence.chains)))


def _summarise(evidence: Evidence, measured: Floats, best_density: float | None) -> Summary:
    statistics = Statistics(*measured)
    findings = find(evidence, statistics)
    rows = np.where(np.isfinite(measured), measured, cast(float, None)).T.tolist()
    keys = tuple(ColumnSummary.__annotations__)
    best: Best | None = None
    if best_density is not None:
        values = {name: row[-1] for name, row in zip(evidence.columns, rows, strict=True)}
        best = {"log_density": _finite(best_density), "values": values}
    return {
        "columns": {
            name: cast(ColumnSummary, dict(zip(keys, row, strict=False)))
            for name, row in zip(evidence.columns, rows, strict=True)
        },
        "passed": all(finding["code"] in INFORMATIVE for finding in findings),
        "findings": findings,
        "best": best,
        "ess": _finite(np.fmin.reduce(np.fmin(statistics.ess_bulk, statistics.ess_tail))),
        "rhat": _finite(np.fmax.reduce(statistics.rhat)),
        "draws": evidence.draws,
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
