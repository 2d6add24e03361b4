"""Writers for the binary formats, which share no code with the readers."""

import struct

import cv2
import numpy as np
import pytest
import scipy.io


def _make_cell_array(values):
    cells = np.empty((1, len(values)), object)
    for index, value in enumerate(values):
        cells[0, index] = value
    return cells


def _write_seq(path, frames, code=201, trailer=16, count=None, version=3):
    height, width = frames[0].shape[:2]
    size = frames[0].size
    stride = size + 8 + -(size + 8) % 512
    header = bytearray(8192 if version >= 5 else 1024)
    struct.pack_into("<I24siI", header, 0, 0xFEED, "Norpix seq".encode("utf-16-le"), version, 1024)
    count = len(frames) if count is None else count
    bits = 8 * size // (width * height)
    struct.pack_into("<9Id", header, 548, width, height, bits, 8, size, code, count, 0, stride, 30)
    stamp = struct.pack("<IH", 1_200_000_000, 500)
    with path.open("wb") as file:
        file.write(header)
        for frame in frames:
            if code in (100, 101, 200):
                file.write((frame.tobytes() + stamp).ljust(stride, b"\0"))
            else:
                data = cv2.imencode(".png" if code < 100 else ".jpg", frame)[1].tobytes()
                file.write(struct.pack("<I", len(data) + 4) + data + stamp.ljust(trailer, b"\0"))
    return path


def _write_vbb(path, labels, frames, compress=False):
    """`frames` holds, for each frame, the (id, pos, posv) of its objects."""
    fields = [(name, object) for name in ("id", "pos", "posv", "occl", "lock")]
    lists = [
        np.array([[(id, np.array(pos), np.array(posv), 0, 0) for id, pos, posv in objects]], fields)
        if objects
        else np.empty((0, 0))
        for objects in frames
    ]
    video = {"nFrame": len(frames), "objLists": _make_cell_array(lists), "objLbl": _make_cell_array(labels)}
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, {"A": video, "vers": 1.4}, appendmat=False, do_compression=compress)
    return path


@pytest.fixture(scope="session")
def cells():
    return _make_cell_array


@pytest.fixture(scope="session")
def write_seq():
    return _write_seq


@pytest.fixture(scope="session")
def write_vbb():
    return _write_vbb


@pytest.fixture
def tree(tmp_path):
    """Write files from a dict of text, bytes, or for an image its (width, height)."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, tuple):
                content = cv2.imencode(path.suffix, np.zeros(content[::-1], np.uint8))[1].tobytes()
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write
