import json
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

from bingped import BingpedError, Proposer
from bingped.runtime.migration import FORMAT_VERSION, migrate_model
from bingped.runtime.model_file import SHIPPED_MODELS, locate_model, open_model
from bingped.runtime.settings import read_setting
from bingped.svm import SvmDetector
from frp import Detector


def rewrite_model(path, name="paper", header=(), **changes):
    """Save a shipped proposer in the current format, with these changes to its `header` and its arrays."""
    Proposer.load(name).to_file().save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    text = json.dumps(json.loads(arrays["header"].tobytes()) | dict(header))
    np.savez(path, **arrays | {"header": np.frombuffer(text.encode(), np.uint8)} | changes)
    return path


@pytest.mark.parametrize("name", ["paper", "default"])
def test_a_saved_model_gives_the_same_boxes(name, scene, tmp_path):
    original = Proposer.load(name)
    original.to_file().save(tmp_path / "copy.model")
    np.testing.assert_array_equal(
        Proposer.load(tmp_path / "copy.model")(scene.image).xyxy, original(scene.image).xyxy
    )


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind, names in SHIPPED_MODELS.items() for name in names]
)
def test_shipped_models_name_their_data_and_no_test_set(kind, name):
    with open_model(name, kind) as file:
        record = json.dumps(file.settings["training"])
    assert "inria" in record
    assert not any(test in record for test in ("inria-test", "street", "drive", "photos", "night"))


def test_a_pickle_in_a_model_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(BingpedError, match="damaged"):
        Proposer.load(rewrite_model(tmp_path / "m.npz", template=np.array([Payload()])))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"format_version": FORMAT_VERSION + 1}}, "newer"),
        ({"header": {"kind": "svm"}}, "kind 'svm'"),
        ({"header": {"settings": {}}}, "damaged"),
        ({"template": np.zeros((1, 8, 8))}, "damaged"),
        ({"template": np.array(["text"])}, "damaged"),
        ({"template": np.zeros((4, 16, 8))}, "damaged"),
        ({"template": np.full((1, 16, 8), np.nan)}, "damaged"),
        ({"template": np.eye(16, 8)[None]}, "mirror image"),
        ({"name": "default", "ranking_weights": np.zeros(2)}, "'ranking_weights' has shape"),
    ],
)
def test_an_invalid_model_is_rejected_by_name(tmp_path, changes, message):
    with pytest.raises(BingpedError, match=f"m.npz.*{message}"):
        Proposer.load(rewrite_model(tmp_path / "m.npz", **changes))


def test_a_damaged_file_never_gives_other_weights(tmp_path):
    content, path = locate_model("paper", "proposer").read_bytes(), tmp_path / "m.npz"
    expected = Proposer.load("paper").template
    for offset in range(0, len(content), 7):
        for damaged in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 0x55]) + content[offset + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(Proposer.load(path).template, expected)
            except BingpedError as error:
                assert "m.npz" in str(error)


@pytest.mark.parametrize("length", [1 << 30, 1 << 50, 1 << 70])
def test_an_array_that_declares_a_huge_shape_is_named(tmp_path, length):
    path = rewrite_model(tmp_path / "m.npz")
    with zipfile.ZipFile(path, "a") as archive, archive.open("extra.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(
            entry, {"descr": "<f4", "fortran_order": False, "shape": (length,)}
        )
    with pytest.raises(BingpedError, match=r"m\.npz: damaged"):
        Proposer.load(path)


def test_a_missing_model_lists_the_shipped_ones():
    with pytest.raises(BingpedError, match="default, upright, paper"):
        Proposer.load("defualt")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((kind, name) for kind, names in SHIPPED_MODELS.items() for name in names),
        ("detector", Path(__file__).parents[1] / "stored/detector-1.npz"),
        ("svm", Path(__file__).parents[1] / "stored/svm-0.2.0.npz"),
    ],
)
@pytest.mark.parametrize("error_type", [TypeError, AttributeError, RuntimeError, OSError])
def test_a_programming_error_is_not_reported_as_a_damaged_file(kind, name, error_type, tmp_path):
    with open_model(name, kind) as file:
        file.settings["training"] = {"another": "record"}
        file.save(tmp_path / "own.npz")
    with pytest.raises(error_type, match=r"^ours$"), open_model(tmp_path / "own.npz", kind):
        raise error_type("ours")


def iterate_altered_headers(value):
    """Copies of a header, each with one value of another type, one key missing or one too many."""
    yield from (other for other in (None, "text", 2, [], [None], {}) if other != value)
    if isinstance(value, dict):
        yield value | {"unknown": 1}
        for key in sorted(value.keys() - {"training"}):
            yield {name: item for name, item in value.items() if name != key}
            yield from (value | {key: other} for other in iterate_altered_headers(value[key]))


@pytest.mark.parametrize("is_current_format", [False, True])
def test_an_altered_header_loads_or_is_rejected_by_name(tmp_path, is_current_format):
    old_path = Path(__file__).parents[1] / "stored/proposer-1.npz"
    with np.load(rewrite_model(tmp_path / "m.npz") if is_current_format else old_path) as archive:
        arrays = {key: archive[key] for key in archive.files if not key.startswith(("mlp/", "cnn/"))}
    rejected_count = 0
    for header in iterate_altered_headers(json.loads(arrays["header"].tobytes())):
        np.savez(
            tmp_path / "m.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        )
        try:
            with open_model(tmp_path / "m.npz", "proposer") as file:
                Proposer.from_file(file)
        except BingpedError as error:
            assert "m.npz" in str(error)
            rejected_count += 1
    assert rejected_count > 60


@pytest.mark.parametrize(
    ("model_class", "kind", "keys"),
    [
        (Detector, "detector", ["thresholds", "min_score"]),
        (Detector, "detector", ["inference", "roi_crop", "planar"]),
        (Detector, "detector", ["proposer", "frame_network", "scale"]),
        (SvmDetector, "svm", ["fine", "pixels_per_cell"]),
    ],
)
def test_a_setting_of_another_type_is_named(model_class, kind, keys, tmp_path):
    with open_model(kind, kind) as file:
        reduce(getitem, keys[:-1], file.settings)[keys[-1]] = "text"
        file.save(tmp_path / "m.npz")
    with pytest.raises(BingpedError, match=f"m.npz: damaged.*'{keys[-1]}' is 'text', expected"):
        model_class.load(tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("expected", "valid", "invalid"),
    [
        (int, 2, 2.5),
        (float, 2, True),
        (bool, False, 0),
        (float | None, None, "2"),
        (tuple[float, float], (1, 2.5), [1, 2, 3]),
        (tuple[int, ...], (), [1, None]),
        (dict[str, int], {"a": 1}, {"a": []}),
    ],
)
def test_read_setting_checks_the_type(expected, valid, invalid):
    assert read_setting(json.loads(json.dumps({"key": valid})), "key", expected) == valid
    for settings in ({"key": invalid}, {}):
        with pytest.raises(ValueError, match="'key'"):
            read_setting(settings, "key", expected)


def test_migration_keeps_the_values_that_format_3_states():
    frame_network = {"scale": 0.5, "anchors": {"8": [[4, 4, 32]]}, "size_multiple": 32, "area_exponent": 0.22}
    settings = {"search": {"smallest_box_scale": 1.5}, "reranker": {"windows": 9, "crops": 3} | frame_network}
    migrate_model(3, "proposer", settings, {})
    assert settings == {
        "search": {"smallest_box_scale": 1.5, "max_levels": None},
        "reranker": {"mlp_top_k": 9, "cnn_top_k": 3},
        "frame_network": frame_network,
    }
