"""Which directories are data sets, and how the exports of labelling tools are laid out."""

import json
import os
import shutil

import pytest
from PIL import Image

from bingped import BingpedError, Boxes, load_dataset
from bingped.datasets import check_sizes, describe_dataset_input, is_dataset
from bingped.results import FrameResult
from bingped.writers import write_results

BOX = [10, 20, 40, 100]
PHOTO = (200, 200)
YOLO = "0 0.125 0.3 0.15 0.4\n"
MOT = "1,1,11,21,30,80,1,1,1\n"
KITTI = "Pedestrian 0.00 0 -0.3 10 20 40 100 1.8 0.5 0.9 2 1.5 9 0.1\n"
CORNERS = "<xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>100</ymax>"
VOC = f"<annotation><object><name>person</name><bndbox>{CORNERS}</bndbox></object></annotation>"


def make_coco(name="a.png", boxes=([10, 20, 30, 80],), size=PHOTO, categories=({"id": 1, "name": "person"},)):
    return json.dumps(
        {
            "images": [{"id": 0, "file_name": name, "width": size[0], "height": size[1]}],
            "annotations": [{"image_id": 0, "category_id": 1, "bbox": box} for box in boxes],
            "categories": categories,
        }
    )


def load_people(path, **options):
    return {sample.path.stem: sample.people.tolist() for sample in load_dataset(path, **options).samples}


@pytest.mark.parametrize(
    "extra_files",
    [
        {"boxes.csv": "source,frame,x1,y1,x2,y2,score\n20240105/a.png,0,1,2,30,80,0.5\n"},
        {"counts.csv": MOT},
        {"gt.txt": MOT},
        {"camera.txt": "2024 01 05 12 00 00 17\n"},
        {"a.txt": YOLO},
        {"labels/a.txt": YOLO},
        {"test/a.txt": YOLO, "test/a.png": PHOTO},
        {"a.xml": VOC},
        {"annotations.json": make_coco("elsewhere.png")},
        {"export.json": make_coco("20240105/a.png")},
        {"config.yaml": "names: [a]\ntrain: /nowhere\n"},
        {"cam/gt/gt.txt": MOT, "cam/img1/000001.png": PHOTO},
        {"log.odgt": "{}", "old.vbb": b"\0", "anno_val.mat": b"\0"},
    ],
)
def test_isolated_files_make_no_data_set(tree, extra_files):
    assert not is_dataset(tree({"20240105/a.png": PHOTO, **extra_files}))


@pytest.mark.parametrize(
    ("format", "extra_files", "expected"),
    [
        ("yolo", {}, True),
        ("yolo-conf", {}, False),
        ("yolo", {"more/b.png": PHOTO}, False),
        ("yolo", {"images/2024/b.png": PHOTO}, False),
        ("yolo", {"images/clip.mp4": b"video"}, False),
    ],
)
def test_copy_of_a_directory_with_written_labels_reads_as_the_original(tree, format, extra_files, expected):
    files = {"images/a.png": PHOTO, **extra_files}
    root = tree({f"original/{name}": content for name, content in files.items()}) / "original"
    write_results([FrameResult("a.png", 0, None, *PHOTO, Boxes([BOX], [0.9]))], root / "labels", format)
    copy = shutil.copytree(root, root.with_name("copy"), copy_function=shutil.copyfile)
    assert is_dataset(root) == is_dataset(copy) == expected


@pytest.mark.parametrize(
    ("format", "labels", "image"),
    [
        ("COCO", {"labels.json": make_coco()}, "data/a.png"),
        ("COCO", {"valid/_annotations.coco.json": make_coco()}, "valid/a.png"),
        ("COCO", {"result.json": make_coco("/data/upload/3/a.png")}, "images/a.png"),
        ("COCO", {"annotations/val.json": make_coco("C:\\set\\cam\\a.png")}, "images/valid/cam/a.png"),
        ("PASCAL VOC", {"VOC2007/Annotations/a.xml": VOC}, "VOC2007/JPEGImages/a.png"),
        ("PASCAL VOC", {"valid/a.xml": VOC}, "valid/a.png"),
        ("YOLO", {"labels/val/x/y/z/w/a.txt": YOLO}, "images/val/x/y/z/w/a.png"),
        ("YOLO", {"valid/labels/a.txt": YOLO, "runs/a.txt": YOLO}, "valid/images/a.png"),
        ("MOTChallenge", {"train/s/gt/gt.txt": MOT}, "train/s/img1/00000001.png"),
        ("KITTI", {"training/label_2/a.txt": KITTI}, "training/image_2/a.png"),
    ],
)
def test_a_formats_layout_makes_a_data_set(tree, format, labels, image):
    root = tree({**labels, image: PHOTO, "log.csv": MOT})
    dataset = load_dataset(root)
    assert (is_dataset(root), dataset.format) == (True, format)
    assert [(sample.path, sample.xyxy.tolist()) for sample in dataset.samples] == [(root / image, [BOX])]


def test_the_note_names_the_split_and_the_omitted_images(tree):
    images = dict.fromkeys(["train/images/a.png", "train/images/b.png", "valid/images/c.png"], PHOTO)
    root = tree({**images, "train/labels/a.txt": YOLO, "valid/labels/c.txt": YOLO})
    assert "YOLO data set, split val: 1 frames. Omitted: 2 of" in describe_dataset_input(
        root, load_dataset(root)
    )
    assert load_people(f"{root}:valid") == load_people(f"{root}:val") == {"c": [BOX]}


def test_a_directory_of_empty_label_files_is_a_split_but_an_empty_log_is_no_frame(tree):
    root = tree({"labels/train/a.txt": YOLO, "labels/val/b.txt": "", "x/c.txt": YOLO, "logs/d.txt": ""})
    assert load_people(root / "labels") == {"b": []}
    (root / "labels").rename(root / ".labels")
    assert list(load_people(root, sizes={"c": PHOTO})) == ["c"]


def test_pipes_and_symlink_cycles_are_skipped(tree):
    root = tree({"labels/a.txt": YOLO, "images/a.png": PHOTO})
    os.mkfifo(root / "labels/b.txt")
    (root / "labels/up").symlink_to(root / "labels")
    (root / "images/self").symlink_to("self")
    assert load_people(root) == {"a": [BOX]}


@pytest.mark.parametrize(
    "settings",
    [
        {
            "data.yaml": "train: t.txt\nval: v.txt\nnames: [person]",
            "t.txt": "./images/a.png",
            "v.txt": "./images/b.png",
        },
        {
            "x.yml": "path: /content/set\nTrain: [t.txt]\nValidation: v.txt\n"
            "test: ../test/images\nnames: {0: person}",
            "t.txt": "data/images/a.png",
            "v.txt": "D:\\set\\images\\b.png\r\n",
        },
        {
            "obj.data": "train = data/t.txt\nvalid = data/v.txt\nnames = data/obj.names",
            "obj.names": "person",
            "t.txt": "data/images/a.png",
            "v.txt": "data/images/b.png",
        },
        {"train.txt": "images/a.png", "val.txt": "images/b.png"},
    ],
)
def test_yolo_splits_from_lists(tree, settings):
    labels = {"labels/a.txt": YOLO, "labels/b.txt": YOLO, "images/a.png": PHOTO, "images/b.png": PHOTO}
    root = tree(settings | labels)
    assert (load_people(root, training=True), load_people(root)) == ({"a": [BOX]}, {"b": [BOX]})


def test_yolo_splits_from_directories_of_any_name(tree):
    root = tree(
        {
            "data.yaml": "train: ../day/images\nval: ../night/images\nnames: [car, person]",
            "day/images/a.png": PHOTO,
            "night/images/cam/1/b.png": PHOTO,
            "night/images/empty/c.png": PHOTO,
            "night/labels/cam/1/b.txt": "0 0.5 0.5 0.2 0.2\n1" + YOLO[1:],
        }
    )
    for path in (root, root / "data.yaml", root / "night/labels", root / "night"):
        assert load_people(path) == {"b": [BOX], "c": []}
    assert load_people(root / "night/labels/cam/1") == {"b": [BOX]}


def test_cvats_yolo_export(tree):
    settings = {"obj.data": "train = data/train.txt\nnames = data/obj.names", "obj.names": "car\nperson\n"}
    files = {"obj_train_data/a.txt": "1" + YOLO[1:], "obj_train_data/a.png": PHOTO}
    root = tree({**settings, **files, "train.txt": "data/obj_train_data/a.png"})
    assert is_dataset(root) and load_people(root) == {"a": [BOX]}


@pytest.mark.parametrize(
    ("shape", "row"),
    [
        ("kpt_shape: [2, 2]", YOLO.strip() + " 0.1 0.2 0.1 0.3"),
        ("kpt_shape: [2, 3]", YOLO.strip() + " 0.1 0.2 2 0.1 0.3 2 7"),
        ("", YOLO.strip() + " 0.1 0.2 2" * 17),
        ("", YOLO.strip() + " 0.1 0.2" * 17),
        ("", "0 0.05 0.1 0.2 0.1 0.2 0.5 0.05 0.5 7"),
    ],
)
def test_yolo_keypoints_and_track_ids_are_no_polygon(tree, shape, row):
    root = tree({"data.yaml": f"names: [person]\n{shape}", "labels/a.txt": row, "images/a.png": PHOTO})
    assert load_people(root) == {"a": [BOX]}


def test_roboflows_root_category_is_no_class(tree):
    root = {"id": 0, "name": "pedestrians", "supercategory": "none"}
    child = {"id": 1, "name": "people", "supercategory": "pedestrians"}
    assert load_people(tree({"a.json": make_coco(categories=[root, child])})) == {"a": [BOX]}


@pytest.mark.parametrize("names", [["00000001", "00000002"], ["0", "1"], ["frame_9", "frame_10"]])
def test_mot_frames_are_the_images(tree, names):
    root = tree({"gt/gt.txt": MOT, **{f"img1/{name}.png": PHOTO for name in names}})
    assert list(load_people(root).items()) == [(names[0], [BOX]), (names[1], [])]


def test_mot17s_copies_count_once(tree):
    root = tree({f"MOT17-02-{name}/gt/gt.txt": MOT for name in ("DPM", "FRCNN", "SDP")})
    assert len(load_dataset(root).samples) == 1


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": make_coco(categories=[{"id": 1, "name": "Fußgänger"}])},
        {"a.xml": VOC.replace("person", "fußgänger")},
        {"a.txt": YOLO, "classes.txt": "Fußgänger\nperson", "a.png": PHOTO},
        {"gt/gt.txt": MOT, "gt/labels.txt": "Fußgänger"},
        {"a.txt": KITTI.replace("Pedestrian", "Fußgänger")},
    ],
)
def test_the_persons_class_can_be_named(tree, files):
    root = tree(files)
    assert list(load_people(root, person=["FUSSGÄNGER"]).values()) == [[BOX]]
    assert len(load_dataset(root, person=None).samples) == 1
    with pytest.raises(BingpedError, match=r"no class is called walker.*--person"):
        load_dataset(root, person="walker")


def test_a_stated_size_must_be_the_upright_images(tree):
    root, exif = tree({"a.json": make_coco("a.jpg", size=(400, 200))}), Image.Exif()
    Image.new("RGB", (400, 200)).save(root / "a.jpg")
    check_sizes(dataset := load_dataset(root))
    exif[274] = 6
    Image.new("RGB", (400, 200)).save(root / "a.jpg", exif=exif)
    for check in (lambda: check_sizes(dataset), dataset.samples[0].image):
        with pytest.raises(BingpedError, match=r"400x200, but the image is 200x400.*rotation"):
            check()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": make_coco(boxes=[[10, 20, 40, 100], [120, 50, 160, 150]])}, "seem to be corners"),
        ({"a.json": make_coco(boxes=[[0.1, 0.2, 0.2, 0.5]])}, r"0\.\.1"),
        ({"gt/gt.txt": "1,1,0.1,0.2,0.2,0.5,1,1,1"}, r"0\.\.1"),
        ({"gt/gt.txt": MOT * 2}, "twice"),
        ({"gt/gt.txt": "1,1,11,21,30,80,1,4,0,1"}, "VisDrone"),
        ({"a.json": '{"version": "5.2", "flags": {}, "shapes": []}'}, "labelme2coco"),
        ({"a.xml": "<annotations>\n<version>1.1</version></annotations>"}, "CVAT.*COCO 1.0"),
        ({"a.txt": "3" + YOLO[1:], "classes.txt": "person", "a.png": PHOTO}, "class 3"),
        (
            {"data.yaml": "train: images\nval: v.txt\nnames: [person]", "labels/a.txt": YOLO},
            "v.txt, which is not",
        ),
    ],
)
def test_invalid_inputs_are_named(tree, files, message):
    with pytest.raises(BingpedError, match=message):
        load_dataset(tree(files))


@pytest.mark.parametrize(
    ("module", "name", "text"),
    [
        ("coco", "a.json", make_coco()),
        ("voc", "a.xml", VOC),
        ("mot", "gt/gt.txt", MOT),
        ("kitti", "a.txt", KITTI),
    ],
)
def test_a_bug_is_not_reported_as_an_invalid_file(tree, monkeypatch, module, name, text):
    monkeypatch.setattr(f"bingped.datasets.formats.{module}.make_sample", lambda: None)
    with pytest.raises(TypeError):
        load_dataset(tree({name: text}))


def test_seqinfo_may_quote_its_values_and_indent_its_lines(tree):
    ini = '[Sequence]\n; A comment\nimDir="frames"\n  seqLength = "3"\n'
    dataset = load_dataset(tree({"gt/gt.txt": "1,1,9,9,30,80,1,1,1", "seqinfo.ini": ini}))
    assert [sample.path.parent.name for sample in dataset.samples] == ["frames"] * 3


def test_loading_lists_each_directory_once(tree, monkeypatch):
    root, listed, scandir = tree({"Annotations/a.xml": VOC, "JPEGImages/a.jpg": (200, 200)}), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda directory: listed.append(directory) or scandir(directory))
    assert load_dataset(root).samples[0].path == root / "JPEGImages/a.jpg"
    assert sorted(filter(os.path.isdir, listed)) == [root, root / "Annotations", root / "JPEGImages"]
