"""Optional dependencies, and the error that names the extra which installs one."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from bingped.errors import BingpedError

# For each optional top-level module: the extra in setup.cfg that has it, and what it is needed for.
EXTRAS_BY_MODULE = {
    "imagecodecs": ("codecs", "this TIFF compression"),
    "matplotlib": ("evaluate", "plotting"),
    "onnx": ("export", "exporting, or running on a device other than the CPU,"),
    "onnxscript": ("train", "training a network"),
    "pillow_heif": ("codecs", "reading HEIC"),
    "scipy": ("evaluate", "scoring tracks"),
    "sklearn": ("train", "training"),
    "torch": ("train", "training a network"),
    "transformers": ("teacher", "--teacher"),
}


def check_installed(module: str, prefix: str = "") -> None:
    """Raise BingpedError unless the optional `module` is installed. The message starts with `prefix`."""
    if find_spec(module) is None:
        raise BingpedError(prefix + _describe_missing(module))


@contextmanager
def name_missing_extra() -> Iterator[None]:
    """Turn a failed import of an optional module in this block into a BingpedError that names its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS_BY_MODULE:
            raise
        raise BingpedError(_describe_missing(error.name)) from error


def _describe_missing(module: str) -> str:
    extra, purpose = EXTRAS_BY_MODULE[module]
    alternative = ", or '.[train-svm]' for the models that need no torch" if module == "sklearn" else ""
    return f"{purpose} needs {module}: in a clone of bingped, run pip install '.[{extra}]'{alternative}"
