"""`bingped export`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bingped.errors import BingpedError

from .console import console
from .options import make_option


class Precision(StrEnum):
    """The values of `--precision`."""

    int8 = "int8"
    float = "float"


class ChannelOrder(StrEnum):
    """The values of `--channels`."""

    bgr = "bgr"
    rgb = "rgb"


class Mode(StrEnum):
    """The values of `--mode`."""

    plain = "plain"
    compact = "compact"
    full = "full"


def _create_choice_option(help: str) -> Any:
    return Option(case_sensitive=False, help=help)


def export(
    output: Annotated[Path, make_option("PATH", "The .onnx file to write.", "--output", "-o")],
    precision: Annotated[
        Precision, _create_choice_option("int8 is fastest on a CPU; float suits GPUs and TensorRT.")
    ] = Precision.int8,
    size: Annotated[
        str | None, make_option("WxH", "Fix the input's size, such as 640x480. Default: any size.")
    ] = None,
    channels: Annotated[ChannelOrder, _create_choice_option("The input's channel order.")] = ChannelOrder.bgr,
    detector: Annotated[Path | None, make_option("PATH", "A model file from `bingped train`.")] = None,
    mode: Annotated[Mode | None, _create_choice_option("FRP's stages. Default: the detector's own.")] = None,
    min_score: Annotated[
        float | None,
        make_option("0..1", "The score that a person needs. Default: the detector's own.", min=0, max=1),
    ] = None,
    min_height: Annotated[
        float | None, make_option("PX", "The shortest person to look for. Default: 40.")
    ] = None,
    max_height: Annotated[float | None, make_option("PX", "The tallest person to look for.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")] = False,
) -> None:
    """Write the detector as one ONNX graph, from an image's bytes to boxes and scores.

    It runs without bingped, in ONNX Runtime or OpenVINO. BING is not part of it.

    \b
    Example:
      bingped export -o detector.onnx
    """
    if output.suffix.lower() != ".onnx":
        raise BingpedError(f"{output}: the output's name must end in .onnx")
    if output.exists() and not overwrite:
        raise BingpedError(f"{output}: exists; give --overwrite to replace it")
    sides = re.fullmatch(r"([0-9]+)x([0-9]+)", size.lower()) if size is not None else None
    if size is not None and not sides:
        raise BingpedError(f"--size needs a width and a height, such as 640x480; got {size!r}")

    from frp import Detector
    from frp.export import export_onnx

    export_onnx(
        Detector.load(detector, mode=mode and mode.value, min_height=min_height, max_height=max_height),
        output,
        precision=precision.value,
        size=(int(sides[1]), int(sides[2])) if sides else None,
        channels=channels.value,
        min_score=min_score,
    )
    console.log_message(
        f"Wrote {output}. Input: image, (H, W, 3) uint8 {channels.name.upper()}. Outputs: boxes and scores."
    )
