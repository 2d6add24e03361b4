import contextlib
import json

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from bingped import BingpedError, load_dataset
from bingped.datasets import is_dataset

BOX = [10, 20, 40, 100]


def make_coco(name="person", category=1, image=1, extra=(), **fields):
    box = {"image_id": image, "category_id": category, "bbox": [10, 20, 30, 80]}
    document = {
        "images": [{"id": image, "file_name": "a.jpg", "width": 200, "height": 200, **fields}],
        "annotations": [box, *({**box, **changes} for changes in extra)],
        "categories": [{"id": 9, "name": "vélo"}, {"id": category, "name": name}],
    }
    return json.dumps(document, indent=1, ensure_ascii=False)


def make_voc(name="person", extra_xml=""):
    corners = "<xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>100</ymax>"
    part = f"<part><name>head</name><bndbox>{corners.replace('1', '2')}</bndbox></part>"
    body = f"<name>{name}</name>\n{part}<bndbox>{corners}</bndbox>{extra_xml}"
    return f'<?xml version="1.0"?>\n<annotation>\n<folder>Rhône</folder><object>{body}</object></annotation>'


INRIA = """# PASCAL Annotation Version 1.00
Image size (X x Y x C) : 200 x 200 x 3
Database : "The INRIA Rhône-Alpes Annotated Person Database"
Objects with ground truth : 1 { "PASperson" }
# Note that there might be other objects in the image
# Top left pixel co-ordinates : (0, 0)
Center point on object 1 "PASperson" (X, Y) : (25, 30)
Bounding box for object 1 "PASperson" (Xmin, Ymin) - (Xmax, Ymax) : (10, 20) - (39, 99)
"""
YOLO = "0 0.125 0.3 0.15 0.4\n2 0.5 0.5 0.1 0.1\n"
MOT = "1,1,11,21,30,80,1,1,1.0\n1,2,5,5,30.5,80,0,3,1\n"
ONE_PERSON = {
    "COCO": ("a.json", make_coco()),
    "PASCAL VOC": ("a.xml", make_voc()),
    "PASCAL text": ("a.txt", INRIA),
    "bbGt": ("a.txt", "% bbGt version=3\nperson 10 20 30 80 0 0 0 0 0 0 0\n"),
    "YOLO": ("a.txt", YOLO),
    "MOTChallenge": ("gt/gt.txt", MOT),
}
SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: text.encode("latin-1"),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\n \n")).encode(),
}


def load_single_sample(path, **options):
    [sample] = load_dataset(path, **options).samples
    return sample


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("format", ONE_PERSON)
def test_every_format_gives_the_same_person_however_it_was_saved(tree, format, saved):
    name, text = ONE_PERSON[format]
    root = tree({name: SAVED[saved](text), "a.jpg": (200, 200), "README.txt": "1 2 3", "._a.txt": b"\0"})
    for path in (root, root / name):
        dataset = load_dataset(path)
        assert (dataset.format, [sample.xyxy.tolist() for sample in dataset.samples]) == (format, [[BOX]])


@pytest.mark.parametrize("format", ONE_PERSON)
def test_label_file_truncated_inside_a_box_is_named(tree, format):
    name, text = ONE_PERSON[format]
    root = tree({name: text[: len(text) - 12], "a.jpg": (200, 200)})
    with pytest.raises(BingpedError, match=name):
        load_dataset(root)


@pytest.mark.parametrize(
    "text",
    [
        MOT.replace(",", " "),
        MOT.replace(",", "\t"),
        MOT.replace(",", ", "),
        MOT.replace("1,1,11", "1.0e+00,1,1.1E+01"),
        "id,class,frame,x1,y1,x2,y2\n-,-,-,px,px,px,px\n1,1,1,11,21,41,101",
        MOT.replace(",", ";").replace(".", ","),
        "Ground truth 2024\nframe,id,x,y,w,h,flag,class,visibility\n" + MOT + ",,,,,,,,\n",
    ],
)
def test_tables_take_any_separator_and_a_title(tree, text):
    assert load_single_sample(tree({"gt/gt.txt": text})).xyxy.tolist() == [BOX]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"gt/gt.txt": MOT + "0,1,1,1,5,5,1,1,1"}, "numbers its frames 1, 2, 3"),
        ({"gt/gt.txt": MOT + "2,1,1,1,-5,5,1,1,1"}, "negative size"),
        ({"gt/gt.txt": MOT + "2,,1,1,5,5,1,1,1"}, "empty cell"),
        ({"gt/gt.txt": MOT + "9,1,1,1,5,5,1,1,1", "seqinfo.ini": "seqLength=3"}, "past the end"),
        ({"a.json": make_coco("car")}, "no class is called person.*car"),
        ({"a.json": make_coco(extra=[{"image_id": 5}])}, "image 5, which is not listed"),
        ({"a.json": make_coco(extra=[{"bbox": [1, 2, 3]}])}, "not valid COCO"),
        ({"a.json": make_coco(), "b.json": make_coco()}, "several label files"),
        ({"a.xml": make_voc("dog")}, "no class is called person.*dog"),
        ({"a.txt": YOLO}, "need its size"),
        ({"a.txt": YOLO + "0 10 20 30 80", "a.jpg": (9, 9)}, "not pixels"),
        ({"notes.md": "hello"}, "no labels in a known format"),
    ],
)
def test_bad_labels_name_the_cause(tree, files, message):
    with pytest.raises(BingpedError, match=message):
        load_dataset(tree(files))


@pytest.mark.parametrize("name", ["Person", " pedestrian", "PEDESTRIAN", "people"])
def test_names_for_a_person(tree, name):
    root = tree(
        {
            "a.json": make_coco(name, category=7, image="x", extra=[{"category_id": 9}]),
            "a.xml": make_voc(name),
        }
    )
    dataset = load_dataset(root / "a.json")
    assert (dataset.category_id, dataset.samples[0].id) == (7, "x")
    assert dataset.samples[0].xyxy.tolist() == load_single_sample(root / "a.xml").people.tolist() == [BOX]


def test_coco_ignores_crowds_and_boxes_that_no_person_could_find(tree):
    extra = [{"iscrowd": 1}, {"ignore": 1}, {"bbox": [5, 5, 0, 70]}, {"bbox": [300, 5, 30, 70]}]
    sample = load_single_sample(
        tree({"a.json": make_coco(extra=[*extra, {"bbox": [-5, 5, 30, 70], "image_id": "1"}])})
    )
    assert (sample.people.tolist(), len(sample.regions)) == ([BOX, [-5, 5, 25, 75]], 4)


@pytest.mark.parametrize(("ids", "exhaustive"), [([1], False), ([9], True), ([], True)])
def test_coco_marks_incomplete_labels(tree, ids, exhaustive):
    assert (
        load_single_sample(tree({"a.json": make_coco(not_exhaustive_category_ids=ids)})).exhaustive
        is exhaustive
    )


@pytest.mark.parametrize(
    "directory", ["annotations/images", "annotations", "val2017", "images/val2017", "data"]
)
def test_coco_finds_its_images(tree, directory):
    root = tree(
        {
            "annotations/instances_val2017.json": make_coco(width=0),
            f"{directory}/a.jpg": (8, 6),
            "other/a.jpg": (4, 2),
        }
    )
    assert load_single_sample(root).image().shape == (6, 8, 3)
    assert load_single_sample(root, images=root / "other").image().shape == (2, 4, 3)


def test_citypersons_mat_does_not_overflow(tmp_path, cells):
    boxes = np.array([[1, 10, 20, 300, 800, 1, 10, 20, 300, 200], [2, 1, 1, 9, 9, 2, 1, 1, 9, 9]], np.uint16)
    images = [{"cityname": "ulm", "im_name": "ulm_1.png", "bbs": bbs} for bbs in (boxes, np.empty((0, 0)))]
    scipy.io.savemat(tmp_path / "anno_val.mat", {"anno_val_aligned": cells(images)}, do_compression=True)
    dataset = load_dataset(tmp_path)
    first, second = dataset.samples
    assert (dataset.protocol, first.id, second.id, len(second.xyxy)) == ("citypersons", 1, 2, 0)
    assert (first.people.tolist(), first.visibility.tolist()) == ([[10, 20, 310, 820]], [0.25, 1])


def test_citypersons_json(tree):
    sample = (
        dataset := load_dataset(tree({"a.json": make_coco(im_name="x", extra=[{"vis_ratio": 0.3}])}))
    ).samples[0]
    assert (dataset.protocol, sample.visibility.tolist()) == ("citypersons", [1, 0.3])


def test_voc_splits_and_difficult_people(tree):
    labels = {
        "Annotations/a.xml": make_voc(),
        "Annotations/b.xml": make_voc(extra_xml="<difficult>1</difficult>"),
    }
    root = tree({**labels, "ImageSets/Main/train.txt": "a\n", "ImageSets/Main/test.txt": "b\n"})
    assert (
        load_single_sample(root, training=True).people.tolist()
        == load_single_sample(root).regions.tolist()
        == [BOX]
    )


@pytest.mark.parametrize(
    "names",
    [
        {"data.yaml": "names: [car, Person]"},
        {"data.yaml": "names:\n  0: car\n  1: person"},
        {"classes.txt": "car\nperson"},
    ],
)
def test_yolo_layout_with_class_names_polygons_and_empty_images(tree, names):
    rows = "0 0.5 0.5 0.1 0.1\n1 0.125 0.3 0.15 0.4\n1 0.05 0.1 0.2 0.3 0.1 0.6"
    images = dict.fromkeys(["images/val/a.png", "images/val/b.png", "images/train/c.png"], (200, 200))
    root = tree({**names, **images, "labels/val/a.txt": rows, "labels/train/c.txt": rows})
    for path in (root, root / "labels" / "val", *root.glob("*.yaml")):
        assert [sample.xyxy.tolist() for sample in load_dataset(path).samples] == [
            [BOX, [10, 20, 40, 120]],
            [],
        ]
    assert load_single_sample(root, training=True).id == "c"


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_yolo_boxes_are_in_the_upright_frame(tree, suffix):
    root, exif = tree({"a.txt": "0 0.5 0.5 1 1"}), Image.Exif()
    exif[274] = 6
    Image.new("RGB", (40, 20)).save(root / f"a.{suffix}", exif=exif)
    sample = load_single_sample(root)
    assert sample.xyxy.tolist() == [[0, 0, *sample.image().shape[1::-1]]] == [[0, 0, 20, 40]]


def test_inria_trains_with_its_negatives_and_tests_without(tree):
    files = {"annotations/a.txt": INRIA, "pos/a.png": (9, 9), "neg/b.png": (9, 9)}
    root = tree({f"{part}/{name}": content for part in ("Train", "Test") for name, content in files.items()})
    samples = load_dataset(root, training=True).samples
    assert [(s.path, s.exhaustive) for s in samples] == [
        (root / "Train/pos/a.png", False),
        (root / "Train/neg/b.png", True),
    ]
    assert load_single_sample(root).path == root / "Test/pos/a.png"


def test_directories_of_photos_are_not_data_sets(tree):
    root = tree(
        {"2020/a.jpg": (9, 9), "2020/a.txt": YOLO, "project/labels.json": make_coco(), "a.json": "[]"}
    )
    assert not any(
        map(is_dataset, [root, root / "2020", root / "2020/a.jpg", root / "a.json", root / "absent"])
    )
    assert is_dataset(root / "project") and is_dataset(root / "project/labels.json")


def test_real_mot_files(data):
    mot16, mot15 = (
        load_dataset(data / "label-samples/mot" / name) for name in ("MOT16-09", "TUD-Stadtmitte")
    )
    table = np.loadtxt(data / "label-samples/mot/MOT16-09/gt/gt.txt", delimiter=",")
    assert sum(len(sample.people) for sample in mot16.samples) == (table[:, 7] == 1).sum()
    assert sum(len(sample.regions) for sample in mot16.samples) == np.isin(table[:, 7], (2, 7, 8, 12)).sum()
    assert (mot16.samples[0].xyxy[0].tolist(), mot16.samples[23].visibility[0]) == (
        [259, 449, 361, 711],
        0.89216,
    )
    assert (len(mot15.samples), sum(len(sample.people) for sample in mot15.samples)) == (179, 1156)
    assert (mot15.samples[0].visibility == 1).all()


def test_real_voc_yolo_and_penn_fudan_files(data):
    directory = data / "label-samples"
    assert load_single_sample(directory / "pennfudan").people.tolist() == [
        [5, 37, 103, 324],
        [100, 25, 206, 323],
    ]
    assert [len(sample.people) for sample in load_dataset(directory / "voc").samples] == [3, 3, 2]
    sample = load_single_sample(directory / "yolo/000000000139.txt", sizes={"000000000139": (640, 426)})
    assert sample.people[0] == pytest.approx([412.8, 157.61, 465.85, 295.62])


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(format=st.sampled_from(list(ONE_PERSON)), draw=st.data())
def test_corrupted_text_gives_valid_boxes_or_a_bingped_error(tmp_path_factory, format, draw):
    name, text = ONE_PERSON[format]
    start, length = draw.draw(st.integers(0, len(text))), draw.draw(st.integers(0, 6))
    noise = draw.draw(
        st.sampled_from(["", "\n", "-", "nan", "1e999", "null", "[]", ",", '"', " x ", "9", "\0"])
    )
    path = tmp_path_factory.getbasetemp() / f"mangled.{name.partition('.')[2]}"
    path.write_text(text[:start] + noise + text[start + length :], encoding="utf-8")
    with contextlib.suppress(BingpedError):
        for sample in load_dataset(path, sizes={"mangled": (200, 200)}).samples:
            assert np.isfinite(sample.xyxy).all() and (sample.xyxy[:, 2:] >= sample.xyxy[:, :2]).all()
