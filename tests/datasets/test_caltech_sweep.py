"""The Caltech commands of docs/bing-paper.md, on videos whose one person moves every frame."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from bingped.cli.main import app
from typer.testing import CliRunner

from bingped.boxes import geometry
from bingped.datasets import scenes

PAGE = Path(__file__).parents[2] / "docs" / "bing-paper.md"


def write_caltech(root, write_seq, write_vbb, frame_offset):
    """Labels `frame_offset` frames away from their images."""
    drawn_scenes = [scenes.draw_scene(seed, width=320, height=240, people=1) for seed in range(40)]
    for name, length in {"set00/V000": 300, "set06/V000": 90}.items():
        order = [drawn_scenes[0]]
        for frame in range(length):
            disjoint_scenes = [
                s for s in drawn_scenes if geometry.compute_pairwise_iou(s.xyxy, order[-1].xyxy).item() == 0
            ]
            order.append(disjoint_scenes[frame % len(disjoint_scenes)])
        boxes = [
            [(1, geometry.convert_xyxy_to_xywh(scene.xyxy)[0].astype(float), [0] * 4)] for scene in order
        ]
        write_vbb(root / "annotations" / f"{name}.vbb", ["person"], boxes[1 - frame_offset :][:length])
        (root / "videos" / name).parent.mkdir(parents=True)
        write_seq(root / "videos" / f"{name}.seq", [scene.image for scene in order[1:]])


def test_the_documented_commands_find_each_frames_own_person(tmp_path, monkeypatch, write_seq, write_vbb):
    monkeypatch.chdir(tmp_path)
    write_caltech(tmp_path / "caltech", write_seq, write_vbb, frame_offset=0)
    write_caltech(tmp_path / "slipped", write_seq, write_vbb, frame_offset=1)
    extra_options = {
        "sweep": ["--search-frames=0", "--timed-frames=1"],
        "detect": ["--jobs=1"],
        "evaluate": ["--json"],
    }
    block = re.search(r"## On the Caltech.*?```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    for _, *words in map(shlex.split, block.splitlines()):
        run = CliRunner().invoke(app, words + extra_options.get(words[0], []), catch_exceptions=False)
        assert run.exit_code == 0, run.stderr
    assert json.loads(run.stdout)["miss_rate"] < 50
    lowest_threshold_row = next(csv.DictReader(Path("table1/sweep.csv").read_text().splitlines()))
    assert float(lowest_threshold_row["recall"]) == 100
    assert float(lowest_threshold_row["log-average miss rate"]) < 50

    shifted_run = CliRunner().invoke(app, ["evaluate", "slipped", "results", "--json"])
    assert json.loads(shifted_run.stdout)["miss_rate"] == pytest.approx(100)
