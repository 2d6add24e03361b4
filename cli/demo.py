"""`bingped demo`."""

from pathlib import Path
from typing import Annotated

from bingped.errors import BingpedError

from .console import announce_compile, console
from .extract import BOXES_DRAWN
from .options import make_option


def demo(
    output: Annotated[
        Path, make_option("PATH", "The image to write. Default: bingped-demo.png.", "--output", "-o")
    ] = Path("bingped-demo.png"),
    scene_path: Annotated[
        Path | None,
        make_option("PATH", "Also write the scene without boxes, to try other commands on.", "--scene"),
    ] = None,
) -> None:
    """Find the people in a drawn street scene, offline, and draw the proposals and the detections.

    \b
    Example:
      bingped demo -o demo.png
    """
    import numpy as np

    from bingped import Proposer
    from bingped.datasets.scenes import draw_scene
    from bingped.frames.drawing import draw_boxes
    from bingped.frames.images import WRITABLE_SUFFIXES, write_image
    from bingped.runtime.files import check_writable, write_atomically
    from bingped.runtime.progress import format_count
    from frp import Detector

    for path in filter(None, (output, scene_path)):
        if path.suffix.lower() not in WRITABLE_SUFFIXES:
            raise BingpedError(f"{path}: the image's name must end in one of {', '.join(WRITABLE_SUFFIXES)}")
        check_writable(path)
    proposer, detector, scene = Proposer.load("default"), Detector.load(), draw_scene()
    detector.warm_up(announce_compile)
    proposals, detections = proposer(scene.image, top=BOXES_DRAWN), detector(scene.image)
    captions = {
        proposals: f"extract: the best {len(proposals)} proposals, which may overlap",
        detections: f"detect: {format_count(len(detections), 'person', 'people')}",
    }
    panels = [draw_boxes(scene.image, boxes, caption=caption) for boxes, caption in captions.items()]
    for target, image in ((scene_path, scene.image), (output, np.hstack(panels))):
        if target:
            with write_atomically(target) as temporary_path:
                write_image(temporary_path, image)
    console.log_message(
        f"This street and its {len(scene.xyxy)} people are drawn by bingped; it is not a photo."
    )
    console.log_message(f"Wrote {output}: proposals on the left, and detections on the right.")
    console.log_message("For a photo of your own: bingped detect photo.jpg --draw people.jpg")
