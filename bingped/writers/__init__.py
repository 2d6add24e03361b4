"""Results in the formats that other programs read.

Each public module of this package is one format, named as the module is. To add one, add a module with:

- `SUFFIX`: the output suffix that selects it without `--format`, or None;
- for a single file, `encode(results)`, which yields the file's bytes chunk by chunk;
- for a directory, `encode_files(results)`, which yields `(path inside the directory, bytes to append)`;
- `KEYED = True`, if `encode` refuses frames that share a key.

Keyed formats and directories are tried on empty frames before a job starts.
"""

import pkgutil
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from bingped.errors import BingpedError
from bingped.runtime.files import Destination, check_overwritable, check_writable, write_atomically
from bingped.writers._directories import check_directory, write_directory

if TYPE_CHECKING:
    from bingped.results import FrameResult

FORMATS = tuple(m.name.replace("_", "-") for m in pkgutil.iter_modules(__path__) if m.name[0] != "_")


def check_not_label_file(path: Path, advice: str = "choose another output, or give --overwrite") -> None:
    """Raise BingpedError if `path` is an existing file of labels. `advice` ends the message."""
    from bingped.writers._protection import is_label_file  # It imports NumPy, which `--help` does not need.

    if path.is_file() and path.stat().st_size and is_label_file(path):
        raise BingpedError(f"{path}: holds labels, so it is not replaced; {advice}")


def choose_format(output: Path | None, format: str | None = None) -> str:
    """The name of the format to write. Raises BingpedError if it is unknown or `output` cannot take it.

    Without `format` the suffix decides. An `output` of None is standard output. For `mot`, an `output`
    that is a directory, or a new name without a suffix, selects `mot-directory`.
    """
    name = format.lower().replace("_", "-") if format else _infer_format(output)
    if name not in FORMATS:
        raise BingpedError(f"unknown format '{format}'; choose from {', '.join(FORMATS)}")
    if name == "mot" and output is not None and (output.is_dir() or not (output.suffix or output.exists())):
        name = "mot-directory"
    if writes_directory(name):
        if output is None:
            raise BingpedError(f"the {name} format is a directory of files; name the directory with -o")
        check_directory(output)
    elif output is not None:
        check_writable(output)
    return name


def writes_directory(format: str) -> bool:
    """Whether `format` is a directory of files and not one file."""
    return hasattr(_load_writer(format), "encode_files")


def check_keys(frames: Iterable[FrameResult], format: str, directory: Path | None = None) -> None:
    """Raise BingpedError, before a job starts, if two of `frames` would share a key in `format`.

    Also fail if one of them would replace a file in `directory` that bingped did not write.
    """
    module = _load_writer(format)
    if writes_directory(format):
        names = [name for name, _ in module.encode_files(frames)]
        check_overwritable((directory / name for name in names) if directory and directory.is_dir() else ())
    elif getattr(module, "KEYED", False):
        for _ in module.encode(frames):
            pass


def encode_results(results: Iterable[FrameResult], format: str) -> Iterable[bytes]:
    """The bytes of a format that is one file, chunk by chunk."""
    chunks: Iterable[bytes] = _load_writer(format).encode(results)
    return chunks


def write_results(
    results: Iterable[FrameResult],
    output: str | Path | None = None,
    format: str | None = None,
    *,
    overwrite: bool = False,
    destination: Destination | None = None,
) -> None:
    """Write `results` to a file or directory, or with no `output` to standard output.

    Without `format`, the suffix of `output` decides. An existing output changes only after the last result
    has been written; `destination` may then name another path. A file of labels, and a file in an output
    directory that bingped did not write, are replaced only with `overwrite`.
    """
    path = None if output is None else Path(output)
    name = choose_format(path, format)
    if path is None:
        for chunk in encode_results(results, name):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    elif writes_directory(name):
        write_directory(_load_writer(name).encode_files(results), path, overwrite, destination)
    else:
        if not overwrite:
            check_not_label_file(path)
        with write_atomically(path, destination) as temporary_path, temporary_path.open("wb") as file:
            file.writelines(encode_results(results, name))


def _load_writer(format: str) -> ModuleType:
    return import_module(f"{__name__}.{format.replace('-', '_')}")


def _infer_format(output: Path | None) -> str:
    if output is None:
        return "jsonl"
    for name in FORMATS:
        if output.suffix.lower() == _load_writer(name).SUFFIX:
            return name
    raise BingpedError(
        f"{output}: this name does not say which format to write; "
        f"end it in .jsonl, .json or .csv, or give --format ({', '.join(FORMATS)})"
    )
