"""A directory with one MOTChallenge file for each sequence, `SEQUENCE.txt`, as TrackEval reads it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from bingped.datasets.parsing.videos import get_sequence_name
from bingped.results import FrameResult
from bingped.writers._keys import FrameNumberer, KeyRegistry
from bingped.writers.mot import encode_frame

SUFFIX = None


def encode_files(results: Iterable[FrameResult]) -> Iterator[tuple[str, bytes]]:
    """Yield the file name and the rows of each frame."""
    sequences, keys = FrameNumberer(), KeyRegistry("MOT result file")
    file_names: dict[Path, str] = {}
    for result in results:
        sequence, number = sequences.locate(result)
        if sequence not in file_names:
            file_names[sequence] = f"{get_sequence_name(sequence)}.txt"
            keys.register(file_names[sequence].casefold(), result)
        yield file_names[sequence], encode_frame(number, result.boxes)
