import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bingped.frames.timeline import Timeline


def compute_times(timestamps, nominal_interval=0.1):
    return list(map(Timeline(nominal_interval).advance, timestamps))


@pytest.mark.parametrize("interval", [0.04, 0.1, 2.0])
@pytest.mark.parametrize("repeated_index", [0, 50, 99, 100, 150])
def test_repeated_timestamp_shifts_no_later_frame(interval, repeated_index):
    expected = [n * interval + 3600 * (n >= 100) for n in range(200)]
    times = compute_times(np.insert(expected, repeated_index, expected[repeated_index]) + 7, interval)
    assert times[repeated_index + 3 :] == pytest.approx(expected[repeated_index + 2 :])


def test_missing_timestamp_after_a_gap_gets_the_usual_interval():
    assert compute_times([0, 0.1, 0.2, 3600, None, 3600.2]) == pytest.approx(
        [0, 0.1, 0.2, 3600, 3600.1, 3600.2]
    )


def test_concatenated_recording_after_a_gap_continues_at_the_usual_interval():
    assert compute_times([0, 0.1, 0.2, 3600, 0, 0.1])[-2:] == pytest.approx([3600.1, 3600.2])


def test_constant_timestamps_get_the_nominal_rate():
    assert compute_times([5.0] * 40) == pytest.approx([n / 10 for n in range(40)])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers(0, 50).map(lambda tenths: tenths / 10), min_size=1))
def test_times_start_at_zero_and_strictly_increase(timestamps):
    times = compute_times(timestamps)
    assert times[0] == 0 and (np.diff(times) > 0).all()
