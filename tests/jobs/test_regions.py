from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

import frp
from bingped import BingpedError, Boxes, Proposer, View
from bingped.boxes.geometry import compute_pairwise_iou
from bingped.frames.regions import Region


def compute_foot_points(xyxy):
    xyxy = np.reshape(xyxy, (-1, 4))
    return np.column_stack([(xyxy[:, 0] + xyxy[:, 2]) / 2, xyxy[:, 3]])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-20, 120), st.integers(2, 100)), min_size=3, max_size=7))
def test_a_polygon_contains_the_same_points_as_in_matplotlib(corners):
    xyxy = np.random.default_rng(0).uniform(0, 80, (200, 4))
    inside = Region([(0, 0, 2, 2), corners]).rasterize(100, 80).contains_foot_points(xyxy)
    mismatches = compute_foot_points(xyxy)[
        inside != Polygon(corners).contains_points(compute_foot_points(xyxy))
    ]
    assert all(
        abs(cv2.pointPolygonTest(np.float32(corners), point, True)) < 2 for point in mismatches.tolist()
    )


def test_every_way_to_give_a_shape_gives_the_same_area():
    mask = np.zeros((40, 60), np.uint8)
    mask[10:30, 20:50] = 1
    cv2.imwrite("half size.png", mask[::2, ::2] * 255)
    shapes = [
        "20,10,50,30",
        "(20, 10); (50, 30)",
        (20, 10, 50, 30),
        [(20, 10), (50, 30)],
        mask,
        "half size.png",
    ]
    for shape in [*shapes, [(20, 10, 30, 30), "30,10,50,30"], [Path("half size.png")]]:
        assert np.array_equal(Region(shape).rasterize(60, 40).mask, mask)
        assert np.array_equal(Region(outside=shape).rasterize(60, 40).mask, 1 - mask)


@pytest.mark.parametrize("person", range(4))
def test_a_region_keeps_the_one_who_stands_in_it_and_exclude_the_others(scene, person):
    x, y = compute_foot_points(scene.xyxy)[person]
    shape, detector = (x - 15, y - 15, x + 15, y + 15), frp.Detector.load()
    inside, outside = View(detector, region=shape)(scene.image), View(detector, exclude=shape)(scene.image)
    assert (compute_pairwise_iou(scene.xyxy, inside.xyxy) > 0.5).sum(axis=1).tolist() == [
        n == person for n in range(4)
    ]
    assert (compute_pairwise_iou(scene.xyxy, outside.xyxy) > 0.5).any(axis=1).tolist() == [
        n != person for n in range(4)
    ]


def test_a_smaller_region_is_a_smaller_search(scene):
    shapes = []
    for heights in ((None, None), (None, 100)):
        View(lambda image: shapes.append(image.shape[:2]) or Boxes.empty(), "0,300,100,400", (), heights)(
            scene.image
        )
    assert shapes == [(460, 200), (230, 125)]


def test_top_counts_the_proposals_inside(scene):
    few, many = (View(Proposer.load(), exclude="0,0,320,480")(scene.image, top=top) for top in (10, 500))
    assert (len(few), len(many)) == (10, 500) and (few.xyxy == many.xyxy[:10]).all()


@pytest.mark.parametrize("name", ["extract", "detect", "track"])
def test_each_command_takes_regions(bingped, parse_jsonl, write_video, scene, name):
    write_video("a.mp4", [scene.image] * 6, crf="15")
    shapes = "--region", "0,0,640,0,640,480,0,480", "--exclude", "0,0,160,480", "--exclude", "160,0,320,480"
    x = compute_foot_points(parse_jsonl(bingped(name, "a.mp4", *shapes, "--draw", "out.mp4"))[-1]["boxes"])[
        :, 0
    ]
    assert len(x) and (x >= 320).all()


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("1,2,3", "must be x1,y1,x2,y2"),
        ("300,100,50,200", "top left"),
        ("0.1,0.1,0.9,0.9", "in pixels"),
        ("1.2.3,4,5,6", "no number"),
        ("door.png", "nor a mask file"),
        ("700,0,800,100", "leave nothing of a 640x480 frame"),
        ("square.png", "does not fit a 640x480 frame"),
        ("black.png", "all black"),
    ],
)
def test_an_invalid_shape_is_named(bingped, scene_photo, shape, cause):
    cv2.imwrite("square.png", np.full((9, 9), 255, np.uint8))
    cv2.imwrite("black.png", np.zeros((3, 4), np.uint8))
    assert cause in bingped("extract", scene_photo, "--region", shape, status=1).stderr


def test_from_python_a_region_that_misses_the_frame_raises(scene):
    with pytest.raises(BingpedError, match="leave nothing"):
        View(Proposer.load(), exclude=(0, 0, 640, 480))(scene.image)
