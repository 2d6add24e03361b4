"""The decorator that compiles every hot loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event

from bingped.runtime.kernel_cache import KernelCache

# The fastmath flags that let loops vectorize and keep rounding identical on every CPU.
_FASTMATH_FLAGS = {"nnan", "ninf", "nsz"}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` with Numba on first use. It releases the GIL, and is cached on disk if possible.

    It is serial, since Numba's own threads would kill forked DataLoader workers.
    """
    compiled: Any = numba.njit(nogil=True, fastmath=_FASTMATH_FLAGS, error_model="numpy")(function)
    with suppress(RuntimeError):  # A read-only install with no writable home compiles in each process.
        compiled._cache = KernelCache(compiled)
    return cast(F, compiled)


class _FirstCompileListener(event.Listener):
    def __init__(self, callback: Callable[[], object] | None) -> None:
        self.callback = callback

    def on_start(self, event: event.Event) -> None:
        if self.callback:
            self.callback()
        self.callback = None

    def on_end(self, event: event.Event) -> None:
        pass


def report_compilation(callback: Callable[[], object] | None) -> Any:
    """A context that calls `callback` once if a kernel must be compiled, not just loaded from the cache."""
    return event.install_listener("numba:compile", _FirstCompileListener(callback))
