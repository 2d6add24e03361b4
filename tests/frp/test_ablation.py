import csv

import pytest
from bingped.cli.main import app
from typer.testing import CliRunner

from bingped import load_dataset
from bingped.evaluation import miss_rate_curve
from frp import Detector

MODES = "baseline", "plain", "compact", "full"


def test_each_row_equals_a_separate_run_of_its_mode(data, tmp_path):
    # High thresholds make each filter change the miss rate.
    model, path = Detector.load(cfrp_threshold=0.6, sfrp_threshold=0.8), tmp_path / "m.npz"
    model.to_file(model.proposer.to_file()).save(path)
    options = [f"--detector={path}", "--every=16", "--min-height=48", "--timed-frames=1", "-o", str(tmp_path)]
    result = CliRunner().invoke(app, ["ablate", str(data / "drive"), *options])
    assert result.exit_code == 0, result.output
    assert (tmp_path / "ablation.png").read_bytes().startswith(b"\x89PNG")
    rows = {
        row["detector"]: row for row in csv.DictReader((tmp_path / "ablation.csv").read_text().splitlines())
    }

    dataset, expected = load_dataset(data / "drive")[::16], []
    for mode in MODES:
        detector = Detector.load(path, mode=mode, min_height=48)
        detections = [detector(sample.image(), min_score=0) for sample in dataset]
        expected.append(miss_rate_curve(dataset, detections).miss_rate)
    assert len(set(expected)) == len(MODES)  # Otherwise rows could be swapped unnoticed.
    assert [float(rows[mode]["miss rate"]) for mode in MODES] == pytest.approx(expected, abs=1e-3)
    assert int(rows["full"]["parameters"]) > int(rows["compact"]["parameters"])
