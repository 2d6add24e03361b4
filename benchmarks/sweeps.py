"""`bingped sweep`: the BING paper's Table 1 on inria-test and street.

python benchmarks/sweeps.py [--search]

--search runs selective search on every frame whose boxes are not cached yet, which takes seconds each.
It may be stopped and started again. Without it, the search is scored only on a set that is fully cached.
"""

import argparse

from bingped.cli.console import console
from common import RESULTS, format_sweep_section, load_benchmark_set, save_page

from bingped.experiments import methods
from bingped.experiments.bing_sweep import draw_template, sweep_bing_threshold
from bingped.experiments.timing import describe_timing, load_timing_frames, measure_median_times
from bingped.runtime.tables import format_markdown_table
from bingped.svm import SvmDetector

TIMED_FRAMES = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--search", action="store_true")
    search = parser.parse_args().search

    svm = SvmDetector.load()
    # Published figures for HOG are on the original labels.
    sets = [load_benchmark_set(name, original=True) for name in ("inria-test", "street")]
    pair = [
        methods.build_detector_method("`detect --mode svm`", svm),
        *methods.build_classic_baselines(0, console),
    ]
    times = measure_median_times({m.name: m.run for m in pair}, load_timing_frames(sets[-1], TIMED_FRAMES))
    rates = {s.name: methods.measure_accuracy(pair, s, progress=console).detectors for s in sets}
    rows = [
        {"method": name, "ms": ms}
        | {labels: rows_by_method[name][methods.MISS_RATE] for labels, rows_by_method in rates.items()}
        for name, ms in times.items()
    ]
    paragraphs = [
        "The SVM is scored on the original labels.",
        "## Log-average miss rate with default options",
        format_markdown_table(rows),
        describe_timing(TIMED_FRAMES),
    ]

    for labels in sets:
        sweep = sweep_bing_threshold(
            labels,
            svm,
            timed_frames=TIMED_FRAMES,
            search_frames=len(labels.samples) if search else None,
            progress=console,
        )
        paragraphs.append(format_sweep_section(sweep, labels.name, f"table1-{labels.name}.png"))
    draw_template(RESULTS / "template.png", svm.proposer)
    save_page("sweeps", "Threshold sweeps", *paragraphs)


if __name__ == "__main__":
    main()
