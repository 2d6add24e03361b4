"""YOLO label files with the score as a sixth column, as Ultralytics' `save_conf` writes them."""

from functools import partial

from bingped.writers import yolo

SUFFIX = None
encode_files = partial(yolo.encode_files, scores=True)
