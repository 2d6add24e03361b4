"""Label files as labelling tools and data set authors export them."""

import json
import unicodedata

import cv2
import numpy as np
import pytest

from bingped import BingpedError, Boxes, load_dataset
from bingped.datasets import is_dataset
from bingped.evaluation import miss_rate_curve

BOX = [10, 20, 40, 100]
IMAGE_SIZE = (200, 200)
YOLO_ROW = "0 0.125 0.3 0.15 0.4\n"
YOLO_SETTINGS = {"data.yaml": "train: images\nval: images\nnames: [person]"}


def make_voc(name="person", extra=""):
    corners = "<xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>100</ymax>"
    return f"<annotation><object><name>{name}</name><bndbox>{corners}</bndbox>{extra}</object></annotation>"


def make_coco(*annotations, names=("person",)):
    defaults = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 80]}
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": id, "name": name} for id, name in enumerate(names, 1)],
        "annotations": [defaults | fields for fields in annotations],
    }
    return json.dumps(document)


def load_people(path, **options):
    return {sample.path.stem: sample.people.tolist() for sample in load_dataset(path, **options)}


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("ISO-8859-1", "piéton"), ("GB2312", "行人"), ("Shift_JIS", "歩行者"), ("UTF-16", "行人")],
)
def test_xml_is_decoded_as_it_declares(tree, encoding, name):
    text = f'<?xml version="1.0" encoding="{encoding}"?>{make_voc(name)}'
    assert load_people(tree({"a.xml": text.encode(encoding)}), person=name) == {"a": [BOX]}


def test_xml_truncated_at_any_offset_is_rejected(tree):
    text = make_voc()
    for end in range(len("<annotation>"), len(text)):
        with pytest.raises(BingpedError, match=r"a\.xml"):
            load_dataset(tree({"a.xml": text[:end]}))


@pytest.mark.parametrize("name", ["riders", "Ignore Regions", "ignored_region", "crowds", "SittingPersons"])
def test_plural_class_names_are_ignore_regions(tree, name):
    labels = make_coco({}, {"category_id": 2}, names=["pedestrians", name])
    assert load_dataset(tree({"a.json": labels}))[0].ignore.tolist() == [False, True]


@pytest.mark.parametrize("degrees", [0, 30, 90, 200.5, -45])
def test_cvat_rotation_gives_the_enclosing_box(tree, degrees):
    attribute = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    coco = make_coco({"attributes": {"rotation": degrees}})
    root = tree({"a.json": coco, "a.xml": make_voc(extra=f"<attributes>{attribute}</attributes>")})
    corners = cv2.boxPoints(((25, 60), (30, 80), degrees))
    for name in ("a.json", "a.xml"):
        assert load_people(root / name)["a"][0] == pytest.approx([*corners.min(0), *corners.max(0)], abs=1e-3)


def test_cvat_masks_are_people_and_other_crowds_name_their_flag(tree):
    crowd = {"iscrowd": 1, "segmentation": {"counts": [1], "size": IMAGE_SIZE}}
    assert load_people(tree({"a.json": make_coco(crowd | {"attributes": {"occluded": False}})})) == {
        "a": [BOX]
    }
    with pytest.raises(BingpedError, match=r"all 1 boxes are ignore regions.*iscrowd"):
        miss_rate_curve(load_dataset(tree({"a.json": make_coco(crowd)})), [Boxes.empty()])


@pytest.mark.parametrize("settings", [{}, YOLO_SETTINGS])
@pytest.mark.parametrize(
    "stem", ["entr%C3%A9e", unicodedata.normalize("NFD", "entrée"), "ENTRÉE", "entrée.png"]
)
def test_yolo_label_file_matches_a_differently_spelled_image(tree, settings, stem):
    root = tree({**settings, "images/entrée.png": IMAGE_SIZE, f"labels/{stem}.txt": YOLO_ROW})
    assert load_people(root) == {"entrée": [BOX]}


@pytest.mark.parametrize("name", ["1f3a-b.txt", "camera/b.txt"])
def test_unmatched_yolo_label_file_is_reported(tree, name):
    root = tree(
        {**YOLO_SETTINGS, "images/a.png": IMAGE_SIZE, "labels/a.txt": YOLO_ROW, f"labels/{name}": YOLO_ROW}
    )
    assert name in load_dataset(root).notes[0]
    with pytest.raises(BingpedError, match=rf"{name}, and 1 image without a label file, such as .*b\.png"):
        load_dataset(tree({"images/b.png": IMAGE_SIZE}))


def test_missing_yolo_images_are_counted(tree):
    with pytest.raises(BingpedError, match=r"a\.jpg \(the first of 3 images\): is missing"):
        load_dataset(tree({f"labels/{stem}.txt": YOLO_ROW for stem in "abc"}))


@pytest.mark.parametrize("identity", [-1, 0, 1, 2, 517])
def test_identity_column_of_jde_labels_is_not_a_coordinate(tree, identity):
    root = tree({"images/a.png": IMAGE_SIZE, "labels_with_ids/a.txt": f"0 {identity}{YOLO_ROW[1:]}"})
    assert is_dataset(root) and load_people(root) == {"a": [BOX]}


def test_samples_keep_the_order_of_an_image_list(tree):
    voc = {f"voc/Annotations/{stem}.xml": make_voc() for stem in "abc"}
    yolo = {f"yolo/labels/{stem}.txt": YOLO_ROW for stem in "abc"}
    yolo |= {f"yolo/images/{stem}.png": IMAGE_SIZE for stem in "abc"}
    lists = {"voc/ImageSets/Main/val.txt": "c\na\nx\n", "yolo/val.txt": "images/c.png\nimages/a.png"}
    root = tree(voc | yolo | lists)
    assert list(load_people(root / "voc")) == list(load_people(root / "yolo")) == ["c", "a"]
    assert load_dataset(root / "voc").notes == ["skipped 1 listed image without a label file, such as x"]


@pytest.mark.parametrize(
    "text", ["10;20;30;80;1;1;0;0", "Export 2024\n10.0\t20.0\t30.0\t80.0\t1.0\t1.0\t0.0\t0.0"]
)
def test_visdrone_rows_saved_by_a_spreadsheet_are_not_read_as_mot(tree, text):
    assert load_people(tree({"a.txt": text}) / "a.txt") == {"a": [BOX]}


def test_widerperson(tree):
    rows = "5\n1 10 20 40 100\n" + "".join(f"{class_id} 50 20 90 100\n" for class_id in range(2, 6))
    files = {"Annotations/a.jpg.txt": rows, "Annotations/b.jpg.txt": "0\n", "Images/a.jpg": IMAGE_SIZE}
    root = tree({**files, "val.txt": "a\n", "train.txt": "b\n", "test.txt": "c\n"})
    [sample] = load_dataset(root)
    assert is_dataset(root) and (sample.id, sample.path) == ("a", root / "Images/a.jpg")
    assert (sample.people.tolist(), len(sample.regions)) == ([BOX], 4)
    assert load_people(root, training=True) == {"b": []}
    with pytest.raises(BingpedError, match="box count, 4"):
        load_dataset(tree({"Annotations/a.jpg.txt": rows.rpartition("5 50")[0]}))


@pytest.mark.parametrize(("prefix", "image"), [("", "images/a.jpg"), ("1,7,", "sequences/a/0000001.jpg")])
def test_visdrone(tree, prefix, image):
    # A pedestrian, a seated person, a car and an ignored region. Some rows of the data set end in a comma.
    rows = ["10,20,30,80,1,1,0,1", "50,20,30,40,1,2,0,0,", "90,20,60,40,1,4,0,0", "0,0,1,1,0,0,0,0"]
    root = tree({"annotations/a.txt": "".join(f"{prefix}{row}\n" for row in rows), image: IMAGE_SIZE})
    [sample] = dataset = load_dataset(root)
    assert is_dataset(root) and (dataset.format, sample.path) == ("VisDrone", root / image)
    assert (sample.people.tolist(), len(sample.regions), sample.visibility[0]) == ([BOX], 2, 0.75)
    assert not prefix or np.array_equal(sample.tracks.is_distractor, [False, True, False, True])
