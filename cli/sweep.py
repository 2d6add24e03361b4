"""`bingped sweep`."""

import math
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from bingped.errors import BingpedError

from .console import announce_compile
from .experiment import ExperimentOptions, Jobs, MinHeight
from .options import expand_option_groups, make_option


class Stage(StrEnum):
    """Whose threshold is swept."""

    bing = "bing"
    cfrp = "cfrp"
    sfrp = "sfrp"


@expand_option_groups
def sweep(
    options: ExperimentOptions,
    stage: Annotated[
        Stage, Option(case_sensitive=False, help="Whose threshold: BING's first level, or a filter of FRP.")
    ] = Stage.bing,
    thresholds: Annotated[
        str | None, make_option("T,T,...", "Default: ones that span the useful range.")
    ] = None,
    model: Annotated[str | None, make_option("NAME", "The proposer. Default: the detector's own.")] = None,
    detector: Annotated[
        Path | None, make_option("PATH", "A model from `train svm` or `train detector`.")
    ] = None,
    min_height: MinHeight = None,
    max_height: Annotated[
        float | None, make_option("PIXELS", "The tallest person; the paper's is 320.")
    ] = None,
    search_frames: Annotated[
        str | None,
        make_option(
            "N|all",
            "Score selective search on these frames, at seconds each, and cache its boxes; 0 skips it. "
            "Default: only time it, unless the boxes of all frames are cached.",
        ),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Miss rate and time by threshold: the BING paper's Table 1, or the same for CFRP or SFRP.

    Its plots are threshold and time: the miss rate against each.

    \b
    Example:
      bingped sweep annotations.json --thresholds -0.2,0,0.2 -o sweep/
    """
    from bingped.experiments.bing_sweep import draw_template, sweep_bing_threshold
    from bingped.experiments.sweep import PLOTS
    from bingped.runtime.parallel import limit_threads
    from bingped.svm import SvmDetector

    values = None if thresholds is None else _parse_thresholds(thresholds)
    search_frame_count = None if search_frames is None else _parse_frame_count(search_frames)
    if search_frame_count and stage != Stage.bing:
        raise BingpedError(f"--search-frames belongs to --stage bing, not to {stage}")
    labels, outputs = options.load_dataset(), options.build_outputs("sweep")
    outputs.check(PLOTS)
    common_arguments = options.build_keywords()
    if stage == Stage.bing:
        svm = SvmDetector.load(detector, proposer=model)
        svm = svm.with_proposer(svm.proposer.with_options(min_height=min_height, max_height=max_height))
        svm.warm_up(announce_compile)
        with limit_threads(jobs):
            result = sweep_bing_threshold(
                labels, svm, values, search_frames=search_frame_count, **common_arguments
            )
    else:
        from frp import Detector
        from frp.sweep import sweep_filter

        frp_detector = Detector.load(detector, proposer=model, min_height=min_height, max_height=max_height)
        frp_detector.warm_up(announce_compile)
        with limit_threads(jobs):
            result = sweep_filter(
                labels, frp_detector, "cfrp" if stage == Stage.cfrp else "sfrp", values, **common_arguments
            )
    options.write_report(result.build_report(), outputs)
    if options.output and stage == Stage.bing:
        draw_template(options.output / "template.png", svm.proposer)


def _parse_frame_count(text: str) -> int:
    if text.strip().lower() == "all":
        return sys.maxsize
    if not text.strip().isdecimal():
        raise BingpedError(f"--search-frames needs a whole number or 'all'; got {text!r}")
    return int(text)


def _parse_thresholds(text: str) -> list[float]:
    error = BingpedError(f"--thresholds needs numbers with a decimal point, as in -0.2,0,0.2; got {text!r}")
    parts = re.split(r"[\s,]+", text.replace("\N{MINUS SIGN}", "-").strip(" ,"))
    try:
        numbers = list(map(float, parts))
    except ValueError:
        raise error from None
    # A part such as the 05 of 0,05 comes from a decimal comma.
    if not all(map(math.isfinite, numbers)) or any(re.match(r"0\d", part) for part in parts):
        raise error
    return numbers
