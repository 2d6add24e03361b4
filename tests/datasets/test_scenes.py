import cv2
import numpy as np
import pytest

from bingped import Boxes, load_dataset
from bingped.datasets.scenes import draw_scene
from bingped.frames.drawing import draw_boxes


def test_a_seed_fixes_the_scene(scene):
    np.testing.assert_array_equal(draw_scene(0).image, scene.image)
    assert not np.array_equal(draw_scene(1).xyxy, scene.xyxy)


@pytest.mark.parametrize(
    ("width", "height", "people"), [(1, 1, 0), (40, 400, 2), (400, 40, 9), (960, 540, 30)]
)
def test_everyone_is_inside_the_frame(width, height, people):
    scene = draw_scene(3, width, height, people)
    assert (scene.image.shape, scene.xyxy.shape) == ((height, width, 3), (people, 4))
    assert np.all((scene.xyxy >= 0) & (scene.xyxy <= [width, height] * 2))


def test_labels_are_tight_around_the_people(scene):
    changed = cv2.absdiff(scene.image, draw_scene(0, people=0).image).max(axis=2) > 30
    for index, box in enumerate(scene.xyxy):
        ys, xs = np.nonzero(changed[:, 160 * index : 160 * (index + 1)])
        xs += 160 * index
        np.testing.assert_allclose([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], box, atol=2)


def test_the_data_set_holds_the_scenes(scene, scene_dataset):
    first, *others = load_dataset(scene_dataset).samples
    assert len(others) == 19
    np.testing.assert_array_equal(first.people, scene.xyxy)
    assert cv2.absdiff(first.image(), scene.image).mean() < 3


def test_only_the_best_boxes_are_drawn_and_on_a_copy():
    image = np.zeros((200, 400, 3), np.uint8)
    boxes = Boxes([[20, 50, 60, 150], [300, 50, 340, 150]], [0.9, 0.8])
    drawn = draw_boxes(image, boxes, top=1)
    assert drawn[100, 20].any() and drawn[100, 59].any() and drawn[40, 30:50].any()
    assert not drawn[100, 25:55].any() and not drawn[:, 100:].any()
    assert draw_boxes(image, boxes, top=None)[100, 300].any()
    assert not image.any()
