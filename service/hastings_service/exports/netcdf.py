"""NetCDF-4 as ArviZ lays it out, streamed without a temporary file.

HDF5 can't be written front to back. So the library first lays out a file whose large arrays have their
space set aside but are never written, which takes little memory. That file is then sent in order, with
the values filling each gap as it comes.
"""

import io
from collections.abc import Iterator, Sequence

import h5netcdf
import h5py
import numpy as np
from typing_extensions import Buffer

from hastings_service.exports.draws import PIECE_VALUES, Chunk, Draws, Labels, Variable, as_chunk
from hastings_service.exports.variables import arviz_groups

PAGE_BYTES = 4096


class _SparseFile(io.RawIOBase):
    """A file in memory that keeps only the pages that were written to."""

    def __init__(self) -> None:
        self._pages: dict[int, bytearray] = {}
        self._position = 0
        self.size = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def truncate(self, size: int | None = None, /) -> int:
        self.size = self._position if size is None else size
        return self.size

    def write(self, data: Buffer, /) -> int:
        source = io.BytesIO(data)
        for number, part in self._advance(len(memoryview(data))):
            self._pages.setdefault(number, bytearray(PAGE_BYTES))[part] = source.read(part.stop - part.start)
        self.size = max(self.size, self._position)
        return source.tell()

    def readinto(self, target: Buffer, /) -> int:
        view = memoryview(target)
        parts = self._advance(len(view))
        view[:] = b"".join(self._pages.get(number, bytes(PAGE_BYTES))[part] for number, part in parts)
        return len(view)

    def _advance(self, count: int) -> Iterator[tuple[int, slice]]:
        """Move on by `count` bytes, giving each page on the way and the part of it that is passed."""
        while count:
            number, start = divmod(self._position, PAGE_BYTES)
            length = min(count, PAGE_BYTES - start)
            yield number, slice(start, start + length)
            self._position += length
            count -= length


def write(draws: Draws) -> Iterator[Chunk]:
    skeleton = _SparseFile()
    gaps = _lay_out(skeleton, draws)
    skeleton.seek(0)
    for offset in sorted(gaps):
        yield skeleton.read(offset - skeleton.tell())
        for chunk in gaps[offset]:
            skeleton.seek(len(chunk), io.SEEK_CUR)
            yield chunk
    yield skeleton.read(skeleton.size - skeleton.tell())


def _lay_out(skeleton: _SparseFile, draws: Draws) -> dict[int, Iterator[Chunk]]:
    """Write all but the large arrays. Gives the bytes of each of those, not yet read, by its offset."""
    contents: dict[str, Iterator[Chunk]] = {}
    with h5py.File(skeleton, "w", track_order=True) as container:
        with h5netcdf.File(container, "w") as file:
            for name, variables in arviz_groups(draws).items():
                contents |= _add_group(file.create_group(name), variables, draws)
        return {container[path].id.get_offset(): contents[path] for path in contents if container[path].size}


def _add_group(
    group: h5netcdf.Group, variables: Sequence[Variable], draws: Draws
) -> dict[str, Iterator[Chunk]]:
    group.attrs["inference_library"] = "hastings"
    contents = {}
    if variables[0].drawn:
        _add_axis(group, "chain", draws.chains)
        group.dimensions["draw"] = len(draws.draws)
        contents[_set_aside(group, "draw", ("draw",), "i8")] = _numbers(draws.draws)
    for variable in variables:
        for axis, labels in variable.axes.items():
            _add_axis(group, axis, labels)
        axes, is_flag = (*("chain", "draw") * variable.drawn, *variable.axes), variable.type == "?"
        contents[_set_aside(group, variable.name, axes, "i1" if is_flag else variable.type)] = _values(
            variable
        )
        if is_flag:
            # NetCDF has no booleans. This is how xarray marks them.
            group[variable.name].attrs["dtype"] = "bool"
        if variable.levels:
            group[variable.name].attrs["levels"] = list(variable.levels)
    return contents


def _add_axis(group: h5netcdf.Group, name: str, labels: Labels) -> None:
    group.dimensions[name] = len(labels)
    dtype = h5py.string_dtype() if len(labels) and isinstance(labels[0], str) else np.int64
    group.create_variable(name, (name,), dtype, data=np.asarray(labels, dtype))


def _set_aside(group: h5netcdf.Group, name: str, axes: tuple[str, ...], dtype: str) -> str:
    """Give an array one run of bytes in the file, without writing to it. Gives its path."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return str(group.create_variable(name, axes, dtype, dcpl=properties, fill_time="never").name)


def _numbers(numbers: range) -> Iterator[Chunk]:
    for start in numbers[::PIECE_VALUES]:
        yield as_chunk(np.arange(start, min(start + PIECE_VALUES, numbers.stop), dtype=np.int64))


def _values(variable: Variable) -> Iterator[Chunk]:
    for piece in variable.pieces():
        yield as_chunk(piece == 1 if variable.type == "?" else piece.astype(variable.type, copy=False))
