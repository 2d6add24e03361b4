"""Outputs that are a directory of files."""

import shutil
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from bingped.errors import BingpedError
from bingped.runtime.files import (
    Destination,
    check_overwritable,
    check_writable,
    create_directories,
    find_unused_path,
    lacks_valid_checksum,
    write_mtime_checksum,
)


def check_directory(directory: Path) -> None:
    """Raise BingpedError if `directory` cannot be made or written to."""
    if directory.exists() and not directory.is_dir():
        raise BingpedError(f"{directory}: is a file, but this format needs a directory")
    check_writable(directory / ".probe" if directory.is_dir() else directory)


def write_directory(
    chunks: Iterable[tuple[str, bytes]], directory: Path, overwrite: bool, destination: Destination | None
) -> None:
    """Write to a staging directory, then move the files into `directory`. Its other files are kept.

    Unless `overwrite` is set, only files that bingped wrote are replaced.
    """
    existed = directory.is_dir()
    # The same name each time, so that a run removes the remains of a killed one.
    staging_directory = (
        directory / ".bingped-part" if existed else directory.with_name(f".{directory.name}.bingped-part")
    )
    shutil.rmtree(staging_directory, ignore_errors=True)
    with create_directories(staging_directory.parent):
        staging_directory.mkdir()
        try:
            for name, group in groupby(chunks, key=itemgetter(0)):
                if "/" in name:
                    (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
                with (staging_directory / name).open("ab") as file:
                    file.writelines(chunk for _, chunk in group)
                write_mtime_checksum(staging_directory / name)
            if existed:
                _commit_files(staging_directory, directory, overwrite, destination)
            else:
                staging_directory.rename(directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _commit_files(
    staging_directory: Path, directory: Path, overwrite: bool, destination: Destination | None
) -> None:
    targets = (
        directory / path.relative_to(staging_directory)
        for path in staging_directory.rglob("*")
        if path.is_file()
    )
    existing_paths = [path for path in targets if path.exists()]
    if not overwrite and (unsigned_path := next(filter(lacks_valid_checksum, existing_paths), None)):
        fallback_path = shutil.move(staging_directory, find_unused_path(directory, "new"))
        check_overwritable([unsigned_path], f"The new results are in {fallback_path}")
    if existing_paths and destination and (other := destination(directory)) != directory:
        shutil.move(staging_directory, other)
    else:
        _merge_directories(staging_directory, directory)


def _merge_directories(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if path.is_dir() and (target / path.name).is_dir():
            _merge_directories(path, target / path.name)
        else:
            path.replace(target / path.name)
