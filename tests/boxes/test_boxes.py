import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import ops
from torchvision.transforms.v2.functional import resized_crop

from bingped import BingpedError, Boxes

BOXES = Boxes([[0, 0, 10, 20], [1, 0, 11, 20], [50, 5, 60, 25]], [0.5, 0.75, 0.5])


def test_indexing_gives_boxes():
    assert BOXES[1].xyxy.tolist() == [[1, 0, 11, 20]]
    assert BOXES[BOXES.scores < 0.6].xyxy[:, 0].tolist() == [0, 50]
    assert BOXES[:0].xyxy.shape == (0, 4)


def test_best_first_keeps_the_order_of_ties():
    assert BOXES.sort_by_score().xyxy[:, 0].tolist() == [1, 0, 50]


def test_wrong_shapes_are_named():
    with pytest.raises(BingpedError, match=r"got \(2, 4\) and \(1,\)"):
        Boxes(np.zeros((2, 4)), [1])


def test_tensors_are_copies():
    torch = pytest.importorskip("torch")
    xyxy, scores = BOXES.to_torch()
    assert (xyxy.dtype, xyxy.tolist(), scores.tolist()) == (
        torch.float32,
        BOXES.xyxy.tolist(),
        [0.5, 0.75, 0.5],
    )
    xyxy += 1
    assert BOXES.xyxy[0, 0] == 0
    assert Boxes.empty().to_torch()[0].shape == (0, 4)


def test_supervision_can_run_its_nms():
    selected = BOXES.to_supervision(class_id=3).with_nms(0.5)
    assert (selected.xyxy[:, 0].tolist(), selected.class_id.tolist()) == ([1, 50], [3, 3])
    assert len(Boxes.empty().to_supervision().with_nms(0.5)) == 0


def test_ids_stay_with_their_boxes():
    people = Boxes(BOXES.xyxy, BOXES.scores, [7, 8, 9])
    assert people.sort_by_score().ids.tolist() == [8, 7, 9]
    assert people[2].to_supervision().tracker_id.tolist() == [9]
    assert people[:0].to_supervision().tracker_id.shape == (0,)
    assert BOXES[:2].ids is None and BOXES.to_supervision().tracker_id is None
    with pytest.raises(BingpedError, match=r"ids of shape \(3,\)"):
        Boxes(BOXES.xyxy, BOXES.scores, [1])


def test_boxes_join_and_move_with_their_ids():
    one, two = Boxes([[0, 0, 2, 4]], [0.5], [7]), Boxes([[1, 1, 3, 5]], [0.25], [9])
    both = Boxes.concatenate([one, two.shifted(10, 20)])
    assert both.xyxy.tolist() == [[0, 0, 2, 4], [11, 21, 13, 25]]
    assert both.scores.tolist() == [0.5, 0.25] and both.ids.tolist() == [7, 9]
    assert Boxes.concatenate([one, Boxes.empty()]).ids is None


def test_xywh_areas_and_rois_agree_with_torchvision():
    boxes = Boxes(torch.tensor([[10.0, 20, 30, 60], [0, 0, 4, 8]], requires_grad=True), [0.9, 0.1])
    xyxy, _ = boxes.to_torch()
    assert boxes.xywh.tolist() == ops.box_convert(xyxy, "xyxy", "xywh").tolist()
    assert boxes.areas.tolist() == ops.box_area(xyxy).tolist()
    features = torch.rand(2, 3, 64, 64)
    expected = ops.roi_align(features[1:], [xyxy], 7)
    assert torch.equal(ops.roi_align(features, boxes.to_rois(1), 7), expected)
    assert Boxes.empty().to_rois().shape == (0, 5)
    assert len(boxes[:1][torch.tensor([False])]) == 0


def test_crops_keep_the_layout_and_channel_order_of_the_image(scene, scene_photo):
    boxes = Boxes(scene.xyxy.round(), np.ones(len(scene.xyxy)))
    rgb = scene.image[..., ::-1]
    tensor = torch.tensor(rgb.copy()).permute(2, 0, 1)
    expected = torch.stack(
        [resized_crop(tensor, y, x, h, w, [32, 16]) for x, y, w, h in boxes.xywh.astype(int)]
    )
    size = {"height": 32, "width": 16}
    torch.testing.assert_close(boxes.crop(tensor, **size), expected, atol=1, rtol=0)
    torch.testing.assert_close(boxes.crop(tensor / 255, **size), expected / 255, atol=0.005, rtol=0)
    for image, step in ((rgb, 1), (Image.fromarray(rgb), 1), (scene.image, -1), (scene_photo, -1)):
        crops = boxes.crop(image, **size)[..., ::step].transpose(0, 3, 1, 2)
        assert crops.dtype == np.uint8 and np.abs(crops - expected.numpy().astype(int)).mean() < 4
    assert Boxes.empty().crop(tensor, **size).shape == (0, 3, 32, 16)
    assert Boxes([[-9, -9, -5, -5], [700, 0, 800, 900]], [1, 1]).crop(rgb[..., 0], **size).shape == (
        2,
        32,
        16,
    )
    with pytest.raises(BingpedError, match="width"):
        boxes.crop(rgb, height=32, width=0)


def test_repr_shows_the_first_boxes():
    boxes = Boxes([[1, 2, 3.04, 4.26]] * 3, [0.9, 0.12345, 0], [7, 8, 9])
    assert repr(boxes[1]) == "Boxes(count=1, xyxy=[[1.0, 2.0, 3.0, 4.3]], scores=[0.123], ids=[8])"
    assert repr(boxes).endswith("ids=[7, 8, ...])")
