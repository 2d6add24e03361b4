"""Color features of a window's cells, which complement its HOG features."""

import numpy as np

from bingped.runtime.kernel import kernel

COLOR_PLANE_COUNT = 9
# The gains give each plane about the variance of a HOG plane, so that one penalty suits all weights.
_CONTRAST_GAIN, _CHROMA_GAIN, _LUMA_GAIN, _DISTANCE_GAIN = 0.28, 0.028, 0.0024, 0.2
_NOISE_FLOOR = 10.0  # Gray levels.


def compute_color_features(cell_colors: np.ndarray, max_value: float) -> np.ndarray:
    """Return (N, COLOR_PLANE_COUNT * rows * columns) float32 in 0..`max_value`.

    `cell_colors` is (N, 3, rows, columns) BGR bytes. The planes are the positive and negative parts of the
    standardized luma, of red minus green and of blue minus yellow; the chroma's distance from the window's
    mean; the luma; and the color's distance from that at the center of its row.
    """
    count, _, rows, columns = cell_colors.shape
    features = np.empty((count, COLOR_PLANE_COUNT, rows * columns), np.float32)
    _fill_planes(cell_colors.reshape(count, 3, rows * columns), columns, np.float32(max_value), features)
    return features.reshape(count, COLOR_PLANE_COUNT * rows * columns)


@kernel
def _fill_planes(colors: np.ndarray, columns: int, max_value: np.float32, features: np.ndarray) -> None:
    cell_count, zero, half = colors.shape[2], np.float32(0), np.float32(0.5)
    opponent, centers = np.empty((3, cell_count), np.float32), np.empty((3, cell_count), np.float32)
    luma, red, blue = opponent[0], opponent[1], opponent[2]
    chroma_gain = np.float32(_CHROMA_GAIN)
    for n in range(len(colors)):
        # Integer sums vectorize without changing their rounding.
        sum_b = sum_g = sum_r = sum_squares = np.int64(0)
        for i in range(cell_count):
            b, g, r = np.int32(colors[n, 0, i]), np.int32(colors[n, 1, i]), np.int32(colors[n, 2, i])
            sum_b, sum_g, sum_r, sum_squares = sum_b + b, sum_g + g, sum_r + r, sum_squares + (b + g + r) ** 2
        for i in range(cell_count):
            fb, fg, fr = np.float32(colors[n, 0, i]), np.float32(colors[n, 1, i]), np.float32(colors[n, 2, i])
            luma[i], red[i], blue[i] = (fb + fg + fr) * np.float32(1 / 3), fr - fg, fb - half * (fg + fr)
        total = sum_b + sum_g + sum_r
        luma_std = np.sqrt(sum_squares * cell_count - total * total) / (3 * cell_count)
        inverse_std, mean_luma = (
            np.float32(1 / (luma_std + _NOISE_FLOOR)),
            np.float32(total / (3 * cell_count)),
        )
        mean_red = np.float32((sum_r - sum_g) / cell_count)
        mean_blue = np.float32((sum_b - (sum_g + sum_r) / 2) / cell_count)
        for channel in range(3):
            for start in range(0, cell_count, columns):
                left, right = start + (columns - 1) // 2, start + columns // 2
                center = half * (opponent[channel, left] + opponent[channel, right])
                for x in range(columns):
                    centers[channel, np.uint64(start + x)] = center

        planes = features[n]
        for i in range(cell_count):
            contrast = (luma[i] - mean_luma) * inverse_std * np.float32(_CONTRAST_GAIN)
            planes[0, i], planes[1, i] = contrast, -contrast
        for i in range(cell_count):
            planes[2, i], planes[3, i] = red[i] * chroma_gain, -red[i] * chroma_gain
        for i in range(cell_count):
            planes[4, i], planes[5, i] = blue[i] * chroma_gain, -blue[i] * chroma_gain
        for i in range(cell_count):
            red_offset, blue_offset = red[i] - mean_red, blue[i] - mean_blue
            planes[6, i] = np.sqrt(red_offset * red_offset + blue_offset * blue_offset) * chroma_gain
            planes[7, i] = luma[i] * np.float32(_LUMA_GAIN)
        for i in range(cell_count):
            distance = (
                abs(luma[i] - centers[0, i]) + abs(red[i] - centers[1, i]) + abs(blue[i] - centers[2, i])
            )
            planes[8, i] = distance * inverse_std * np.float32(_DISTANCE_GAIN)
        values = planes.reshape(-1)
        for i in range(len(values)):
            values[i] = min(max(values[i], zero), max_value)
