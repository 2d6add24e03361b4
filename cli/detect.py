"""`bingped detect`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bingped.errors import BingpedError

from .job import run_job
from .job_options import EXECUTION, MODEL, DatasetImages, JobOptions, create_option
from .options import expand_option_groups


class Mode(StrEnum):
    """The values of `--mode`."""

    plain = "plain"
    compact = "compact"
    full = "full"
    svm = "svm"


def _create_score_option(help: str) -> Any:
    return create_option(MODEL, "0..1", f"{help} Default: the detector's own.", min=0, max=1)


def create_mode_option(help: str) -> Any:
    """The `--mode` option, whose choices come from the parameter's type."""
    return Option(case_sensitive=False, help=f"{help} Default: the detector's own.", rich_help_panel=MODEL)


@dataclass(frozen=True)
class DetectorOptions:
    """The options that `detect` and `track` add."""

    detector: Annotated[Path | None, create_option(MODEL, "PATH", "A model file from `bingped train`.")] = (
        None
    )
    min_score: Annotated[
        float | None, _create_score_option("The score that a person needs; 0 keeps every box.")
    ] = None
    cfrp_threshold: Annotated[
        float | None,
        _create_score_option("The blend of the classifier's and proposer's scores that a proposal needs."),
    ] = None
    sfrp_threshold: Annotated[
        float | None, _create_score_option("The score that each half of a box needs.")
    ] = None
    top: Annotated[
        int | None, create_option(MODEL, "N", "Proposals to examine. Default: the detector's own.", min=1)
    ] = None
    device: Annotated[
        str, create_option(EXECUTION, "NAME", "Where ONNX Runtime runs the networks. Default: cpu.")
    ] = "cpu"


@expand_option_groups
def detect(
    options: JobOptions,
    detector: DetectorOptions,
    mode: Annotated[Mode | None, create_mode_option("FRP's stages, or the HOG classifier.")] = None,
    images: DatasetImages = None,
) -> None:
    """Write the people in every frame, with scores from 0 to 1.

    \b
    Examples:
      bingped detect photo.jpg --draw people.jpg
      bingped detect clip.mp4 --every 5 -o people.csv
    """
    run_detector(options, detector, mode, images=images)


def run_detector(
    options: JobOptions, detector_options: DetectorOptions, mode: StrEnum | None, **extras: Any
) -> None:
    """Run the job of `detect` or `track`. `extras` are further fields of `Job`."""
    from bingped.runtime.model_file import locate_model

    device = detector_options.device
    thresholds = {
        "cfrp_threshold": detector_options.cfrp_threshold,
        "sfrp_threshold": detector_options.sfrp_threshold,
    }
    if mode == "svm" and (device != "cpu" or set(thresholds.values()) != {None}):
        raise BingpedError("--device, --cfrp-threshold and --sfrp-threshold have no effect with --mode svm")
    kind = "svm" if mode == "svm" else "detector"
    detector_file = locate_model(detector_options.detector or kind, kind)
    settings: dict[str, Any] = {"mode": mode and mode.value, "device": device, **thresholds}

    def load_detector() -> Any:
        if mode == "svm":
            from bingped.svm import SvmDetector

            svm = SvmDetector.load(detector_file, proposer=options.model)  # None selects its embedded one.
            return svm.with_proposer(svm.proposer.with_options(**options.proposer_options))
        from frp import Detector

        return Detector.load(detector_file, proposer=options.model, **options.proposer_options, **settings)

    arguments = {"top": detector_options.top, "min_score": detector_options.min_score}
    models = [locate_model(options.model, "proposer"), detector_file] if options.model else [detector_file]
    run_job(options, load_detector, arguments, models=models, settings=settings, **extras)
