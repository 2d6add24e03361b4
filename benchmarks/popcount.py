"""BING's binary scoring against the plain correlation that bingped ships, on the `paper` model's cells."""

import numpy as np
from common import load_benchmark_set, save_page
from numba.extending import intrinsic

from bingped import Proposer
from bingped.experiments.timing import describe_timing, load_timing_frames, measure_median_times
from bingped.frames.pyramid import Pyramid
from bingped.proposals.levels import FIRST, STRIDE
from bingped.proposals.template import HEIGHT, WIDTH, correlate, quantize_template
from bingped.runtime.kernel import kernel
from bingped.runtime.tables import format_markdown_table


@intrinsic
def popcount(typing_context, word):
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def binarize_template(template, count):
    """The template as `count` weighted +-1 vectors, each as two words: its upper and lower 8x8."""
    residual, words, weights = template.ravel().astype(float), [], []
    for _ in range(count):
        weights.append(np.abs(residual).mean())
        words.append(np.packbits(residual >= 0).view(">u8"))
        residual = residual - weights[-1] * np.where(residual >= 0, 1, -1)
    return np.array(words, np.uint64), np.array(weights, np.float32), template.ravel() - residual


@kernel
def compute_binary_scores(cells, stride, words, weights, scores):
    """Cheng et al. 2014, Algorithm 2, a row and a bit plane at a time so that the loops vectorise."""
    blocks = np.zeros((HEIGHT // 2 + 1, stride), np.uint64)
    bits = np.empty(stride, np.uint8)
    scores[:] = 0
    for plane in range(4):
        for y in range(len(cells) // stride):
            row = cells[y * stride :]
            for x in range(stride - WIDTH):
                byte = 0
                for dx in range(WIDTH):
                    byte |= (row[x + dx] >> plane & 1) << (WIDTH - 1 - dx)
                bits[x] = byte
            # The ring holds the 8x8 blocks that end on the last nine rows.
            lower, previous, upper = blocks[y % 9], blocks[(y + 8) % 9], blocks[(y + 1) % 9]
            for x in range(stride):
                lower[x] = previous[x] << np.uint64(8) | np.uint64(bits[x])
            if y >= HEIGHT - 1:
                out = scores[(y - HEIGHT + 1) * stride :]
                for j in range(len(weights)):
                    top, bottom, weight = words[j, 0], words[j, 1], weights[j] * np.float32(1 << plane)
                    for x in range(stride):
                        match_count = popcount(upper[x] & top) + popcount(lower[x] & bottom)
                        bit_count = popcount(upper[x]) + popcount(lower[x])
                        out[x] += weight * np.float32(
                            np.int32(2 * np.int64(match_count) - np.int64(bit_count))
                        )


def split_levels(features):
    starts = [*features.levels.grid[:, FIRST], features.levels.cell_count]
    strides = features.levels.grid[:, STRIDE]
    return [(features.planes[:, a:b].copy(), n) for a, b, n in zip(starts, starts[1:], strides, strict=False)]


def score_by_correlation(levels):
    level_scores = [
        np.empty(cells.size - (HEIGHT - 1) * stride - WIDTH, np.int16) for cells, stride in levels
    ]
    for (cells, stride), scores in zip(levels, level_scores, strict=True):
        correlate(cells, 0, stride, WEIGHTS, scores)
    return level_scores


def build_binary_scorer(count):
    words, weights, approximation = binarize_template(PAPER.template, count)

    def score_levels(levels):
        level_scores = [np.empty(cells.size - (HEIGHT - 1) * stride, np.float32) for cells, stride in levels]
        for (cells, stride), scores in zip(levels, level_scores, strict=True):
            compute_binary_scores(cells[0], stride, words, weights, scores)
        return level_scores

    cells, stride = FRAMES[0][0]
    window = cells.reshape(-1, stride)[30 : 30 + HEIGHT, 50 : 50 + WIDTH]
    np.testing.assert_allclose(
        score_levels(FRAMES[0])[0][30 * stride + 50], approximation @ window.ravel(), atol=1e-4
    )
    return score_levels, approximation


PAPER = Proposer.load("paper")
WEIGHTS, SCORE_SCALE = quantize_template(PAPER.template)
FRAMES = [
    split_levels(PAPER.compute_features(Pyramid(frame)))
    for frame in load_timing_frames(load_benchmark_set("street"), 100)
]

methods = {"16-bit correlation (shipped)": (score_by_correlation, WEIGHTS.ravel() * SCORE_SCALE)}
methods |= {f"popcount, {count} vectors": build_binary_scorer(count) for count in (2, 4)}
times = measure_median_times({name: method for name, (method, _) in methods.items()}, FRAMES)
exact = PAPER.template.ravel()
rows = [
    {
        "scoring": name,
        "ms, all eight sizes": times[name],
        "time / shipped": times[name] / next(iter(times.values())),
        "error of the template, %": float(100 * np.linalg.norm(template - exact) / np.linalg.norm(exact)),
    }
    for name, (_, template) in methods.items()
]
save_page(
    "popcount",
    "Popcount scoring against plain correlation",
    format_markdown_table(rows),
    describe_timing(len(FRAMES)),
)
