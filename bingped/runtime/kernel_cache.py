"""Numba's disk cache, keyed by everything that a kernel uses. Any fault in it is a cache miss."""

import hashlib
import inspect
import pickle
import zlib
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import caching
from numba.core.runtime import rtsys

_LIBRARIES = {"numba", "numpy", "llvmlite", "math"}


class KernelCache(caching.FunctionCache):
    """A cache whose key includes the constants and helpers that a kernel uses from other modules.

    Numba watches only the kernel's own source file. Hashing the values in memory is faster than reading the
    other files, and an edit that does not change them causes no recompilation.
    """

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedCacheFile(self._cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load the cached machine code for the signature `sig`, or return None.

        Numba's own method first imports everything that it can compile, scipy.linalg included. Cached code
        needs only Numba's runtime. (Code that hashes a string would need more.)
        """
        rtsys.initialize(target_context)
        with suppress(Exception):  # Unpickling a corrupt file can raise any type.
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save the compiled `data` for the signature `sig`. A failure costs only a later recompilation."""
        with suppress(OSError):
            self._save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        digest = hashlib.sha256(repr(list(_iter_dependencies(self._dispatcher, (), set()))).encode())
        return *super()._index_key(sig, codegen), digest.hexdigest()


class _VerifiedCacheFile(caching.IndexDataCacheFile):
    """Stores the key and a checksum in each data file, and verifies both on loading.

    Numba writes the index before the data and reuses data file names. After a failed or concurrent save, the
    index therefore points to the code of another version or signature.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump(data)
        super().save(key, (self._compute_header(key, payload), payload))

    def load(self, key: Any) -> Any:
        header, payload = super().load(key) or (None, b"")
        return pickle.loads(payload) if header == self._compute_header(key, payload) else None

    def _compute_header(self, key: Any, payload: bytes) -> tuple[Any, ...]:
        return self._version, self._source_stamp, key, zlib.crc32(payload)

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):  # The next save replaces a corrupt index.
            return dict(super()._load_index())
        return {}


def _iter_dependencies(value: Any, names: tuple[str, ...], visited: set[Any]) -> Iterator[object]:
    """Yield everything that `value` contributes to compiled code; for a module, the attributes `names`."""
    if hasattr(value, "targetoptions") and not isinstance(value, ModuleType):
        yield from _iter_dependencies(value.targetoptions, names, visited)
    if callable(value):
        value = inspect.unwrap(value)
    if isinstance(value, FunctionType | ModuleType):
        is_module = isinstance(value, ModuleType)
        module_name = value.__name__ if is_module else value.__module__
        visit = value, names if is_module else ()
        yield value.__name__
        if visit in visited or module_name.partition(".")[0] in _LIBRARIES:
            return
        visited.add(visit)
    match value:
        case FunctionType():
            names = _list_names(value.__code__)
            used_globals = {name: value.__globals__[name] for name in names if name in value.__globals__}
            closure_values = [cell.cell_contents for cell in value.__closure__ or ()]
            yield from _iter_dependencies(
                [value.__code__, value.__defaults__, closure_values, used_globals], names, visited
            )
        case ModuleType():
            yield from _iter_dependencies(
                {n: vars(value)[n] for n in names if n in vars(value)}, names, visited
            )
        case CodeType():
            yield from _iter_dependencies([value.co_code, value.co_names, value.co_consts], names, visited)
        case dict():
            yield from _iter_dependencies(sorted(value.items()), names, visited)
        case set() | frozenset():
            yield sorted(map(repr, value))
        case tuple() | list():
            yield len(value), getattr(value, "_fields", None)
            for item in value:
                yield from _iter_dependencies(item, names, visited)
        case np.ndarray():
            yield value.dtype, value.shape, value.tobytes()
        case _ if callable(value):  # The repr of a library's callable may contain its address.
            yield getattr(value, "__name__", None) or str(value), getattr(value, "_fields", None)
        case _:
            yield type(value), value


def _list_names(code: CodeType) -> tuple[str, ...]:
    """List the globals and attributes that `code` reads, including those of its nested functions."""
    nested_names = (
        name for part in code.co_consts if isinstance(part, CodeType) for name in _list_names(part)
    )
    return *code.co_names, *nested_names
