"""Converting older model files to the current format. No other module knows their keys or defaults."""

from typing import Any

import numpy as np

from bingped.runtime.settings import Settings

# Any new setting or array needs a new version: an older reader would skip it, and so give wrong boxes.
FORMAT_VERSION = 4

# The values that formats 1 to 3 imply where a file states none, under their old keys.
_SEARCH_DEFAULTS = {"levels": None, "smallest_box_scale": 1}
_FRAME_NETWORK_DEFAULTS = {
    "anchors": {
        "16": [[0, 0, 26], [8, 0, 26], [0, 8, 26], [8, 8, 26], [0, 4, 52], [8, 4, 52], [4, 4, 90]],
        "32": [[-4, 4, 130], [12, 4, 130], [4, 4, 220]],
    },
    "size_multiple": 16,
    "area_exponent": 0.125,
}
_CROP_DEFAULTS = {
    "width": 32,
    "height": 64,
    "person": 50,
    "stretch": 0,
    "aspect": 0.38,
    "planar": True,
    "brightened": False,
    "standardised": False,
    "repeat": 1,
}
_PROCEDURE_DEFAULTS = {
    "crop": {},
    "windows": 700,
    "crops": 60,
    "scale": 0,
    "distinct_overlap": 0.6,
    "promising": 0.005,
    "fewest": 12,
    "most": 80,
    "doubtful": [-1.0, 1000.0],
    "overlap": 0.45,
    "nested_overlap": 0.85,
    "ceiling": [3.0, 2.0],
}
_SVM_DEFAULTS = {"passes": [["coarse", 1000], ["fine", 100], ["fine", 30]], "second_looks": 0}
_HOG_WINDOW_DEFAULTS = {"colour": False, "coarser": [], "color_features": False}
# Format 1 has weights for only the first of a detector's score features.
_SCORE_FEATURE_COUNT = 7

# Old keys, and the current ones.
_PROCEDURE_KEYS = {
    "crop": "roi_crop",
    "windows": "min_mlp_top_k",
    "crops": "min_cnn_top_k",
    "scale": "min_frame_scale",
    "distinct_overlap": "proposal_nms_iou",
    "promising": "proposal_score_threshold",
    "fewest": "min_proposals",
    "most": "max_proposals",
    "doubtful": "flip_tta_logit_range",
    "overlap": "nms_iou",
    "nested_overlap": "nms_iomin",
    "ceiling": "size_penalty",
}
_CROP_KEYS = {"person": "box_height", "brightened": "adjust_gamma", "standardised": "standardize"}
_HOG_WINDOW_KEYS = {
    "cell": "pixels_per_cell",
    "person": "box_height",
    "colour": "color_gradients",
    "coarser": "extra_cell_sizes",
}
_PROPOSER_ARRAYS = {"ranking": "ranking_weights", "merging": "fusion_weights", "repeats": "soft_nms_weights"}
_MOBILENET_MODULES = {
    "trunk": "backbone",
    "detail": "lateral_fine",
    "meaning": "lateral_coarse",
    "small": "head16",
    "large": "head32",
    "whole": "box_head",
    "halves": "half_head",
}


def migrate_model(version: int, kind: str, settings: Settings, arrays: dict[str, np.ndarray]) -> None:
    """Convert `settings` and `arrays`, of a model of `kind` in format `version`, in place."""
    if version >= FORMAT_VERSION:
        return
    if kind == "proposer":
        _migrate_proposer(settings, arrays, "")
        return
    if kind == "detector":
        _migrate_detector(settings, arrays)
    else:
        _migrate_svm(settings)
    # Format 1 embeds no proposer. An SVM names one, and `default` was the name of today's `upright`.
    if settings.get("proposer", "default") == "default":
        settings["proposer"] = "upright"
    elif isinstance(settings["proposer"], dict):
        _migrate_proposer(settings["proposer"], arrays, "proposer/")


def migrate_weight_name(name: str) -> str:
    """The torch name of the weight `name` in an ONNX graph. Only fine-tuning reads those names."""
    module, separator, suffix = name.partition(".")
    return _MOBILENET_MODULES.get(module, module) + separator + suffix


def _migrate_proposer(settings: Settings, arrays: dict[str, np.ndarray], prefix: str) -> None:
    settings["search"] = _rename_keys(_SEARCH_DEFAULTS | settings["search"], {"levels": "max_levels"})
    if "reranker" not in settings:
        return
    reranker = dict(settings["reranker"])
    settings["reranker"] = {"mlp_top_k": reranker.pop("windows"), "cnn_top_k": reranker.pop("crops")}
    if "scale" in reranker:
        settings["frame_network"] = _FRAME_NETWORK_DEFAULTS | reranker
    for key in [key for key in arrays if key.startswith(prefix)]:
        name = key.removeprefix(prefix).replace("mlp/rest.", "mlp/layers.")
        arrays[prefix + _PROPOSER_ARRAYS.get(name, name)] = arrays.pop(key)


def _migrate_detector(settings: Settings, arrays: dict[str, np.ndarray]) -> None:
    inference = _rename_keys(_PROCEDURE_DEFAULTS | settings.pop("procedure", {}), _PROCEDURE_KEYS)
    settings["inference"] = inference | {"roi_crop": _migrate_crop(inference["roi_crop"])}
    settings["classifier_crop"] = _migrate_crop(settings.pop("clip", {"repeat": 2}))
    settings["parameter_counts"] = settings.pop("parameters")
    # In format 1, CFRP's score is the classifier's alone, so both have one threshold.
    thresholds = {"gate": settings["thresholds"]["cfrp"]} | settings["thresholds"]
    settings["thresholds"] = _rename_keys(thresholds, {"cfrp": "classifier_cfrp", "gate": "cfrp"})
    arrays.setdefault("cfrp_weights", np.array([0, 1, 0], np.float32))
    for key in [key for key in arrays if key.startswith("weights/")]:
        arrays[key] = np.pad(arrays[key], (0, _SCORE_FEATURE_COUNT - len(arrays[key])))


def _migrate_svm(settings: Settings) -> None:
    settings |= _SVM_DEFAULTS | settings
    settings["rescore_count"] = settings.pop("second_looks")
    for name in {name for name, _ in settings["passes"]}:
        settings[name] = _rename_keys(_HOG_WINDOW_DEFAULTS | settings[name], _HOG_WINDOW_KEYS)


def _migrate_crop(crop: Settings) -> Settings:
    return _rename_keys(_CROP_DEFAULTS | crop, _CROP_KEYS)


def _rename_keys(settings: dict[str, Any], new_keys: dict[str, str]) -> Settings:
    return {new_keys.get(key, key): value for key, value in settings.items()}
