"""`bingped ablate`."""

from pathlib import Path
from typing import Annotated

from .console import announce_compile
from .experiment import ExperimentOptions, Jobs, MinHeight
from .options import expand_option_groups, make_option


@expand_option_groups
def ablate(
    options: ExperimentOptions,
    detector: Annotated[Path | None, make_option("PATH", "A model from `bingped train detector`.")] = None,
    model: Annotated[str | None, make_option("NAME", "The proposer. Default: the detector's own.")] = None,
    min_height: MinHeight = None,
    jobs: Jobs = None,
) -> None:
    """What TFRP, SFRP and CFRP each add: the FRP paper's Table II.

    Its plots are miss-rate and precision-recall.

    \b
    Example:
      bingped ablate annotations.json -o ablation/
    """
    from bingped.runtime.parallel import limit_threads
    from frp import Detector, ablation

    labels, frp_detector = (
        options.load_dataset(),
        Detector.load(detector, proposer=model, min_height=min_height),
    )
    outputs = options.build_outputs("ablation")
    outputs.check(list(ablation.PLOTS))
    frp_detector.warm_up(announce_compile)
    with limit_threads(jobs):
        report = ablation.ablate(labels, frp_detector, **options.build_keywords())
    options.write_report(report, outputs)
