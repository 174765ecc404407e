"""Runs one call of a kernel on the cores at hand: each takes blocks of lanes, or pieces of their loops."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from hastings_sampler import threads
from hastings_sampler.codegen.machine import MachineCode
from hastings_sampler.codegen.memory import Slot
from hastings_sampler.codegen.parallel import CLOSED
from hastings_sampler.codegen.workspace import MOST_TAPE_BYTES, Workspace

# In additions for all lanes, the least work that is worth waking a thread for.
_THREAD_WORK = 4e6
# Blocks go out in this many lots for each thread, as some take longer than others.
_LOTS = 4


class Crew:
    def __init__(self, code: MachineCode, slots: Sequence[Slot], lanes: int, calls: int) -> None:
        self._code, self._slots, self._lanes, self._calls = code, slots, lanes, calls
        self.own = Workspace(slots)
        self._helpers: list[Workspace] = []
        roles: dict[str, int] = {slot.role: number for number, slot in enumerate(slots)}
        self._count, self._board, self._serves = map(roles.get, ("count", "board", "serves"))
        # A Python function is called from one thread only.
        self._alone = "call" in roles

    def run(self, fixed: Mapping[int, int], by_lane: Mapping[int, int], count: int, work: float) -> None:
        """For `count` lanes. The table takes the `fixed` values, and the addresses of the first lane."""
        blocks, size = count // self._lanes, 1
        if work >= 2 * _THREAD_WORK and not self._alone and (blocks > 1 or self._board is not None):
            size = min(threads.cores(), int(work / _THREAD_WORK))
        if size > 1 and self._board is not None and blocks % size and blocks < _LOTS * size:
            self._by_pieces(size, fixed, by_lane, count, work)
        elif size > 1:
            self._by_blocks(size, fixed, by_lane, count, work)
        else:
            self._run(self.own, fixed, by_lane, range(count), work)

    def _run(
        self,
        space: Workspace,
        fixed: Mapping[int, int],
        by_lane: Mapping[int, int],
        lanes: range,
        work: float,
    ) -> None:
        table = space.table
        for slot, value in fixed.items():
            table[slot] = value
        for slot, address in by_lane.items():
            table[slot] = address + 8 * lanes.start
        if self._count is not None:
            table[self._count] = len(lanes)
        self._code.run(table, work, self._calls)
        while space.grows():
            self._code.run(table, work, self._calls)

    def _hired(self, count: int) -> list[Workspace]:
        self._helpers += [Workspace(self._slots) for _ in range(count - len(self._helpers))]
        return self._helpers[:count]

    def _by_blocks(
        self, size: int, fixed: Mapping[int, int], by_lane: Mapping[int, int], count: int, work: float
    ) -> None:
        size = min(size, count // self._lanes, max(MOST_TAPE_BYTES // (self.own.bytes + 1), 1))
        idle = [*self._hired(size - 1), self.own]
        step = self._lanes * -(-count // (self._lanes * _LOTS * size))

        def run(first: int) -> None:
            space = idle.pop()
            self._run(space, fixed, by_lane, range(count)[first : first + step], work)
            idle.append(space)

        with threads.using_cores(lambda: size):
            threads.share(run, range(0, count, step))

    def _by_pieces(
        self, size: int, fixed: Mapping[int, int], by_lane: Mapping[int, int], count: int, work: float
    ) -> None:
        assert self._board is not None
        board, code, serves = self.own.held[self._board], self._code.optimised(), self._serves or 0
        board[CLOSED] = 0

        def lead() -> None:
            try:
                self._run(self.own, fixed, by_lane, range(count), work)
            finally:
                board[CLOSED] = 1

        def serve(space: Workspace) -> None:
            space.table[serves] = self.own.table[self._board or 0]
            while not board[CLOSED]:
                code(space.table)
                time.sleep(0)
            space.table[serves] = 0

        threads.together(lead, [partial(serve, space) for space in self._hired(size - 1)])
