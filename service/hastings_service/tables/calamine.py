"""A program that turns a request and a workbook, on its input, into text with tabs. See `workbook.py`."""

import csv
import datetime
import io
import json
import sys
from contextlib import suppress
from functools import partial
from typing import NoReturn

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

_BASE_BYTES, _BYTES_A_CELL, _MOST_SECONDS = 256 << 20, 40, 300


def _refuse(message: str) -> NoReturn:
    sys.stderr.buffer.write(message.encode())
    sys.exit(2)


def _confine(cells: int) -> None:
    # Not every system has these limits.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (_MOST_SECONDS,) * 2)
        resource.setrlimit(resource.RLIMIT_AS, (_BASE_BYTES + _BYTES_A_CELL * cells,) * 2)


def _choose(workbook: CalamineWorkbook, asked: str | None, usual: str | None) -> CalamineSheet:
    names, load = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if not asked and usual not in names:
        shown = [each for each in workbook.sheets_metadata if str(each.visible).endswith(".Visible")]
        names = [each.name for each in shown if str(each.typ).endswith(".WorkSheet")]
        names = [name for name in names if len(names) == 1 or load(name).start]
    if not names:
        _refuse("The workbook is empty.")
    chosen = asked or (usual if usual in names else names[0] if len(names) == 1 else None)
    if chosen not in names:
        fault = f"no sheet {asked!r:.60}" if asked else "several sheets"
        _refuse(f"The workbook has {fault}. Set the option `sheet` to one of {str(names)[1:-1]:.600}.")
    return load(chosen)


def _text(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # With three decimals, the mark might be taken to separate thousands.
        return (f"{text}0" if text[-4:-3] == "." and "e" not in text else text).replace(".", mark)
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    return cell.value if isinstance(cell, CellError) else str(cell).replace("\r", "")


def _write(sheet: CalamineSheet, mark: str, most_cells: int, most_characters: int) -> None:
    if sheet.start is None:
        return
    if sheet.height * sheet.width > most_cells:
        _refuse(
            f"The sheet spans {sheet.height:,} rows of {sheet.width:,} cells. The limit is {most_cells:,}."
        )
    with io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="") as output:
        writer = csv.writer(output, delimiter="\t", lineterminator="\n")
        for row in sheet.iter_rows(preserve_errors=True):
            cells = [_text(cell, mark) for cell in row]
            if (most_characters := most_characters - writer.writerow(cells if any(cells) else [])) < 0:
                _refuse("The sheet unpacks to more text than the limit allows (max_elements).")


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    body = io.BytesIO(sys.stdin.buffer.read())
    _confine(request["most_cells"])
    try:
        workbook = CalamineWorkbook.from_filelike(body)
        sheet = _choose(workbook, request.pop("sheet"), request.pop("usual_sheet"))
    except CalamineError as error:
        _refuse(f"The file is not a workbook that can be read: {error!s:.200}. Save it as .xlsx or CSV.")
    _write(sheet, **request)


if __name__ == "__main__":
    main()
