"""Atomic writes, output locks, and the checksum that guards against overwriting."""

import glob
import os
import shutil
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

from bingped.errors import BingpedError

# Called with an output's path when its new contents are complete. It returns where they go.
Destination = Callable[[Path], Path]

_SECOND_NS = 10**9
_CHECKSUM_BYTES = 1 << 16


def is_device(path: Path) -> bool:
    """Whether `path` is a pipe or a device such as /dev/null, which must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


def check_writable(path: Path) -> None:
    """Raise BingpedError if the file `path` cannot be written. No file is created."""
    if path.is_dir():
        raise BingpedError(f"{path}: is a directory, but a file name is needed")
    if path.exists() and not os.access(path, os.W_OK):
        raise BingpedError(f"{path}: cannot be written (it is read-only)")
    if is_device(path):
        return
    try:
        tempfile.TemporaryFile(dir=next(filter(Path.exists, path.resolve().parents))).close()
    except OSError as error:
        raise BingpedError(f"{path}: cannot be written ({error.strerror}: {path.parent})") from error


@contextmanager
def create_directories(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents. If the block raises, those that are new and empty are removed."""
    created = list(takewhile(lambda path: not path.exists(), [directory, *directory.parents]))
    try:
        if created:
            directory.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in created:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def write_atomically(path: Path, destination: Destination | None = None) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` only if the block succeeds.

    `destination` is called at the end, and may return another path.
    """
    check_writable(path)
    if is_device(path):
        yield path
        return
    target = path.resolve()
    temporary_path = target.with_name(f".{target.stem}.part-{threading.get_native_id()}{path.suffix}")
    with create_directories(target.parent):
        try:
            if target.exists():  # A private file stays private, also while it is being written.
                temporary_path.touch()
                shutil.copymode(target, temporary_path)
            yield temporary_path
            temporary_path.replace(destination(path).resolve() if destination else target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Lock `path` against other jobs, and delete any temporary file that a killed job left for it."""
    target = path.resolve()
    lock = target / ".bingped-lock" if target.is_dir() else target.with_name(f".{target.name}.lock")
    with create_directories(lock.parent), lock.open("a") as file:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise BingpedError(f"{path}: another bingped job is writing it") from error
            except OSError:  # Some network file systems have no locks.
                pass
        try:
            remove_temporary_files(path)
            yield
        finally:
            if sys.platform == "win32":
                file.close()
            with suppress(OSError):
                lock.unlink()


def remove_temporary_files(path: Path) -> None:
    """Delete what `write_atomically(path)` left behind in a process that was killed."""
    target = path.resolve()
    start = f".{target.stem}.part-"
    for temporary_path in target.parent.glob(glob.escape(start) + "*" + glob.escape(path.suffix)):
        # Only a thread's id may be between: `.a.part-7.csv` is not a temporary file of `a`.
        if temporary_path.name.removeprefix(start).removesuffix(path.suffix).isdecimal():
            temporary_path.unlink(missing_ok=True)


def find_unused_path(path: Path, tag: str) -> Path:
    """`a.TAG.csv` for `a.csv`, or if that is taken `a.TAG-2.csv`, and so on."""
    path = path if path.name not in ("", "..") else path.resolve()
    tags = (f"{tag}-{number}" if number > 1 else tag for number in count(1))
    return next(
        name for candidate in tags if not (name := path.with_stem(f"{path.stem}.{candidate}")).exists()
    )


def write_mtime_checksum(path: Path) -> None:
    """Mark a file as written by bingped, with a checksum in the sub-second part of its modification time.

    Editing the file removes the mark. Unlike a list of files, it cannot confuse other programs.
    """
    now = time.time_ns()
    with suppress(OSError):
        os.utime(path, ns=(now, now - (now - _compute_checksum(path)) % _SECOND_NS))


def lacks_valid_checksum(path: Path) -> bool:
    """Whether a file exists at `path` that bingped did not write, or that has changed since."""
    try:
        has_checksum = path.is_file() and path.stat().st_mtime_ns % _SECOND_NS == _compute_checksum(path)
        return path.exists() and not has_checksum
    except OSError:
        return True


def check_overwritable(paths: Iterable[Path], advice: str = "Choose another directory") -> None:
    """Raise BingpedError if any of `paths` lacks a valid checksum. `advice` ends the message."""
    if protected_path := next(filter(lacks_valid_checksum, paths), None):
        raise BingpedError(
            f"{protected_path}: was not written by bingped, or has been changed since, so it is not replaced "
            f"without --overwrite. {advice}"
        )


def _compute_checksum(path: Path) -> int:
    """Nanoseconds. They are whole microseconds, which most file systems keep, and never 0."""
    with path.open("rb") as file:
        return 1000 * (1 + zlib.crc32(file.read(_CHECKSUM_BYTES)) % 999_999)
