"""`bingped extract`."""

from typing import Annotated, Any

from .job import run_job
from .job_options import OUTPUT, DatasetImages, JobOptions, create_option
from .options import expand_option_groups

BOXES_DRAWN = 8


@expand_option_groups
def extract(
    options: JobOptions,
    top: Annotated[
        int, create_option(OUTPUT, "N", "Boxes to keep for each frame. Default: 100.", min=1)
    ] = 100,
    images: DatasetImages = None,
) -> None:
    """Write ranked pedestrian candidates for every frame.

    \b
    Examples:
      bingped extract photo.jpg --draw boxes.jpg
      bingped extract photos/ clip.mp4 --top 10 -o boxes.csv
    """
    from bingped.runtime.model_file import locate_model

    model = locate_model(options.model or "default", "proposer")

    def load_proposer() -> Any:
        from bingped import Proposer

        return Proposer.load(model, **options.proposer_options)

    run_job(
        options, load_proposer, {"top": top}, models=[model], settings={}, images=images, draw_top=BOXES_DRAWN
    )
