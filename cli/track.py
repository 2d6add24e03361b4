"""`bingped track`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import BadParameter

from bingped.jobs.job import DEFAULT_INTERVAL, DEFAULT_MIN_DURATION

from .detect import DetectorOptions, create_mode_option, run_detector
from .job_options import COUNTING, FRAMES, OUTPUT, JobOptions, create_flag, create_option
from .options import expand_option_groups


class Mode(StrEnum):
    """The values of `--mode`. Tracking needs the RoI network, which `svm` lacks."""

    plain = "plain"
    compact = "compact"
    full = "full"


@expand_option_groups
def track(
    options: JobOptions,
    detector: DetectorOptions,
    mode: Annotated[Mode | None, create_mode_option("FRP's stages.")] = None,
    line: Annotated[
        list[str] | None,
        create_option(
            COUNTING, "NAME=x1,y1,x2,y2", "Count crossings. For a line drawn downwards, `in` is to the right."
        ),
    ] = None,
    zone: Annotated[
        list[str] | None,
        create_option(
            COUNTING, "NAME=SHAPE", "Count entries, and each person's seconds inside. Both may be repeated."
        ),
    ] = None,
    counts: Annotated[
        Path | None,
        create_option(COUNTING, "PATH", "Write a CSV row for each line or zone and each interval."),
    ] = None,
    interval: Annotated[
        float,
        create_option(COUNTING, "SECONDS", f"The length of those intervals. Default: {DEFAULT_INTERVAL:g}."),
    ] = DEFAULT_INTERVAL,
    people: Annotated[
        Path | None,
        create_option(COUNTING, "PATH", "Write a CSV row for each person: id, times, seconds in each zone."),
    ] = None,
    min_duration: Annotated[
        float,
        create_option(
            COUNTING, "SECONDS", f"How long an id must last to count. Default: {DEFAULT_MIN_DURATION:g}."
        ),
    ] = DEFAULT_MIN_DURATION,
    join: Annotated[
        bool,
        create_flag(FRAMES, "--join", "The inputs are consecutive parts of one video, in the order given."),
    ] = False,
    online: Annotated[
        bool,
        create_flag(OUTPUT, "--online", "Do not correct a file's tracks with later frames, as for a stream."),
    ] = False,
) -> None:
    """Track people through video, with an id for each, and count them.

    A directory of images, such as a MOTChallenge sequence, is one video.

    \b
    Examples:
      bingped track clip.mp4 -o tracks.jsonl --people people.csv --draw people.mp4
      bingped track clip.mp4 --line door=320,0,320,480 --zone till=0,200,150,480 --counts counts.csv
      bingped track rtsp://camera.local/live --exclude 0,0,400,300
    """
    run_detector(
        options,
        detector,
        mode,
        track=True,
        online=online,
        join=join,
        lines=_parse_named_shapes("--line", line or []),
        zones=_parse_named_shapes("--zone", zone or []),
        min_duration=min_duration,
        interval=interval,
        people=people,
        counts=counts,
    )


def _parse_named_shapes(option_name: str, values: list[str]) -> dict[str, str]:
    shapes: dict[str, str] = {}
    for value in values:
        name, _, shape = (part.strip() for part in value.partition("="))
        if not (name and shape):
            raise BadParameter(
                f"expected NAME=SHAPE, as in door=320,0,320,480, got '{value}'", param_hint=option_name
            )
        if name in shapes:
            raise BadParameter(f"the name '{name}' is given twice", param_hint=option_name)
        shapes[name] = shape
    return shapes
