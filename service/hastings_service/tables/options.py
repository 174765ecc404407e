"""What a user can say about a file that doesn't say it itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from typing_extensions import TypedDict

if TYPE_CHECKING:
    from hastings_sampler.table import Table

Decimal = Literal["point", "comma"]
Encoding = Literal[
    "utf-8",
    "utf-16",
    "windows-1250",
    "windows-1251",
    "windows-1252",
    "mac-roman",
    "cp932",
    "cp949",
    "gb18030",
    "big5",
]
Separator = Literal["comma", "semicolon", "tab", "bar", "space", "none", ",", ";", "\t", "|", " "]
DateOrder = Literal["dmy", "mdy", "ymd"]
Totals = Literal["keep", "drop"]


class Reading(TypedDict, total=False):
    """The options with which a table is read."""

    separator: Separator | None
    decimal: Decimal | None
    encoding: Encoding | None
    header_row: int | None
    sheet: str | None
    dates: DateOrder | None
    totals: Totals | None
    text: Sequence[str]
    drop_missing: Sequence[str]


@dataclass(frozen=True)
class Like:
    """A table that was read before, and the options that it was read with."""

    table: "Table"
    options: Reading
