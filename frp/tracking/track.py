"""The state of one track. Distances are in that person's heights, and times in seconds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frp.tracking.kalman import KalmanFilter

# Standard deviations for a box's center: of a measurement, of the initial velocity, and of the change in
# velocity over a second. People walk at about 0.8 heights a second.
CENTER_STD, _VELOCITY_STD, _ACCELERATION_STD = 0.03, 0.7, 0.3
# The same for the position of a person who has been occluded for several seconds.
_DORMANT_STD = 0.7
# The same for the logarithm of its height.
_SCALE_STD, _SCALE_VELOCITY_STD, _SCALE_ACCELERATION_STD = 0.05, 0.1, 0.1
# A box whose center is further than this from the person's has an IoU below 0.5.
_MAX_CENTER_ERROR = 0.14
# Time constants of the exponential moving averages.
_LOGIT_TIME_CONSTANT, _ASPECT_TIME_CONSTANT, _APPEARANCE_TIME_CONSTANT = 0.3, 0.15, 1.0
# The logit that a failed verification contributes.
_MISS_LOGIT = -2.5
# A detection with a higher logit is confident.
CONFIDENT_LOGIT = 1.0
# The prior probability that an occluded person is present approaches the first, with that time constant.
_PRESENCE_PRIOR, _PRESENCE_TIME_CONSTANT = 0.65, 1.0


class Detection(NamedTuple):
    """One measurement. `patch` is None if it comes from block matching and not from the RoI network.

    `visibility` is the fraction of the box that no nearer box covers.
    """

    xyxy: Sequence[float]
    logit: float
    descriptor: np.ndarray
    visibility: float
    patch: np.ndarray | None


class Track:
    """Kalman filters for a box's center and log height, and moving averages of its logit and appearance.

    `is_activated` is set once its score has been high enough for an id under the default `min_score`.
    `id` is 0 until it has been reported.
    """

    def __init__(self, detection: Detection, time: float) -> None:
        x1, y1, x2, y2 = detection.xyxy
        self.center = KalmanFilter.from_measurement(
            [(x1 + x2) / 2, (y1 + y2) / 2], CENTER_STD, _VELOCITY_STD, _ACCELERATION_STD
        )
        self.log_height = KalmanFilter.from_measurement(
            [math.log(y2 - y1)], _SCALE_STD, _SCALE_VELOCITY_STD, _SCALE_ACCELERATION_STD
        )
        self.aspect = (x2 - x1) / (y2 - y1)
        self.logit, self.template = detection.logit, detection.patch
        self.descriptor, self.descriptor_weight = detection.descriptor, _compute_sample_weight(detection)
        # An attempt is any update, failed or not. A verification is an update from the RoI network.
        self.start_time = self.last_attempt_time = self.last_update_time = self.last_verification_time = time
        self.last_center = list(self.center.positions)
        self.id, self.is_activated = 0, False
        self.confident_duration = 0.0

    @property
    def is_lost(self) -> bool:
        """Whether the last attempt to update it failed."""
        return self.last_update_time < self.last_attempt_time

    @property
    def height(self) -> float:
        """The box's height in pixels."""
        return math.exp(self.log_height.positions[0])

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        """The box in pixels, not clipped to the frame."""
        (x, y), half_height = self.center.positions, self.height / 2
        half_width = half_height * self.aspect
        return x - half_width, y - half_height, x + half_width, y + half_height

    @property
    def score(self) -> float:
        """The probability that this is a person and that the box overlaps them."""
        probability = 1 / (1 + math.exp(-self.logit))
        prior = -_PRESENCE_PRIOR * math.expm1(-self.confident_duration / _PRESENCE_TIME_CONSTANT)
        return self.localization_probability * (probability + (1 - probability) * prior)

    @property
    def localization_probability(self) -> float:
        """The probability that the center's error is below `_MAX_CENTER_ERROR`."""
        return -math.expm1(-(_MAX_CENTER_ERROR**2) / (2 * self.center.position_variance))

    def predict_state(self, seconds: float, camera_shift: tuple[float, float]) -> None:
        """Advance by `seconds`, and translate by `camera_shift` pixels."""
        self.center.predict(seconds)
        for point in (self.center.positions, self.last_center):
            point[:] = point[0] + camera_shift[0], point[1] + camera_shift[1]
        self.log_height.predict(min(seconds, 1))  # Limits exponential growth over a long gap.

    def rescale_state(self, scale_x: float, scale_y: float) -> None:
        """Convert to the pixels of a resized frame."""
        for values in (self.center.positions, self.center.velocities, self.last_center):
            values[:] = values[0] * scale_x, values[1] * scale_y
        self.log_height.positions[0] += math.log(scale_y)
        self.aspect *= scale_x / scale_y

    def update_state(self, detection: Detection, time: float) -> None:
        """The measurement update."""
        (x1, y1, x2, y2), logit, descriptor, _, patch = detection
        # Boxes with low scores are also less accurate, often because of occlusion.
        noise_factor = 1 + math.exp(-logit)
        self.center.update([(x1 + x2) / 2, (y1 + y2) / 2], CENTER_STD**2 * noise_factor)
        if patch is not None:
            self.log_height.update([math.log(y2 - y1)], _SCALE_STD**2 * noise_factor)
            weight = _compute_ema_weight(time - self.last_verification_time, _ASPECT_TIME_CONSTANT)
            self.aspect += weight / noise_factor * ((x2 - x1) / (y2 - y1) - self.aspect)
            self.template, self.last_verification_time = patch, time
        self._update_descriptor(descriptor, _compute_sample_weight(detection), time - self.last_attempt_time)
        if self.is_lost:  # The misses during an occlusion are no evidence against this detection.
            self.logit = max(self.logit, logit - 1)
        self.confident_duration += (time - self.last_attempt_time) * (logit > CONFIDENT_LOGIT)
        self._update_logit(logit, time)
        # Cap the smoothed logit at the detection's logit + 1.
        self.logit = min(self.logit, logit + 1)
        self.last_update_time, self.last_center = time, list(self.center.positions)

    def mark_lost(self, time: float) -> None:
        """Record a failed attempt at `time`."""
        self._update_logit(_MISS_LOGIT, time)
        self.log_height.velocities = [0.0]

    def mark_dormant(self) -> None:
        """Replace the motion model by a fixed distribution around the last update: the person has stopped."""
        self.center = KalmanFilter.from_measurement(list(self.last_center), _DORMANT_STD, 0, 0)

    def inherit_identity(self, lost: Track) -> None:
        """Continue the `lost` track, with this one's motion."""
        self.id, self.start_time = lost.id or self.id, lost.start_time
        self.confident_duration += lost.confident_duration
        self._update_descriptor(lost.descriptor, lost.descriptor_weight, 0)

    def _update_descriptor(self, descriptor: np.ndarray, weight: float, seconds: float) -> None:
        """A weighted mean that decays only as fast as good samples arrive, so an occlusion preserves it."""
        decay = math.exp(-weight * seconds / _APPEARANCE_TIME_CONSTANT)
        self.descriptor_weight = decay * self.descriptor_weight + weight
        self.descriptor = self.descriptor + weight / self.descriptor_weight * (descriptor - self.descriptor)

    def _update_logit(self, logit: float, time: float) -> None:
        weight = _compute_ema_weight(time - self.last_attempt_time, _LOGIT_TIME_CONSTANT)
        self.logit += weight * (logit - self.logit)
        self.last_attempt_time = time


def stack_boxes(tracks: Sequence[Track]) -> np.ndarray:
    """The tracks' (N, 4) boxes."""
    return np.array([track.xyxy for track in tracks], np.float32).reshape(-1, 4)


def _compute_sample_weight(detection: Detection) -> float:
    """The weight of a detection's descriptor, which is low if it is occluded or has a low score."""
    return max(detection.visibility**2 / (1 + math.exp(-detection.logit)), 1e-3)


def _compute_ema_weight(seconds: float, time_constant: float) -> float:
    """The weight of a sample in an exponential moving average, `seconds` after the previous one."""
    return 1 - math.exp(-seconds / time_constant)
