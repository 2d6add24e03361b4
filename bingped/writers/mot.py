"""A MOTChallenge file of detections or tracks, for one sequence: frames and pixels count from 1."""

from collections.abc import Iterable, Iterator

from bingped.boxes import Boxes
from bingped.errors import BingpedError
from bingped.results import FrameResult
from bingped.writers._keys import FrameNumberer
from bingped.writers._text import format_rows, to_xywh_scores

SUFFIX = None
KEYED = True


def encode(results: Iterable[FrameResult]) -> Iterator[bytes]:
    """Yield rows of frame, id or -1, x, y, width, height, score, -1, -1, -1."""
    sequences, first_sequence = FrameNumberer(), None
    for result in results:
        sequence, number = sequences.locate(result)
        first_sequence = first_sequence or sequence
        if sequence != first_sequence:
            raise BingpedError(
                f"a MOT file holds one sequence, but {first_sequence} and {sequence} are two; "
                "give -o a directory to get a file for each"
            )
        yield encode_frame(number, result.boxes)


def encode_frame(number: int, boxes: Boxes) -> bytes:
    """Return the rows of frame `number`, which counts from 1."""
    template = (b"-1" if boxes.ids is None else b"%b") + b",%b,%b,%b,%b,%b,-1,-1,-1\n"
    return format_rows(b"%d," % number, template, to_xywh_scores(boxes, origin=1), boxes.ids)
