"""The part of MATLAB's level-5 format that label files use: numbers, text, cells and structs.

scipy.io.loadmat is not used, for two reasons. A damaged file can crash the interpreter there. And it builds
every frame of a .vbb, of which one in thirty is needed. A damaged file raises ValueError here.
"""

import struct
import zlib
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

MAX_BYTES = 1 << 30
_HEADER_SIZE = 128
_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCT, _CHAR = 1, 2, 4
_NUMBERS = {
    1: "i1",
    2: "u1",
    3: "<i2",
    4: "<u2",
    5: "<i4",
    6: "<u4",
    7: "<f4",
    9: "<f8",
    12: "<i8",
    13: "<u8",
}
_ENCODINGS = {1: "latin-1", 2: "latin-1", 4: "utf-16-le", 16: "utf-8", 17: "utf-16-le", 18: "utf-32-le"}


class Cells:
    """A cell array in column order. A cell is decoded on access."""

    def __init__(self, cells: list[memoryview]) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: int) -> Any:
        return _decode_value(self._cells[index])

    def __iter__(self) -> Iterator[Any]:
        return map(_decode_value, self._cells)


def read_mat(path: Path) -> dict[str, Any]:
    """The variables by name: a float64 array, a str, `Cells`, or for a struct array a list of dicts."""
    data = memoryview(path.read_bytes())
    if data[124:_HEADER_SIZE] != b"\0\1IM":
        raise ValueError("it is no little-endian MATLAB file of version 5 to 7")
    variables = {}
    for type_code, body in _split_elements(data[_HEADER_SIZE:]):
        if type_code == _COMPRESSED:
            [(_, body)] = _split_elements(_inflate(body))
        variables[bytes(_split_elements(body)[2][1]).decode()] = _decode_value(body)
    return variables


def _inflate(data: memoryview) -> memoryview:
    stream = zlib.decompressobj()
    try:
        inflated = stream.decompress(data, MAX_BYTES)
    except zlib.error as error:
        raise ValueError("its compressed data is damaged") from error
    if not stream.eof:
        raise ValueError(f"a variable is truncated, or above the limit of {MAX_BYTES >> 30} GB")
    return memoryview(inflated)


def _split_elements(data: memoryview) -> list[tuple[int, memoryview]]:
    """The type and bytes of each element. One of up to 4 bytes shares a single word with its tag."""
    elements, start, end = [], 0, len(data)
    while start + 8 <= end:
        type_code, size = struct.unpack_from("<II", data, start)
        if type_code >> 16:
            elements.append((type_code & 0xFFFF, data[start + 4 : start + 8][: type_code >> 16]))
            start += 8
        else:
            elements.append((type_code, data[start + 8 : start + 8 + size]))
            start += 8 + size + (0 if type_code == _COMPRESSED else -size % 8)
    if start != end:
        raise ValueError("it is truncated or damaged")
    return elements


def _decode_value(matrix: memoryview) -> Any:
    if not matrix:
        return np.empty((0, 0))
    (_, flags), (_, dimensions), _, *children = _split_elements(matrix)
    type_code, shape = flags[0], np.frombuffer(dimensions, "<u4").tolist()
    if type_code == _CELL:
        return Cells(_get_matrices(children, prod(shape)))
    if type_code == _STRUCT:
        (_, width), (_, names), *children = children
        step = int.from_bytes(width, "little") or 1
        fields = [bytes(names[i : i + step]).partition(b"\0")[0].decode() for i in range(0, len(names), step)]
        values = map(_decode_value, _get_matrices(children, prod(shape) * len(fields)))
        return [{field: next(values) for field in fields} for _ in range(prod(shape) if fields else 0)]
    [(storage_type, data)] = children
    if storage_type not in (_ENCODINGS if type_code == _CHAR else _NUMBERS):
        raise ValueError(f"it holds data of the unknown type {storage_type}")
    if type_code == _CHAR:
        return bytes(data).decode(_ENCODINGS[storage_type])
    # MATLAB stores integers in the smallest type that fits, in which areas would overflow.
    return np.frombuffer(data, _NUMBERS[storage_type]).astype(np.float64).reshape(shape, order="F")


def _get_matrices(children: list[tuple[int, memoryview]], count: int) -> list[memoryview]:
    if len(children) != count or any(type_code != _MATRIX for type_code, _ in children):
        raise ValueError("an array does not hold what its header says")
    return [body for _, body in children]
