"""Draws as files. Every format streams in bounded memory and keeps each float exactly."""

import importlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from hastings_service.exports.draws import Chunk, Draws

FormatName = Literal["npy", "csv", "parquet", "netcdf"]

GROUPS = ("log_likelihood", "posterior_predictive")


@dataclass(frozen=True)
class Format:
    # The module in this package whose `write` makes the file. It is imported on first use.
    module: str
    extension: str
    media_type: str

    def write(self, draws: Draws) -> Iterator[Chunk]:
        yield from importlib.import_module(f"{__name__}.{self.module}").write(draws)


FORMATS: dict[FormatName, Format] = {
    "npy": Format("npy", ".npy", "application/octet-stream"),
    "csv": Format("csv", ".csv", "text/csv"),
    "parquet": Format("parquet", ".parquet", "application/vnd.apache.parquet"),
    "netcdf": Format("netcdf", ".nc", "application/x-netcdf"),
}


def included_groups(asked: Iterable[str], format_name: str) -> list[str]:
    """From names that may be between commas. Raises ValueError."""
    names = [name.strip() for text in asked for name in text.split(",")]
    if unknown := [name for name in names if name not in (*GROUPS, "sample_stats", "observed_data")]:
        raise ValueError(
            f"There is no group {unknown[0][:100]!r} to include. There are: {', '.join(GROUPS)}."
        )
    if names and format_name != "netcdf":
        raise ValueError("Only a netCDF file has groups to include.")
    return names


def format_of(extension: str) -> FormatName:
    for name, known in FORMATS.items():
        if known.extension == extension.lower():
            return name
    extensions = ", ".join(known.extension for known in FORMATS.values())
    raise ValueError(f"The file's name must end in one of {extensions}, to say which format is wanted.")


__all__ = ["FORMATS", "Chunk", "Draws", "Format", "FormatName", "format_of", "included_groups"]
