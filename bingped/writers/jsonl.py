"""JSON Lines: one object for each frame, empty frames too."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from bingped.results import FrameResult
from bingped.writers._text import escape_path, round_pixels

SUFFIX = ".jsonl"


def encode(results: Iterable[FrameResult]) -> Iterator[bytes]:
    """Yield one line for each frame."""
    for result in results:
        line: dict[str, Any] = {"source": escape_path(result.source), "frame": result.frame}
        if result.time is not None:
            line["time"] = round(result.time, 6)
        if result.image_id is not None:
            line.update(image_id=result.image_id, category_id=result.category_id)
        line.update(width=result.width, height=result.height)
        line.update(boxes=round_pixels(result.boxes.xyxy), scores=result.boxes.scores)
        if result.boxes.ids is not None:
            line["ids"] = result.boxes.ids
        yield orjson.dumps(line, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
