"""`bingped bench`."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bingped.errors import BingpedError

from .console import announce_compile, console
from .experiment import ExperimentOptions
from .options import expand_option_groups, make_option


@dataclass(frozen=True)
class BenchOptions(ExperimentOptions):
    """For `bench`, the data set is optional."""

    dataset: Annotated[
        str, Argument(metavar="DATASET", help="Labelled images. Default: drawn scenes.", show_default=False)
    ] = ""


@expand_option_groups
def bench(
    options: BenchOptions,
    model: Annotated[
        list[str] | None, make_option("NAME", "A proposer; repeat for more. Default: both shipped.")
    ] = None,
    detector: Annotated[
        list[Path] | None,
        make_option("PATH", "A detector of your own, beside the shipped ones; repeat for more."),
    ] = None,
    yolo: Annotated[Path | None, make_option("PATH", "YOLO11n, as exported for OpenVINO.")] = None,
    intel: Annotated[
        list[Path] | None,
        make_option("PATH", "Intel's person-detection-0201.xml or -0202.xml; repeat for both."),
    ] = None,
    detectors: Annotated[bool, Option(help="Also compare the detectors, by miss rate.")] = True,
    search_frames: Annotated[
        int, Option(metavar="N", min=0, help="Frames to time selective search on, for seconds each.")
    ] = 0,
) -> None:
    """Time bingped and its peers at 640x480 and 1920x1080, and score them on a data set.

    Its plots are recall and miss-rate, each against time.

    \b
    Example:
      bingped bench annotations.json --yolo yolo11n_int8_openvino_model -o bench/
    """
    from bingped import Proposer
    from bingped.datasets import scenes
    from bingped.experiments import methods
    from bingped.experiments.bench import run_bench
    from bingped.svm import SvmDetector
    from frp import Detector

    if detector and not detectors:
        raise BingpedError("--detector and --no-detectors contradict each other")
    outputs = options.build_outputs("bench")
    outputs.check(["recall", "miss-rate"] if detectors else ["recall"])
    peers = methods.load_baseline_networks(yolo, intel or [], console) + methods.build_classic_baselines(
        search_frames, console
    )
    proposers = {f"bingped {name}": Proposer.load(name) for name in model or ("paper", "default")}
    bingped_detectors: dict[str, Any] = {}
    if detectors:
        bingped_detectors = {"svm": SvmDetector.load()} | {
            m: Detector.load(mode=m) for m in ("plain", "compact", "full")
        }
        bingped_detectors |= {str(path): Detector.load(path) for path in detector or ()}
    for loaded in (*proposers.values(), *bingped_detectors.values()):
        loaded.warm_up(announce_compile)
    others = [
        methods.build_detector_method(f"bingped {mode}", loaded) for mode, loaded in bingped_detectors.items()
    ]
    others += peers if detectors else [replace(p, detections=None) for p in peers if p.name != methods.HOG]

    with tempfile.TemporaryDirectory() as directory:
        if options.dataset:
            labels = options.load_dataset()
        else:
            console.log_message(
                "No data set given: using drawn scenes, whose recall says little about photos."
            )
            drawn = replace(options, dataset=str(scenes.write_dataset(Path(directory), count=10)))
            labels = replace(drawn.load_dataset(), name="drawn scenes")
        findings = run_bench(labels, proposers, others, **options.build_keywords())
    options.write_report(findings, outputs)
