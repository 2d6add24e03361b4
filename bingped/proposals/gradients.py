"""Normed gradients quantized to 4 bits: the features of the template.

Each kernel writes one pyramid level into `planes`, (channels, all cells), a row every `stride` cells from
`start`. Numba widens every integer operation to 64 bits; the casts let LLVM keep them in 8 or 16.
"""

import numpy as np

from bingped.runtime.kernel import kernel

MAX_CELL_VALUE = 15
ORIENTATION_COUNT = 4
# Contrast is measured over a square of cells with this radius, whose side is a third of a person's height.
_RADIUS = 2
# Added to that contrast so that sensor noise on a flat wall does not become an edge.
_NOISE_FLOOR = 16.0
_GAIN = 13.0


@kernel
def _subtract_absolute(a: np.uint8, b: np.uint8) -> np.uint8:
    return np.uint8(max(a, b) - min(a, b))


@kernel
def compute_normed_gradients(image: np.ndarray, planes: np.ndarray, start: int, stride: int) -> None:
    """min(|gx| + |gy|, 63) >> 2 per pixel, each the largest central difference over B, G and R.

    BING saturates at 255. Most edges of people then fall into the lowest two or three of the 16 values,
    and high-contrast clutter outscores them: it costs 3 to 10 points of recall@1000 on the validation frames.
    """
    height, width, _ = image.shape
    rows = image.reshape(height, 3 * width)
    differences_x, differences_y = np.empty(3 * width, np.uint8), np.empty(3 * width, np.uint8)
    for y in range(height):
        row, above, below = rows[y], rows[max(y - 1, 0)], rows[min(y + 1, height - 1)]
        for i in range(3 * width):
            differences_y[i] = _subtract_absolute(above[i], below[i])
        for i in range(3 * width - 6):
            differences_x[i + 3] = _subtract_absolute(row[i], row[i + 6])
        for i in range(3):
            differences_x[i] = _subtract_absolute(row[i], row[i + 3])
            differences_x[i - 3] = _subtract_absolute(row[i - 3], row[i - 6])
        out = planes[0, start + y * stride :]
        for x in range(width):
            gx = max(differences_x[3 * x], differences_x[3 * x + 1], differences_x[3 * x + 2])
            gy = max(differences_y[3 * x], differences_y[3 * x + 1], differences_y[3 * x + 2])
            out[x] = min(np.uint16(np.uint16(gx) + np.uint16(gy)), np.uint16(63)) >> 2


@kernel
def compute_oriented_gradients(image: np.ndarray, planes: np.ndarray, start: int, stride: int) -> None:
    """Grey gradients in four directions, summed over 2x2 pixels and divided by the local contrast."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    cells = np.empty((ORIENTATION_COUNT, height, width), np.uint16)
    _sum_cells(image.reshape(2 * height, 2 * width), cells)

    energy = np.empty((height, width), np.uint16)
    for y in range(height):
        for x in range(width):
            energy[y, x] = cells[0, y, x] + cells[1, y, x] + cells[2, y, x] + cells[3, y, x]

    window_size = 2 * _RADIUS + 1
    columns, gains = np.empty(width + window_size - 1, np.uint16), np.empty(width, np.float32)
    for y in range(height):
        columns[:] = 0
        for dy in range(-_RADIUS, _RADIUS + 1):
            row = energy[min(max(y + dy, 0), height - 1)]
            for x in range(width):
                columns[x + _RADIUS] += row[x]
        for x in range(_RADIUS):
            columns[x], columns[-1 - x] = columns[_RADIUS], columns[-1 - _RADIUS]
        for x in range(width):
            total = np.uint16(0)
            for dx in range(window_size):
                total = np.uint16(total + columns[x + dx])
            gains[x] = np.float32(_GAIN**2 * window_size**2) / (
                np.float32(total) + np.float32(_NOISE_FLOOR * window_size**2)
            )
        for c in range(ORIENTATION_COUNT):
            out = planes[c, start + y * stride :]
            for x in range(width):
                out[x] = np.int32(
                    min(np.sqrt(np.float32(cells[c, y, x]) * gains[x]), np.float32(MAX_CELL_VALUE))
                )


@kernel
def _split_gradient(gx: np.int16, gy: np.int16) -> tuple[np.int16, np.int16, np.int16, np.int16]:
    """A gradient as the sum of its nearest axis and its nearest diagonal: x, y, falling, rising."""
    ax, ay = max(gx, np.int16(-gx)), max(gy, np.int16(-gy))
    smaller, zero = min(ax, ay), np.int16(0)
    diagonal = np.int16(smaller + np.int16(smaller >> 1))
    falling = diagonal if np.int16(gx ^ gy) >= zero else zero
    return np.int16(ax - smaller), np.int16(ay - smaller), falling, np.int16(diagonal - falling)


@kernel
def _sum_cells(gray: np.ndarray, cells: np.ndarray) -> None:
    height, width = gray.shape
    sums = np.zeros((ORIENTATION_COUNT, width), np.int16)
    for y in range(height // 2):
        r0, r1 = gray[max(2 * y - 1, 0)], gray[2 * y]
        r2, r3 = gray[2 * y + 1], gray[min(2 * y + 2, height - 1)]
        for x in range(width - 2):
            a = _split_gradient(
                np.int16(np.int16(r1[x + 2]) - r1[x]), np.int16(np.int16(r2[x + 1]) - r0[x + 1])
            )
            b = _split_gradient(
                np.int16(np.int16(r2[x + 2]) - r2[x]), np.int16(np.int16(r3[x + 1]) - r1[x + 1])
            )
            sums[0, x + 1], sums[1, x + 1] = a[0] + b[0], a[1] + b[1]
            sums[2, x + 1], sums[3, x + 1] = a[2] + b[2], a[3] + b[3]
        for c in range(ORIENTATION_COUNT):
            for x in range(width // 2):
                cells[c, y, x] = sums[c, 2 * x] + sums[c, 2 * x + 1]
