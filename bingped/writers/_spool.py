"""Temporary files for formats whose later sections are buffered until the first is complete."""

from collections.abc import Iterator
from typing import IO


def read_spool(spool: IO[bytes]) -> Iterator[bytes]:
    """Yield all that was written to `spool`, in chunks."""
    spool.seek(0)
    while chunk := spool.read(1 << 16):
        yield chunk
