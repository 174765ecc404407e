"""A kernel's table for one thread, and the memory that it points to."""

import ctypes
from collections.abc import Sequence
from typing import cast

import numpy as np

from hastings_sampler.codegen.memory import Slot
from hastings_sampler.codegen.parallel import BOARD_CELLS
from hastings_sampler.errors import SamplingError
from hastings_sampler.graph import Array
from hastings_sampler.limits import Limits
from hastings_sampler.pausing import reserve

MOST_TAPE_BYTES = Limits().max_kernel_bytes
_GROWTH = 2


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def aligned(count: int, dtype: type[np.generic] = np.float64) -> Array:
    """Cells that start on a cache line, so that no vector straddles two."""
    reserve(8 * count)
    memory = np.empty(count + 7, dtype)
    start = -address_of(memory) % 64 // 8
    return memory[start : start + count]


class Workspace:
    """It fills the slots that are a thread's own. Its kernel fills the others."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.table = (ctypes.c_int64 * len(slots))()
        # What the table points to, by slot.
        self.held: dict[int, Array] = {}
        # By the slot that holds their rows, the slots of some tapes and the cells in a row of each.
        self._tapes: dict[int, dict[int, int]] = {}
        # None of it is touched until all of it is.
        reserve(8 * sum(cast(int, slot.subject) for slot in slots if slot.role == "scratch"))
        for number, slot in enumerate(slots):
            match slot:
                case Slot("scratch", int(count)):
                    self.point(number, aligned(count))
                case Slot("board"):
                    self.point(number, aligned(BOARD_CELLS, np.int64))
                    self.held[number][:] = 0
                case Slot("room", int(rows)):
                    self.table[number], self._tapes[number] = rows, {}
                case Slot("tape", int(count)):
                    self._tapes[max(self._tapes)][number] = count
        for number in self._tapes:
            self._make_room(number, 0, self.table[number])

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in self.held.values())

    def point(self, slot: int, array: Array) -> None:
        self.held[slot], self.table[slot] = array, address_of(array)

    def grows(self) -> bool:
        """Whether the last run outgrew a tape. A kernel is a pure function, so it can simply run again."""
        for room in self._tapes:
            if (needed := -self.table[room]) > 0:
                self._make_room(room, needed, _GROWTH * needed)
                return True
        return False

    def _make_room(self, room: int, needed: int, wanted: int) -> None:
        tapes = self._tapes[room]
        others = [slot for each in self._tapes.values() if each is not tapes for slot in each]
        free = MOST_TAPE_BYTES - sum(self.held[slot].nbytes for slot in others if slot in self.held)
        self.table[room] = rows = min(wanted, free // max(8 * sum(tapes.values()), 1))
        for slot, count in tapes.items():
            self.point(slot, aligned(rows * count if rows >= needed else 0))
        if rows < needed:
            self.table[room] = 0
            raise SamplingError(
                "too_large",
                f"A loop ran so long that its gradient needs over {MOST_TAPE_BYTES / 2**30:g} GiB of memory.",
            )
