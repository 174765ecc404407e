"""What a user can say about a file that doesn't say it itself."""

from typing import Literal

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
