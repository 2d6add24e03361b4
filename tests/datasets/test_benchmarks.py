"""KAIST, CrowdHuman, KITTI and Caltech's new annotations: who counts, by each one's own rules."""

import json

import numpy as np
import pytest

from bingped import BingpedError, Boxes, load_dataset
from bingped.evaluation import find_subset, load_results, miss_rate_curve

# Class, x, y, w, h and occlusion. Two count; the second would not inside Caltech's border.
KAIST = [
    ("person", 50, 100, 41, 55, 1),
    ("person", 100, 400, 41, 107, 0),
    ("person", 150, 400, 41, 108, 0),
    ("person", 200, 100, 41, 100, 2),
    ("person", 300, 100, 21, 54, 0),
    ("cyclist", 400, 100, 41, 100, 0),
]
MAX_CHECKED_FRAMES = ["set06/V000/I00019", "set09/V000/I00019"]
BOX = "<bndbox><x>{}</x><y>{}</y><w>{}</w><h>{}</h></bndbox>"
XML = "<object><name>{}</name>" + BOX + "<occlusion>{}</occlusion></object>"
KAIST_FORMS = {
    "json": {
        "test.json": json.dumps(
            {
                "images": [
                    {"id": i, "im_name": n, "width": 640, "height": 512}
                    for i, n in enumerate(MAX_CHECKED_FRAMES)
                ],
                "annotations": [
                    {"image_id": id, "category_id": 1 + (name != "person"), "bbox": box, "occlusion": grade}
                    for id in (0, 1)
                    for name, *box, grade in KAIST
                ],
                "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "cyclist"}],
            }
        )
    },
    "xml": {
        f"annotations/{name}.xml": f"<annotation>{''.join(XML.format(*row) for row in KAIST)}</annotation>"
        for name in MAX_CHECKED_FRAMES + [f"set06/V000/I{frame:05}" for frame in range(25)]
    },
    "bbgt": {
        f"annotations/{name.replace('/', '_')}.txt": "% bbGt version=3\n"
        + "".join("{} {} {} {} {} {} 0 0 0 0 0 0\n".format(*row) for row in KAIST)
        for name in MAX_CHECKED_FRAMES
    },
}


def get_counted_mask(dataset, subset=None):
    return find_subset(dataset, subset).get_counted_mask(dataset.samples[0]).tolist()


@pytest.mark.parametrize("form", KAIST_FORMS)
def test_kaist(tree, form):
    # At night: a hit, a box on the cyclist, and a false positive that Caltech's height filter would drop.
    rows = "2,50,100,41,55,0.9\n2,400,100,41,100,0.8\n2,500,100,5,10,0.7\n"
    images = {
        f"images/{MAX_CHECKED_FRAMES[0].replace('/I', f'/{split_dataset}/I')}.png": (640, 512)
        for split_dataset in ("visible", "lwir")
    }
    root = tree({**KAIST_FORMS[form], **images, "out/found.txt": rows})
    dataset = load_dataset(root)
    assert (dataset.format, [sample.id for sample in dataset.samples]) == ("KAIST", [0, 1])
    assert get_counted_mask(dataset) == [True, True, False, False, False, False]
    assert get_counted_mask(dataset, "heavy") == [False, False, False, True, False, False]
    assert dataset.samples[0].path.parent.name == "visible"
    assert load_dataset(f"{root}:day,lwir").samples[0].path.parent.name == "lwir"
    for part, recall in (("", 25), (":night", 50)):
        split_dataset = load_dataset(f"{root}{part}")
        curve = miss_rate_curve(split_dataset, load_results(root / "out/found.txt", split_dataset))
        assert (curve.hits.tolist(), curve.recall[-1]) == ([True, False], recall)


def test_kaists_vbb_is_not_scored_as_caltech(tmp_path, write_vbb):
    write_vbb(tmp_path / "set06/V000.vbb", ["cyclist"], [[(1, [9, 9, 30, 80], [0] * 4)]] * 30)
    with pytest.raises(BingpedError, match="KAIST"):
        load_dataset(tmp_path)


def test_caltechs_new_annotations_have_their_own_rules(tree):
    rows = [
        "person 100 99 41 100 0 100 99 41 10",
        "person 200 99 41 100 1 200 99 41 100",
        "ignore 9 9 9 9 0 0 0 0 0",
    ]
    dataset = load_dataset(
        tree({"set06_V000_I00029.txt": "% bbGt version=3\n" + " 0 0\n".join(rows) + " 0 0"})
    )
    assert (dataset.protocol, get_counted_mask(dataset)) == ("caltech-new", [True, False, False])
    wide = [Boxes(np.array([[70, 99, 171, 199]]), [1])]
    assert miss_rate_curve(dataset, wide).hits.tolist() == [False]


def test_crowdhuman_counts_everyone_and_clips_boxes_to_the_frame(tree):
    boxes = [
        {"tag": "person", "fbox": [10, 150, 40, 200], "vbox": [10, 150, 40, 50]},
        {"tag": "person", "fbox": [90, 10, 5, 12], "vbox": [90, 10, 5, 12], "extra": {"ignore": 1}},
        {"tag": "mask", "fbox": [120, 10, 60, 60], "vbox": [120, 10, 60, 60], "extra": {}},
    ]
    detections = [
        {"box": [10, 150, 40, 50], "score": 0.9, "tag": 1},
        {"box": [130, 20, 9, 9], "score": 1, "tag": 1},
    ]
    root = tree(
        {
            "annotation_val.odgt": json.dumps({"ID": "27,1f", "gtboxes": boxes}),
            "Images/27,1f.jpg": (200, 200),
            "out/dump.json": json.dumps({"ID": "27,1f", "width": 200, "height": 200, "dtboxes": detections}),
        }
    )
    dataset = load_dataset(root)
    assert (get_counted_mask(dataset), dataset.samples[0].visibility[0]) == ([True, False, False], 0.25)
    assert miss_rate_curve(dataset, load_results(root / "out/dump.json", dataset)).hits.tolist() == [True]


def test_kitti_difficulties_and_results(tree):
    rows = [("Pedestrian", 0.15, 0, 40), ("Pedestrian", 0.3, 1, 25), ("Pedestrian", 0.5, 2, 90)]
    rows += [
        ("Pedestrian", 0, 3, 90),
        ("Person_sitting", 0, 0, 90),
        ("DontCare", -1, -1, 90),
        ("Cyclist", 0, 0, 90),
    ]
    lines = [
        f"{name} {cut} {grade} -10 {50 * i} 10 {50 * i + 20} {10 + height} 1 1 1 0 0 9 0.5"
        for i, (name, cut, grade, height) in enumerate(rows)
    ]
    root = tree({"label_2/000001.txt": "\n".join(lines), "out/000001.txt": f"{lines[0]} 0.9\n{lines[6]} 1"})
    dataset = load_dataset(root / "label_2")
    assert [sum(get_counted_mask(dataset, name)) for name in ("Easy", None, "Hard", "Labelled")] == [
        1,
        2,
        3,
        4,
    ]
    assert len(dataset.samples[0].regions) == 2
    assert load_results(root / "out", dataset)[0].xyxy.tolist() == [[0, 10, 20, 50]]
