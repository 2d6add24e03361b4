"""Listing a directory in the same way for jobs and for data sets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class Listing(NamedTuple):
    """The names in a directory, unsorted. `special` are pipes and devices, which can block a reader.

    A link counts as what it leads to. A broken link counts as a file, so that it is reported as missing.
    """

    directories: list[str]
    files: list[str]
    special: list[str]


_listing_cache: ContextVar[dict[Path, Listing] | None] = ContextVar("listings", default=None)


@contextmanager
def cache_listings() -> Iterator[None]:
    """In this block, `list_directory` reads each directory only once. Callers must not change a `Listing`."""
    token = _listing_cache.set(_listing_cache.get() or {})  # A block inside another shares its listings.
    try:
        yield
    finally:
        _listing_cache.reset(token)


def list_directory(directory: str | os.PathLike[str]) -> Listing:
    """List `directory` without hidden entries and `__MACOSX`. Raises OSError if it is unreadable."""
    cache = _listing_cache.get()
    if cache and Path(directory) in cache:
        return cache[Path(directory)]
    listing = Listing([], [], [])
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.startswith((".", "__MACOSX")):
                continue
            names = listing.files
            try:
                if entry.is_dir():
                    names = listing.directories
                elif not entry.is_file() and entry.stat():
                    names = listing.special
            except OSError:  # A broken link, or a link to itself.
                pass
            names.append(entry.name)
    if cache is not None:
        cache[Path(directory)] = listing
    return listing
