"""An MMDetection 3 proposal file: one pickled dict from `directory/file name` to `bboxes` and `scores`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from pickle import EMPTY_DICT, SETITEM, STOP

from bingped.results import FrameResult
from bingped.writers._keys import KeyRegistry, format_frame_suffix, get_absolute_path
from bingped.writers._pickles import START, pickle_value

SUFFIX = None  # Detectron2's files end in .pkl too.
KEYED = True


def encode(results: Iterable[FrameResult]) -> Iterator[bytes]:
    """Yield the pickle, one frame at a time."""
    keys = KeyRegistry("MMDetection key")
    yield START + EMPTY_DICT
    for result in results:
        path = get_absolute_path(result)
        key = str(Path(path.parent.name, path.name)) + format_frame_suffix(result)
        keys.register(key, result)
        yield (
            pickle_value(key)
            + pickle_value({"bboxes": result.boxes.xyxy, "scores": result.boxes.scores})
            + SETITEM
        )
    yield STOP
