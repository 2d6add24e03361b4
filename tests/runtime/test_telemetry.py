"""The libraries that run networks report to their makers unless they are stopped."""

import pickle
import re
from pathlib import Path

import pytest

from bingped import Proposer

ROOT = Path(__file__).parents[2]


def test_a_bare_import_shows_in_the_home_folder(left_at_home):
    if not left_at_home("import onnxruntime"):
        pytest.skip("this ONNX Runtime has no telemetry, so the tests below show nothing")
    assert left_at_home("import bingped, onnxruntime") == []


def test_the_command(left_at_home, scene_photo):
    assert left_at_home("from bingped.cli.main import main; main()", "detect", scene_photo) == []


def test_a_worker_that_is_only_handed_a_pickle(left_at_home, scene_photo, tmp_path):
    """As Dask's are, and a DataLoader's."""
    (tmp_path / "pickle").write_bytes(pickle.dumps(Proposer.load()))
    program = """
import pickle, sys
assert len(pickle.load(open(sys.argv[1], "rb"))(sys.argv[2])) and "onnxruntime" in sys.modules
"""
    assert left_at_home(program, tmp_path / "pickle", scene_photo) == []


def test_the_exporter(left_at_home):
    pytest.importorskip("torch")
    assert left_at_home("import bingped.training.proposer.export") == []


def test_no_module_imports_them_by_itself():
    directories = "bingped", "frp", "cli", "models", "benchmarks", "examples"
    direct = re.compile(r"^\s*(import|from) (onnxruntime|openvino)\b", re.MULTILINE)
    sources = [path for directory in directories for path in (ROOT / directory).rglob("*.py")]
    # This example runs without bingped, so it turns the telemetry off itself.
    standalone = ROOT / "examples/run_onnx.py"
    assert [path for path in sources if direct.search(path.read_text())] == [standalone]
    assert all(name in standalone.read_text() for name in ("ORT_DISABLE_TELEMETRY", "openvino_telemetry"))
