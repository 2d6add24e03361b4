"""An upgrade that changes another file must not leave old machine code in use."""

import errno
import sys
from importlib import import_module, invalidate_caches

import pytest
from numba.core.caching import IndexDataCacheFile

FILES = {
    "sizes": "import numpy as np\nWIDTH = 1\nDEPTH = 20\nSTEP = 300\nTABLE = np.arange(2000)\nUNUSED = 7\n",
    "helpers": """
from bingped.runtime.kernel import kernel
from upgraded.sizes import STEP

@kernel
def helper(x, extra=0):
    return x + STEP + extra + 4000
""",
    "main": """
from bingped.runtime.kernel import kernel
from upgraded import sizes
from upgraded.helpers import helper
from upgraded.sizes import TABLE, WIDTH

@kernel
def total(x):
    def inner():
        return WIDTH
    return helper(x) + inner() + sizes.DEPTH + TABLE[x + 1000]
""",
}


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Edit a module, reimport the package, and return the kernel's result and whether it was compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    package_directory = tmp_path / "upgraded"
    package_directory.mkdir()
    for name, text in FILES.items():
        (package_directory / f"{name}.py").write_text(text)

    def run(name="sizes", old="", new=""):
        path = package_directory / f"{name}.py"
        if old:
            path.write_text(path.read_text().replace(old, new))
        invalidate_caches()
        for module in [module for module in sys.modules if module.startswith("upgraded")]:
            del sys.modules[module]
        total = import_module("upgraded.main").total
        return total(0), bool(total.stats.cache_misses)

    return run


def test_cache_key_covers_exactly_the_dependencies_of_a_kernel(run_kernel):
    assert run_kernel() == (5321, True)
    assert run_kernel() == (5321, False)
    assert run_kernel("sizes", "UNUSED = 7", "UNUSED = 8") == (5321, False)
    assert run_kernel("sizes", "WIDTH = 1", "WIDTH = 2") == (5322, True)
    assert run_kernel("sizes", "DEPTH = 20", "DEPTH = 30") == (5332, True)
    assert run_kernel("sizes", "STEP = 300", "STEP = 400") == (5432, True)
    assert run_kernel("sizes", "(2000)", "(2000); TABLE[1000] = 0") == (4432, True)
    assert run_kernel("helpers", "4000", "5000") == (5432, True)
    assert run_kernel("helpers", "extra=0", "extra=1") == (5433, True)
    assert run_kernel("helpers", "bingped.runtime.kernel import", "numba import njit as") == (5433, True)


def test_failed_save_does_not_leave_the_previous_kernel_in_use(run_kernel, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert run_kernel() == (5321, True)
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", raise_disk_full)
        assert run_kernel("main", "+ inner()", "+ 2 * inner()") == (5322, True)
    assert run_kernel() == (5322, True)
    assert run_kernel() == (5322, False)


CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed block": lambda data: data[:-200] + bytes(64) + data[-136:],
}


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_corrupt_cache_file_is_a_miss_and_is_replaced(run_kernel, tmp_path, suffix):
    run_kernel()
    for corrupt in CORRUPTIONS.values():
        (path,) = tmp_path.rglob(f"main.*{suffix}")
        path.write_bytes(corrupt(path.read_bytes()))
        assert run_kernel() == (5321, True)
        assert run_kernel() == (5321, False)
