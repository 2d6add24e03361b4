"""A Detectron2 proposal file: one pickled dict of the parallel lists `boxes`, `objectness_logits`, `ids`."""

import tempfile
from collections.abc import Iterable, Iterator
from pickle import APPEND, EMPTY_LIST, SETITEM, STOP

import numpy as np

from bingped.results import FrameResult
from bingped.writers._keys import KeyRegistry, get_image_id
from bingped.writers._pickles import START, pickle_value
from bingped.writers._spool import read_spool

SUFFIX = None  # MMDetection's files end in .pkl too.
KEYED = True
_XYXY_ABS = 0


def encode(results: Iterable[FrameResult]) -> Iterator[bytes]:
    """Yield the pickle, without holding the frames in memory."""
    keys = KeyRegistry("image id")
    yield START + pickle_value({"bbox_mode": _XYXY_ABS}) + pickle_value("boxes") + EMPTY_LIST
    # The lists follow one another in the file, so the last two are buffered on disk.
    with tempfile.TemporaryFile() as logits, tempfile.TemporaryFile() as ids:
        for result in results:
            if result.image_id is not None:
                keys.register(str(result.image_id), result)  # Detectron2 compares ids as strings.
            boxes = result.boxes.sort_by_score()
            yield pickle_value(boxes.xyxy) + APPEND
            logits.write(pickle_value(_break_ties(boxes.scores)) + APPEND)
            ids.write(pickle_value(get_image_id(result)) + APPEND)
        for name, spool in (("objectness_logits", logits), ("ids", ids)):
            yield SETITEM + pickle_value(name) + EMPTY_LIST
            yield from read_spool(spool)
    yield SETITEM + STOP


def _break_ties(scores: np.ndarray) -> np.ndarray:
    """Lower tied scores by one float32 ULP: Detectron2 sorts again, and would reorder them."""
    tied = np.flatnonzero(scores[1:] == scores[:-1])
    if not len(tied):
        return scores
    scores = scores.copy()
    for index in range(tied[0] + 1, len(scores)):
        if scores[index] >= scores[index - 1]:
            scores[index] = np.nextafter(scores[index - 1], np.float32(-np.inf))
    return scores
