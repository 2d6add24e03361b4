"""A Caltech result directory: `setXX/VYYY.txt` with rows of frame (from 1), x, y, width, height, score."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bingped.results import FrameResult
from bingped.writers._keys import FrameNumberer, KeyRegistry, get_absolute_path
from bingped.writers._text import format_rows, to_xywh_scores

SUFFIX = None
# set06_V000_I00029.jpg, set06/V000/I00029.jpg or set06/V000/images/I00029.jpg, counted from 0.
_EXPORTED = re.compile(r"(set\d\d)[_/](V\d{3})[_/](?:images/)?I(\d+)\.\w+$", re.IGNORECASE)


def encode_files(results: Iterable[FrameResult]) -> Iterator[tuple[str, bytes]]:
    """Yield the file's name and the rows of each frame."""
    sequences, keys = FrameNumberer(), KeyRegistry("Caltech result file")
    files: dict[Path, str] = {}
    for result in results:
        path = get_absolute_path(result)
        if exported := _EXPORTED.search(path.as_posix()):
            root = Path(path.as_posix()[: exported.start()])
            sequence, number = root / exported[1].lower() / exported[2].upper(), int(exported[3]) + 1
        else:
            sequence, number = sequences.locate(result)
        if sequence not in files:
            files[sequence] = Path(sequence.parent.name, f"{sequence.stem}.txt").as_posix()
            keys.register(files[sequence].casefold(), result)
        yield files[sequence], format_rows(b"%d," % number, b"%b,%b,%b,%b,%b\n", to_xywh_scores(result.boxes))
