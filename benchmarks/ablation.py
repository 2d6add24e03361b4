"""`bingped ablate` of the shipped detector on the five test sets, and `sweep` of its two filters on one."""

from dataclasses import replace

from bingped.cli.console import console
from common import RESULTS, TEST_SETS, format_sweep_section, load_benchmark_set, load_test_sets, save_page

from bingped.evaluation.plots import open_panels
from frp import Detector
from frp.ablation import ablate
from frp.sweep import sweep_filter

detector = Detector.load()
paragraphs = ["![Miss rate against false positives](ablation.png)"]
with open_panels(RESULTS / "ablation.png", len(TEST_SETS)) as panels:
    for labels, axes in zip(load_test_sets(), panels, strict=True):
        findings = ablate(labels, detector, timed_frames=30, progress=console)
        findings.plots["miss-rate"](axes)
        axes.set_title(labels.name)
        paragraphs.append(replace(findings, title=labels.name).format_markdown(level=2))
street = load_benchmark_set("street")
for name in ("cfrp", "sfrp"):
    paragraphs.append(
        format_sweep_section(sweep_filter(street, detector, name), street.name, f"{name}-street.png")
    )
save_page("ablation", "What each FRP stage adds", *paragraphs)
