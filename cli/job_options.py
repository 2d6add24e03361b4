"""The options that `extract`, `detect` and `track` share, and the sections of their `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand

from bingped.errors import BingpedError
from bingped.frames.frame_range import parse_position
from bingped.writers import FORMATS

from .options import make_option

OUTPUT, COUNTING, FRAMES, SEARCH, MODEL, EXECUTION = HELP_SECTIONS = (
    "Output",
    "Counting",
    "Frames",
    "Where to search",
    "Model",
    "Execution",
)


def create_option(section: str, metavar: str, help: str, *names: str, **limits: Any) -> Any:
    """An option in that `section` of `--help`."""
    return make_option(metavar, help, *names, rich_help_panel=section, **limits)


def create_flag(section: str, name: str, help: str) -> Any:
    """A boolean option in that `section` of `--help`."""
    return Option(name, help=help, rich_help_panel=section)


def _validate_position(text: str | None) -> str | None:
    try:
        if text is not None:
            parse_position(text)
    except BingpedError as error:
        raise BadParameter(str(error)) from error
    return text


def _validate_rotation(degrees: int) -> int:
    if degrees not in (0, 90, 180, 270):
        raise BadParameter(f"must be 90, 180 or 270 degrees clockwise, got {degrees}")
    return degrees


DatasetImages = Annotated[Path | None, create_option(FRAMES, "DIR", "Where a data set's images are.")]


@dataclass(frozen=True)
class JobOptions:
    """The options that `extract`, `detect` and `track` share."""

    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT",
            help="Images, directories, videos or data sets; a camera's index or a URL; - for standard input.",
        ),
    ]
    output: Annotated[
        Path | None,
        create_option(
            OUTPUT,
            "PATH",
            "x.jsonl, x.json (COCO) or x.csv. Default: JSON Lines on standard output.",
            "--output",
            "-o",
        ),
    ] = None
    format: Annotated[
        str | None, create_option(OUTPUT, "NAME", f"One of {', '.join(FORMATS)}.", "--format")
    ] = None
    draw: Annotated[
        Path | None, create_option(OUTPUT, "PATH", "Draw the boxes: into an image, a video or a directory.")
    ] = None
    overwrite: Annotated[
        bool, create_flag(OUTPUT, "--overwrite", "Replace what is otherwise kept, such as your own labels.")
    ] = False
    every: Annotated[int, create_option(FRAMES, "N", "Take every Nth frame.", min=1)] = 1
    start: Annotated[
        str,
        create_option(
            FRAMES,
            "WHERE",
            "The first frame to take: its number, from 0, or a time such as 1:30.",
            callback=_validate_position,
        ),
    ] = "0"
    end: Annotated[
        str | None,
        create_option(FRAMES, "WHERE", "Stop before this frame or time.", callback=_validate_position),
    ] = None
    fps: Annotated[
        float | None, create_option(FRAMES, "RATE", "Time the frames at this rate, whatever a video says.")
    ] = None
    rotate: Annotated[
        int,
        create_option(
            FRAMES,
            "90|180|270",
            "Rotate frames clockwise to search and draw them.",
            callback=_validate_rotation,
        ),
    ] = 0
    region: Annotated[
        list[str] | None,
        create_option(
            SEARCH,
            "SHAPE",
            "Only people whose feet are in x1,y1,x2,y2, a polygon x,y,x,y,x,y... or a mask image.",
        ),
    ] = None
    exclude: Annotated[
        list[str] | None, create_option(SEARCH, "SHAPE", "Nobody whose feet are in it. Both may be repeated.")
    ] = None
    min_height: Annotated[
        float | None, create_option(SEARCH, "PIXELS", "The smallest person to find, from 20 up.")
    ] = None
    max_height: Annotated[float | None, create_option(SEARCH, "PIXELS", "The tallest person to find.")] = None
    model: Annotated[
        str | None, create_option(MODEL, "NAME", "The proposer: default, upright, paper or a model file.")
    ] = None
    threshold: Annotated[float | None, create_option(MODEL, "T", "The proposer's first-level threshold.")] = (
        None
    )
    jobs: Annotated[
        int | None,
        create_option(EXECUTION, "N", "Workers. Default: one for each core.", "--jobs", "-j", min=1),
    ] = None
    cluster: Annotated[
        str | None, create_option(EXECUTION, "ADDRESS", "Run on the Dask scheduler at this address.")
    ] = None
    resume: Annotated[bool, create_flag(EXECUTION, "--resume", "Finish a job that was interrupted.")] = False
    reconnect: Annotated[
        float | None,
        create_option(EXECUTION, "SECONDS", "How long to retry a lost stream: 0 to inf. Default: 60.", min=0),
    ] = None

    @property
    def proposer_options(self) -> dict[str, Any]:
        """The arguments of `Proposer.with_options`."""
        return {"threshold": self.threshold, "min_height": self.min_height, "max_height": self.max_height}


class JobCommand(TyperCommand):
    """Lists options under `HELP_SECTIONS`. Typer itself does that only when it formats help with Rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments, then each section that has options."""
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", *HELP_SECTIONS)}
        for parameter in self.get_params(ctx):
            default_title = "Arguments" if parameter.param_type_name == "argument" else EXECUTION
            if record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or default_title].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
