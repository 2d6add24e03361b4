"""COCO results: one flat JSON list of boxes, as `pycocotools.COCO.loadRes` reads it."""

from collections.abc import Iterable, Iterator

import orjson

from bingped.results import FrameResult
from bingped.writers._keys import KeyRegistry, get_image_id
from bingped.writers._text import format_rows, to_xywh_scores

SUFFIX = ".json"
KEYED = True


def encode(results: Iterable[FrameResult]) -> Iterator[bytes]:
    """Yield the list, with one line for each box. Tracked boxes have a `track_id`, as in the TAO format."""
    ids = KeyRegistry("image id")
    is_first = True
    yield b"["
    for result in results:
        if result.image_id is not None:  # Other ids are paths, which cannot collide.
            ids.register(result.image_id, result)
        head = {"image_id": get_image_id(result), "category_id": result.category_id}
        prefix = b",\n" + orjson.dumps(head, option=orjson.OPT_SERIALIZE_NUMPY)[:-1]
        track_ids = result.boxes.ids
        template = b',"bbox":[%b,%b,%b,%b],"score":%b' + (b"}" if track_ids is None else b',"track_id":%b}')
        if entries := format_rows(prefix, template, to_xywh_scores(result.boxes), track_ids, id_column=5):
            yield entries[1:] if is_first else entries
            is_first = False
    yield b"\n]\n"
