from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from bingped.evaluation import Curve, Subset
from bingped.evaluation.plots import open_panels, plot_miss_rate, plot_precision_recall

HITS = np.random.default_rng(0).random(300) < np.linspace(1, 0, 300)
CURVE = Curve(Subset("Reasonable"), -np.arange(300.0), HITS, np.arange(300) % 100, np.full(100, 2))


def test_curves_that_coincide_differ_without_color_and_keep_their_markers_apart():
    axes = Figure().subplots()
    plot_miss_rate(axes, dict.fromkeys("abcde", CURVE))
    assert len({line.get_marker() for line in axes.lines}) == 5
    marks = np.concatenate([line.get_xydata()[line.get_markevery()] for line in axes.lines])
    pixels = axes.transData.transform(marks)
    gaps = np.linalg.norm(pixels[:, None] - pixels, axis=2)[np.triu_indices(len(pixels), 1)]
    assert len(marks) > 15 and gaps.min() > 7
    for fppi, missed in marks:
        assert CURVE.get_miss_rate(1.001 * fppi) - 1e-6 <= missed <= CURVE.get_miss_rate(0.999 * fppi) + 1e-6


def test_pdf_has_truetype_fonts(tmp_path):
    with open_panels(tmp_path / "p.pdf", title=r"$\nonsense$ costs $5 or $6") as (axes,):
        plot_precision_recall(axes, {"_a": CURVE})
    pdf = (tmp_path / "p.pdf").read_bytes()
    assert b"/Type3" not in pdf and b"/FontFile2" in pdf


def test_legend_is_sorted_breaks_ties_and_is_outside_the_axes(tmp_path):
    # The curves differ in their number of people, by which the miss rate rises.
    curves = {f"m{n}": replace(CURVE, people=np.append(100 + n, np.full(99, 20))) for n in range(12, 0, -1)}
    with open_panels(tmp_path / "p.png") as (axes,):
        plot_miss_rate(axes, curves)
    legend = axes.get_legend()
    expected = [f"{curve.miss_rate:.2f}%  {name}" for name, curve in reversed(curves.items())]
    assert [text.get_text() for text in legend.get_texts()] == expected
    assert [line.get_marker() for line in legend.get_lines()][::-1] == [
        line.get_marker() for line in axes.lines
    ]
    assert 0 <= legend.get_window_extent().y0 < legend.get_window_extent().y1 < axes.bbox.y0
    assert axes.bbox.height > 3.5 * axes.figure.dpi
