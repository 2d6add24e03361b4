"""A constant-velocity Kalman filter for a few coordinates that share one covariance matrix."""

from dataclasses import dataclass
from typing import Self


@dataclass
class KalmanFilter:
    """The state is lists of floats, since NumPy is several times slower on two values.

    `process_noise_std` is the standard deviation of the change in velocity over one second.
    """

    positions: list[float]
    velocities: list[float]
    process_noise_std: float
    position_variance: float
    covariance: float
    velocity_variance: float

    @classmethod
    def from_measurement(
        cls, positions: list[float], position_std: float, velocity_std: float, process_noise_std: float
    ) -> Self:
        """A filter at `positions` with zero velocity, and these initial standard deviations."""
        return cls(positions, [0.0] * len(positions), process_noise_std, position_std**2, 0, velocity_std**2)

    def predict(self, seconds: float) -> None:
        """The time update."""
        self.positions = [x + v * seconds for x, v in zip(self.positions, self.velocities, strict=True)]
        noise = self.process_noise_std**2 * seconds
        self.position_variance += seconds * (
            2 * self.covariance + seconds * (self.velocity_variance + noise / 3)
        )
        self.covariance += seconds * (self.velocity_variance + noise / 2)
        self.velocity_variance += noise

    def update(self, measurement: list[float], measurement_variance: float) -> None:
        """The measurement update."""
        innovation_variance = self.position_variance + measurement_variance
        gain, velocity_gain = (
            self.position_variance / innovation_variance,
            self.covariance / innovation_variance,
        )
        for index, value in enumerate(measurement):
            innovation = value - self.positions[index]
            self.positions[index] += gain * innovation
            self.velocities[index] += velocity_gain * innovation
        self.velocity_variance -= velocity_gain * self.covariance
        self.position_variance *= 1 - gain
        self.covariance *= 1 - gain
