"""`PeopleCounter` on synthetic paths: the foot points, at 10 frames/s, of people who are 100 px tall."""

import numpy as np
import pytest
import supervision as sv

from bingped import BingpedError, Boxes
from bingped.jobs.rotation import rotate_boxes, rotate_points
from frp import PeopleCounter

SIZE, DOOR = (640, 480), {"door": (320, 100, 320, 400)}


def create_boxes(points, ids):
    x, y = np.reshape(points, (-1, 2)).T
    return Boxes(np.column_stack([x - 20, y - 100, x + 20, y]), np.ones(len(x)), ids)


def count_path(xs, ys=300, lines=DOOR, **options):
    counter = PeopleCounter(lines, fps=10, **options)
    for point in np.column_stack(np.broadcast_arrays(xs, ys)):
        counter.update(create_boxes(point, [1]), SIZE)
    counter.finish()
    return counter


def get_crossings(counter, name="door"):
    return counter.totals[name].in_count, counter.totals[name].out_count


@pytest.mark.parametrize(
    ("xs", "expected"),
    [
        ([200, 300, 340, 400], (1, 0)),
        ([400, 320, 320, 200], (0, 1)),
        ([200, 400, 200], (1, 1)),
        ([200, *[310, 330] * 10, 400], (1, 0)),
        ([200, *[310, 330] * 10, 200], (0, 0)),
        ([315, 325] * 10, (0, 0)),
        ([200, 300, 325], (1, 0)),
        ([315, 400], (1, 0)),
    ],
    ids=["in", "out", "return", "hesitation", "retreat", "standing", "ends near", "starts near"],
)
def test_line_crossings(xs, expected):
    assert get_crossings(count_path(xs)) == expected


def test_walking_around_the_end_of_a_line_is_no_crossing():
    assert get_crossings(count_path([200, 200, 400, 400], [300, 450, 450, 300])) == (0, 0)
    assert get_crossings(count_path([200, 200, 400, 400, 200], [300, 450, 450, 300, 300])) == (0, 1)


def test_straight_paths_agree_with_supervision():
    random = np.random.default_rng(0)
    starts, ends = (random.uniform([x, 150], [x + 100, 350], (30, 2)) for x in (100, 440))
    starts[:11], ends[:11] = ends[:11].copy(), starts[:11].copy()
    counter = PeopleCounter({"door": "300,20,340,470"}, fps=10)
    reference = sv.LineZone(sv.Point(300, 20), sv.Point(340, 470), [sv.Position.BOTTOM_CENTER])
    for points in np.linspace(starts, ends, 25):
        counter.update(boxes := create_boxes(points, np.arange(30)), SIZE)
        reference.trigger(boxes.to_supervision())
    assert get_crossings(counter) == (reference.in_count, reference.out_count) == (19, 11)


@pytest.mark.parametrize(("frame_count", "expected"), [(9, 0), (10, 1)])
def test_an_id_and_its_crossing_count_only_after_a_second(frame_count, expected):
    counter = PeopleCounter(DOOR, fps=10)
    for n in range(30):
        counter.update(create_boxes([280 + 20 * n, 300], [7])[: int(n < frame_count)], SIZE, n / 10)
    counter.finish()
    assert list(counter.people) == [7] * expected and get_crossings(counter) == (expected, 0)


def test_zone_entries_and_seconds_by_interval():
    xs = [50] * 5 + [150] * 20 + [205, 195] * 5 + [300] * 5 + [150] * 10
    counter = count_path(xs, lines={}, zones={"till": (100, 200, 200, 400)}, interval=2)
    assert get_crossings(counter, "till") == (2, 1)
    assert counter.people[1].zone_seconds == {"till": pytest.approx(3.5)}
    rows = [(start, end, *vars(counts["till"]).values()) for start, end, counts in counter.intervals]
    np.testing.assert_allclose(rows, [(0, 2, 1, 0, 1.5), (2, 4, 0, 1, 1), (4, 5, 1, 0, 1)])


def test_a_crossing_is_in_the_interval_of_its_intersection():
    counter = count_path([300] * 9 + [325] * 10 + [400] * 11, interval=1)
    assert [counts["door"].in_count for _, _, counts in counter.intervals] == [1, 0, 0]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotated_camera_counts_the_upright_foot_point(degrees):
    line = rotate_points(np.array([[320, 290], [320, 310]]), SIZE, -degrees)
    counter = PeopleCounter({"door": line}, fps=1, rotate=degrees)
    for x in (200, 400):
        xyxy = rotate_boxes(create_boxes([x, 300], [1]).xyxy, SIZE, -degrees)
        counter.update(Boxes(xyxy, [1], [1]), SIZE[::-1] if degrees % 180 else SIZE)
    assert get_crossings(counter) == (1, 0)


def test_a_change_of_frame_size_is_no_crossing():
    counter = PeopleCounter(DOOR, fps=1)
    counter.update(create_boxes([400, 300], [1]), SIZE)
    counter.update(create_boxes([200, 150], [1]), (320, 240))
    assert get_crossings(counter) == (0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lines": {"a": "1,2,3"}}, "four numbers"),
        ({"lines": {"a": "5,5,5,5"}}, "two different"),
        ({"lines": {"a": "nan,5,6,7"}}, "finite"),
        ({"lines": {"a": "0.5,0,0.5,1"}}, "in pixels"),
        ({"lines": {"a": "700,0,700,480"}}, "outside the 640x480 frame"),
        ({"zones": {"a": "700,0,800,480"}}, "zone 'a' does not fit"),
        ({"zones": {"a": []}}, "no shape"),
        ({"lines": {"=1+1": "0,0,9,9"}}, "start with a letter"),
        ({"lines": {"a": "0,0,9,9"}, "zones": {"a": "0,0,9,9"}}, "two lines or zones"),
        ({"interval": 0}, "interval"),
        ({"min_duration": float("nan")}, "min_duration"),
        ({}, "boxes.ids is None"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(BingpedError, match=message):
        PeopleCounter(**options).update(create_boxes([9, 200], [1] if options else None), SIZE)
