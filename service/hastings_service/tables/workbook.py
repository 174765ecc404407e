"""Reads a workbook's sheet as the text that it would be saved as, with every digit of its numbers.

Calamine sets memory aside for the whole rectangle that a sheet's cells span, and ends the process if there
is none. So it runs in a process of its own, for which `calamine.py` is the program.
"""

import json
import subprocess
import sys
from pathlib import Path

from hastings_sampler.limits import Limits
from hastings_service.tables.errors import BYTES_PER_CELL, TableError
from hastings_service.tables.options import Reading

_REFUSED = 2


def workbook_as_text(body: bytes, options: Reading, usual_sheet: str | None, limits: Limits) -> str:
    """With tabs between the cells. `usual_sheet` is taken if there is such a sheet and none is asked for."""
    request = {
        "sheet": options.get("sheet"),
        "usual_sheet": usual_sheet,
        "mark": "," if options.get("decimal") == "comma" else ".",
        "most_cells": limits.max_elements,
        "most_characters": BYTES_PER_CELL * limits.max_elements,
    }
    command = [sys.executable, "-P", str(Path(__file__).with_name("calamine.py"))]
    done = subprocess.run(command, input=f"{json.dumps(request)}\n".encode() + body, capture_output=True)
    if done.returncode == _REFUSED:
        raise TableError(done.stderr.decode().splitlines()[-1])
    if done.returncode > 0:
        raise TableError(f"The workbook can't be read: {done.stderr.decode().splitlines()[-1][:200]}")
    if done.returncode:
        raise TableError(
            "The workbook needs too much memory or time to read. Clear any cells far from the table, "
            "or save the sheet as CSV."
        )
    return done.stdout.decode()
