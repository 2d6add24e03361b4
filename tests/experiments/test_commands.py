import csv
from dataclasses import replace

import cv2
import matplotlib
import numpy as np
import pytest
from bingped.cli.main import app
from typer.testing import CliRunner

from bingped import Boxes, Proposer, load_dataset
from bingped.datasets import scenes
from bingped.evaluation import find_subset, miss_rate_curve, proposal_overlaps
from bingped.experiments import timing
from bingped.experiments.baselines.opencv import SelectiveSearch
from bingped.experiments.bing_sweep import sweep_bing_threshold
from bingped.experiments.sweep import LOG_AVERAGE, Sweep
from bingped.runtime import parallel
from bingped.svm import SvmDetector
from frp import Detector
from frp.sweep import sweep_filter

QUICK = "--timed-frames=1", "--search-frames=0"


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def read_sweep_rows(directory):
    return list(csv.DictReader((directory / "sweep.csv").read_text().splitlines()))


def parse_table(page, heading):
    lines = page.partition(f"# {heading}\n\n")[2].partition("\n\n")[0].splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def small_dataset(tmp_path_factory):
    return scenes.write_dataset(tmp_path_factory.mktemp("small"), count=3, width=240, height=180, people=2)


@pytest.fixture(scope="module")
def street(data):
    full_run = load_dataset(data / "street")
    return replace(full_run, samples=[s for s in full_run.samples if s.size == (640, 480)][::6])


@pytest.fixture
def small_timing_frames(monkeypatch):
    monkeypatch.setattr(timing, "FRAME_SIZE", (160, 120))
    monkeypatch.setattr(timing, "LARGE_FRAME_SIZE", (320, 180))


@pytest.mark.parametrize("model", ["paper", "upright"])
def test_shared_work_gives_what_separate_runs_give(street, model):
    detector = SvmDetector.load(proposer=model)
    sweep = sweep_bing_threshold(street, detector, timed_frames=1, search_frames=0)
    assert sweep.rows[0]["windows"] > 3 * sweep.rows[-1]["windows"]
    images = [sample.image() for sample in street.samples]
    for row in sweep.rows[::2]:
        proposer = detector.proposer.with_options(threshold=row["threshold"])
        windows = [proposer(image, top=None) for image in images]
        detections = [
            detector.classify(image, boxes.xyxy) for image, boxes in zip(images, windows, strict=True)
        ]
        assert row["windows"] == pytest.approx(np.mean([len(boxes) for boxes in windows]))
        assert row["recall"] == proposal_overlaps(street, windows).recall()
        assert row[LOG_AVERAGE] == miss_rate_curve(street, detections).miss_rate


@pytest.mark.parametrize("stage", ["cfrp", "sfrp"])
def test_a_sweep_of_frp_gives_what_separate_runs_give(street, stage):
    rows = sweep_filter(street, Detector.load(), stage, [0.9, 0, 0.3], timed_frames=1).rows
    assert rows[0]["detections"] > rows[-1]["detections"]
    for row in rows:
        detector = Detector.load(mode="full", **{f"{stage}_threshold": row["threshold"]})
        detections = [detector(sample.image(), min_score=0) for sample in street.samples]
        assert row["detections"] == pytest.approx(np.mean([len(boxes) for boxes in detections]))
        assert row[LOG_AVERAGE] == pytest.approx(miss_rate_curve(street, detections).miss_rate)


def test_the_command_sweeps_frp(small_dataset, tmp_path):
    assert (
        run_command(
            "sweep", small_dataset, "--stage=CFRP", "--thresholds=0,1", "-o", tmp_path, *QUICK
        ).exit_code
        == 0
    )
    assert [float(row["threshold"]) for row in read_sweep_rows(tmp_path)] == [0, 1]


@pytest.mark.parametrize("command", [["sweep", "--thresholds=0", *QUICK], ["ablate", QUICK[0]]])
def test_every_and_jobs_select_frames_and_threads(small_dataset, small_timing_frames, monkeypatch, command):
    thread_counts, threaded_chain = set(), parallel.chain_in_threads

    def record_thread_count(work, tasks, jobs):
        thread_counts.add(jobs)
        return threaded_chain(work, tasks, jobs)

    monkeypatch.setattr(parallel, "chain_in_threads", record_thread_count)
    assert (
        " 2 frames at their own size" in run_command(*command, small_dataset, "--every=2", "--jobs=7").stdout
    )
    assert thread_counts == {7}


@pytest.mark.parametrize(("stage", "column"), [("bing", "windows"), ("cfrp", "after CFRP")])
def test_min_height_changes_the_searched_sizes(small_dataset, tmp_path, small_timing_frames, stage, column):
    counts = []
    for height in 20, 160:
        options = f"--stage={stage}", "--thresholds=0", f"--min-height={height}", "-o", tmp_path
        assert run_command("sweep", small_dataset, *options, *QUICK).exit_code == 0
        counts.append(float(read_sweep_rows(tmp_path)[0][column]))
    assert counts[0] > counts[1]


def test_the_best_row_of_the_papers_own_table_is_the_one_it_picks():
    table = {-0.05: 68, 0: 68, 0.005: 68, 0.01: 68, 0.02: 75.6, 0.04: 88.3}
    rows = [{"threshold": threshold, LOG_AVERAGE: rate} for threshold, rate in table.items()]
    assert Sweep("", rows, [], []).best["threshold"] == 0.01


def test_sweep_writes_the_table_and_pictures(small_dataset, tmp_path, small_timing_frames):
    run = run_command("sweep", small_dataset, "--thresholds", "99, -0.3", "--search-frames=1", "-o", tmp_path)
    assert run.stdout == (tmp_path / "sweep.md").read_text()
    low, high, hog = read_sweep_rows(tmp_path)
    assert (low["threshold"], high["windows"], high[LOG_AVERAGE]) == ("-0.3000", "0.0000", "100.0000")
    assert float(low["recall"]) > 50
    assert (high["search miss rate"], hog["method"]) == ("100.0000", "HOG sliding window")
    assert all(cv2.imread(str(tmp_path / name)).std() > 0 for name in ("sweep.png", "template.png"))


def test_selective_search_is_scored_on_all_frames_or_none_and_sees_each_once(
    small_dataset, tmp_path, small_timing_frames, monkeypatch
):
    samples, searched = load_dataset(small_dataset).samples, []
    people = {sample.image().tobytes(): sample.people for sample in samples}

    def search(self, bgr):
        """It finds the first person of each frame."""
        xyxy = people.get(bgr.tobytes(), np.empty((0, 4)))[:1]
        searched.extend(xyxy)
        return Boxes(xyxy, np.zeros(len(xyxy)))

    def sweep(*options):
        assert (
            run_command(
                "sweep", small_dataset, "--thresholds=0", "--timed-frames=1", "-o", tmp_path, *options
            ).exit_code
            == 0
        )
        return read_sweep_rows(tmp_path)[0]

    monkeypatch.setattr(SelectiveSearch, "__call__", search)
    assert "search miss rate" not in (row := sweep()) and float(row["search ms"]) > 0
    assert "ours, same frames" in sweep("--search-frames=2") and "search miss rate" not in sweep()
    full_run, later = sweep("--search-frames=ALL"), sweep()
    assert len(searched) == len(samples) and "ours, same frames" not in full_run
    assert full_run["search miss rate"] == later["search miss rate"]
    counted = [find_subset(load_dataset(small_dataset)).get_counted_mask(sample) for sample in samples]
    fraction = sum(boxes[0] for boxes in counted) / sum(boxes.sum() for boxes in counted)
    assert float(later["search recall"]) == pytest.approx(100 * fraction, abs=1e-3)


@pytest.mark.parametrize(
    ("command", "plot"),
    [
        (["sweep", "--thresholds=0,0.5", *QUICK], "time"),
        (["ablate", QUICK[0]], "miss-rate"),
        (["bench", *QUICK], "recall"),
    ],
)
def test_names_a_title_one_plot_and_every_kind_of_table(
    small_dataset, tmp_path, small_timing_frames, command, plot
):
    files = "--plot", tmp_path / "one.svg", "--table", tmp_path / "one.tex", "-o", tmp_path / "all"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run = run_command(
            *command, small_dataset, "--name=_Ours 50% $a$", "--title=*My* study", f"--curves={plot}", *files
        )
    assert run.stdout.startswith("# \\*My\\* study\n")
    svg = (tmp_path / "one.svg").read_text()
    assert "_Ours 50% $a$" in svg and "*My* study" in svg and svg.count('id="axes_') == 1
    assert r"\_Ours 50\% \$a\$" in (table := (tmp_path / "one.tex").read_text())
    (page,) = (tmp_path / "all").glob("*.md")
    assert page.with_suffix(".tex").read_text() == table
    assert page.with_suffix(".csv").read_text().splitlines()[1].startswith("_Ours 50% $a$,")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sweep", "--name=a", "--name=b", "--name=c"], "3 names"),
        (["ablate", "--name=plain"], "a unique name"),
        (["sweep", "--curves=time"], "needs --plot"),
        (["bench", "--no-detectors", "--curves=miss-rate", "--plot=a.png"], "choose from recall"),
        (["ablate", "--table=a.xlsx"], ".tex"),
        (["sweep", "--search-frames=-1"], "whole number or 'all'"),
        (["sweep", "--stage=cfrp", "--search-frames=all"], "belongs to --stage bing"),
    ],
)
def test_a_mistaken_option_is_named(small_dataset, arguments, cause):
    run = run_command(*arguments, small_dataset)
    assert (run.exit_code, cause in run.stderr, run.stdout) == (1, True, "")


@pytest.mark.parametrize("text", ["", "low", "0,nan", "0,05", "0,1;0,2"])
def test_thresholds_that_are_no_list_of_numbers(small_dataset, text):
    run = run_command("sweep", small_dataset, f"--thresholds={text}")
    assert (run.exit_code, "--thresholds needs numbers" in run.stderr) == (1, True)


@pytest.mark.parametrize("command", [["sweep"], ["bench", "--no-detectors"]])
def test_an_unwritable_output_is_an_error(small_dataset, command):
    run = run_command(*command, small_dataset, "-o", small_dataset / "below-a-file")
    assert (run.exit_code, "cannot be written" in run.stderr) == (1, True)


def test_without_contrib_the_baselines_are_skipped_and_named(small_dataset, monkeypatch):
    monkeypatch.delattr(cv2, "ximgproc")
    monkeypatch.delattr(cv2, "HOGDescriptor")
    run = run_command("sweep", small_dataset, "--thresholds=0", "--timed-frames=1")
    assert (run.exit_code, run.stderr.count("opencv-contrib-python-headless")) == (0, 2)
    assert "BING + SVM" in run.stdout


def test_bench_reports_the_recall_of_the_same_boxes(small_dataset, tmp_path, small_timing_frames):
    run = run_command("bench", small_dataset, "--no-detectors", "--search-frames=1", "-o", tmp_path)
    assert "--yolo" in run.stderr and "--intel" in run.stderr
    paper, _, search = parse_table(run.stdout, "Bench")
    ratio = float(search["ms, 640x480"]) / float(paper["ms, 640x480"])
    assert float(paper["times as fast as selective search, 640x480"]) == pytest.approx(ratio, rel=0.2)
    assert float(paper["ms, 1920x1080"]) > 0 and not search["ms, 1920x1080"]
    paper, _ = parse_table(run.stdout, "Proposers")
    labels = load_dataset(small_dataset)
    overlaps = proposal_overlaps(labels, [Proposer.load("paper")(s.image()) for s in labels.samples])
    assert float(paper["recall@100, IoU 0.7"]) == pytest.approx(overlaps.recall(100, 0.7), abs=0.05)
    assert (tmp_path / "bench.png").is_file()


def test_bench_without_a_data_set_says_that_it_draws_one(small_timing_frames):
    run = run_command("bench", *QUICK)
    assert all(words in run.stdout for words in ("drawn scenes", "bingped full", "HOG sliding window"))


def test_methods_take_turns_and_a_slow_one_gets_spread_frames():
    calls = []
    methods = {name: lambda frame, name=name: calls.append(f"{name}{frame}") for name in "ab"}
    timing.measure_median_times(methods, range(10), {"b": 2})
    assert " ".join(calls) == "a0 a0 a1 a2 a3 a4 b2 a5 a6 a7 a8 a9 b7"
