"""CityPersons' anno_train.mat and anno_val.mat. Its JSON export is read as COCO."""

from pathlib import Path

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.dataset import Dataset
from bingped.datasets.parsing.directories import filter_by_suffix
from bingped.datasets.parsing.matfile import read_mat
from bingped.datasets.parsing.text import wrap_field_errors, wrap_read_errors
from bingped.datasets.request import Request
from bingped.datasets.samples import compute_visibility, make_sample

RANK = 15
LAYOUT = r"(annotations?/)?anno_[^/]+\.mat"
_CLASSES = ("ignore region", "pedestrian", "rider", "sitting person", "other person", "group")


def find(files: list[Path], root: Path) -> list[Path]:
    """The named .mat file, or in a directory those named `anno*`, since results are saved as .mat too."""
    return [file for file in filter_by_suffix(files, ".mat") if file == root or file.name.startswith("anno")]


def has_images(files: list[Path], root: Path) -> bool:
    """Whether the directory of Cityscapes images is in `root`."""
    return (root / "leftImg8bit").is_dir() or (root / "images").is_dir()


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each image. Every class but pedestrian is an ignore region."""
    file = request.select_single_file(files)
    with wrap_field_errors(file, "CityPersons labels"):
        variables = {name: cells for name, cells in read_mat(file).items() if name.startswith("anno")}
        if len(variables) != 1:
            raise ValueError("it needs one variable such as anno_val_aligned")
        [(variable, cells)] = variables.items()
        images = [image for [image] in cells]
        names = [f"{image.get('cityname') or image['city_name']}/{image['im_name']}" for image in images]
        tables = [i["bbs"].reshape(len(i["bbs"]) if i["bbs"].size else 0, 10) for i in images]
    flags = request.get_flags_by_id(dict(enumerate(_CLASSES)))
    people = [id for id in flags if not flags[id]]
    paths = request.images.find_listed_images(file, names, "train" if "train" in variable else "val")
    samples = []
    # The ids are those of val_gt.json, which submitted results use.
    for id, (path, rows) in enumerate(zip(paths, tables, strict=True), 1):
        with wrap_read_errors(file, "CityPersons labels"):
            visibility = rows[:, 6:].any(axis=1) * compute_visibility(rows[:, 1:5], rows[:, 6:])
        ignore = (rows[:, :1] != people).all(axis=1)
        samples.append(make_sample(file, id, path, convert_xywh_to_xyxy(rows[:, 1:5]), ignore, visibility))
    return Dataset(str(file), samples, format="CityPersons", protocol="citypersons")
