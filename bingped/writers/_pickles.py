"""Pickles written chunk by chunk, that load under any NumPy and without bingped."""

import io
import pickle
from typing import Any

import numpy as np

# The last protocol without frames, so that chunks can simply be joined.
_PROTOCOL = 3
START = pickle.PROTO + bytes([_PROTOCOL])


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy 2 pickles arrays through `numpy._core`, which NumPy 1 lacks. The constructor is in both.
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        return NotImplemented


def pickle_value(value: Any) -> bytes:
    """The opcodes that put `value` on the loader's stack."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, _PROTOCOL)
    pickler.fast = True  # No memo: its numbers would clash between chunks.
    pickler.dump(value)
    return buffer.getvalue()[len(START) : -len(pickle.STOP)]
