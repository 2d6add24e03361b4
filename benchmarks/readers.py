"""Time each reader of labels and results, at a typical size and at ten times that.

python benchmarks/readers.py    (needs BINGPED_DATA)
"""

import json
import subprocess
import tarfile
import timeit
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import scipy.io
from common import BINGPED, DATA, enter_temporary_directory, save_page

from bingped import Boxes, load_dataset
from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.evaluation import Report, load_results
from bingped.experiments.timing import describe_machine
from bingped.frames.seq import SeqVideo
from bingped.results import FrameResult
from bingped.runtime.tables import Row, format_markdown_table
from bingped.writers import write_results

IMAGE_COUNT, BOX_COUNT = 400, 100
GT_BOXES = [(20 + 110 * i, 100, 41, 100) for i in range(5)]
SIZES = defaultdict[str, tuple[int, int]](lambda: (640, 480))
CORNERS = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
VOC = f"<object><name>person</name><bndbox>{CORNERS}</bndbox></object>"
KAIST = "<object><name>person</name>"
KAIST += "<bndbox><x>{}</x><y>{}</y><w>{}</w><h>{}</h></bndbox><occlusion>0</occlusion></object>"
PER_IMAGE = {
    "voc/{:06}.xml": "<annotation>"
    + "".join(VOC.format(x, y, x + w, y + h) for x, y, w, h in GT_BOXES)
    + "</annotation>",
    "yolo/{:06}.txt": "".join(f"0 {x / 640} {y / 480} {w / 640} {h / 480}\n" for x, y, w, h in GT_BOXES),
    "bbgt/{:06}.txt": "% bbGt version=3\n"
    + "".join("person {} {} {} {}".format(*p) + " 0" * 7 + "\n" for p in GT_BOXES),
    "kitti/{:06}.txt": "".join(
        f"Pedestrian 0 0 0 {x} {y} {x + w} {y + h}" + " 1" * 7 + "\n" for x, y, w, h in GT_BOXES
    ),
    "kaist/set00_V000_I{:05}.xml": "<annotation>"
    + "".join(KAIST.format(*p) for p in GT_BOXES)
    + "</annotation>",
    "pascal_text/{:06}.txt": "# PASCAL Annotation Version 1.00\nObjects with ground truth : 5\n"
    + "".join(f'Bounding box "PASperson" : ({x}, {y}) - ({x + w}, {y + h})\n' for x, y, w, h in GT_BOXES),
}


def time_call(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=2))


def write_labels(directory: Path, count: int) -> None:
    ids = range(1, count + 1)
    files = {name.format(id): text for name, text in PER_IMAGE.items() for id in ids}
    files["mot/gt/gt.txt"] = "".join(
        "{},1,{},{},{},{},1,1,1\n".format(id, *p) for id in ids for p in GT_BOXES
    )
    files["coco/labels.json"] = json.dumps(
        {
            "images": [{"id": id, "file_name": f"{id}.jpg"} for id in ids],
            "annotations": [{"image_id": id, "category_id": 1, "bbox": p} for id in ids for p in GT_BOXES],
        }
    )
    boxes = [{"tag": "person", "fbox": person, "vbox": person} for person in GT_BOXES]
    files["crowdhuman/annotation.odgt"] = "\n".join(
        json.dumps({"ID": str(id), "gtboxes": boxes}) for id in ids
    )
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    rows = np.array([[1, *person, 1, *person] for person in GT_BOXES], np.uint16)
    cells = np.array([{"cityname": "ulm", "im_name": f"{id}.png", "bbs": rows} for id in ids])
    scipy.io.savemat(directory / "citypersons.mat", {"anno_val": list(cells)}, do_compression=True)


def time_synthetic_files(directory: Path, count: int) -> dict[str, float]:
    write_labels(directory, count)
    times = {
        f"labels: {path.stem}": time_call(partial(load_dataset, path, sizes=SIZES))
        for path in sorted(directory.iterdir())
    }
    dataset, rng = load_dataset(directory / "mot"), np.random.default_rng(0)
    detections = [
        Boxes(convert_xywh_to_xyxy(rng.uniform(20, 200, (BOX_COUNT, 4))), rng.random(BOX_COUNT))
        for _ in range(count)
    ]
    frames = [
        FrameResult(str(sample.path), 0, None, 640, 480, boxes, sample.id)
        for sample, boxes in zip(dataset.samples, detections, strict=True)
    ]
    for format in ("jsonl", "csv", "coco", "mot"):
        write_results(frames, directory / "results", format)
        times[f"results: {format}"] = time_call(partial(load_results, directory / "results", dataset))
    times["all measures"] = time_call(lambda: Report.from_results("", dataset, detections).summarize())
    return times


def iter_caltech_rows(directory: Path) -> Iterator[Row]:
    with tarfile.open(DATA / "caltech" / "test-set-without-images.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    dataset, results, seq = (
        load_dataset(directory),
        directory / "res" / "ACF-Caltech",
        DATA / "seq" / "peds30.seq",
    )
    jpegs = [
        np.frombuffer(b"\xff\xd8\xff" + part, np.uint8)
        for part in seq.read_bytes().split(b"\xff\xd8\xff")[1:]
    ]
    command = [BINGPED, "evaluate", directory, results]
    tasks: dict[str, tuple[Callable[[], object], str, Callable[[], object]]] = {
        "labels: 66 `.vbb`, 4024 frames": (
            lambda: load_dataset(directory),
            "`scipy.io.loadmat` alone",
            lambda: [len(scipy.io.loadmat(file)) for file in directory.rglob("*.vbb")],
        ),
        "results: Caltech directory": (
            lambda: load_results(results, dataset),
            "`numpy.loadtxt` alone",
            lambda: [np.loadtxt(file, delimiter=",") for file in results.rglob("*.txt")],
        ),
        "30 frames of a `.seq`": (
            lambda: [frame.shape for frame in SeqVideo(seq)],
            "`cv2.imdecode` alone",
            lambda: [cv2.imdecode(jpeg, cv2.IMREAD_COLOR) is None for jpeg in jpegs],
        ),
        "`bingped evaluate`, start to exit": (
            lambda: subprocess.run(command, check=True, capture_output=True),
            "`scipy.io.loadmat` alone",
            lambda: [len(scipy.io.loadmat(file)) for file in directory.rglob("*.vbb")],
        ),
    }
    for name, (run_reader, reference_name, run_reference) in tasks.items():
        seconds, reference = time_call(run_reader), time_call(run_reference)
        comparison = {"beside": reference_name, "its ms": 1000 * reference, "ratio": seconds / reference}
        yield {"real Caltech files": name, "ms": 1000 * seconds, **comparison}


def main() -> None:
    with enter_temporary_directory():
        small, large = (time_synthetic_files(Path(str(n)), n) for n in (IMAGE_COUNT, 10 * IMAGE_COUNT))
        real = list(iter_caltech_rows(Path("caltech")))
    rows = [
        {
            "reading": name,
            f"{IMAGE_COUNT} images, ms": 1000 * small[name],
            f"{10 * IMAGE_COUNT} images, ms": 1000 * large[name],
            "ratio": large[name] / small[name],
        }
        for name in small
    ]
    note = (
        f"The best of two runs on one core of {describe_machine()}. Each image has 5 people and "
        f"{BOX_COUNT} result boxes."
    )
    save_page("readers", "Readers", note, format_markdown_table(rows), format_markdown_table(real))


if __name__ == "__main__":
    main()
