import csv
import pickle
import shutil
from itertools import count
from pathlib import Path

import cv2
import motmetrics
import numpy as np
import pytest

import frp
from bingped import BingpedError, Boxes, read_frames
from bingped.datasets.scenes import draw_scene
from bingped.jobs import tracking
from bingped.jobs.checkpoints import dump_tracker, load_tracker
from bingped.jobs.job import Job
from bingped.jobs.journal import Journal
from bingped.jobs.runner import Runner

FRAMES = 24


@pytest.fixture(scope="session")
def street():
    """Two people, and a camera that pans by a pixel a frame."""
    image = draw_scene(0, 360, 240, 2).image
    return [image[:, n : n + 320].copy() for n in range(FRAMES)]


@pytest.fixture
def clip(write_video, street):
    return write_video("clip.mp4", street, crf="15")


@pytest.fixture
def sequence(street):
    Path("SEQ-01/img1").mkdir(parents=True)
    Path("SEQ-01/seqinfo.ini").write_bytes(b"\xef\xbb\xbf[Sequence]\r\nimDir='img1'\r\nframerate = 4\r\n")
    for number, image in enumerate(street[:8], 1):
        cv2.imwrite(f"SEQ-01/img1/{number:06}.png", image)
    return "SEQ-01"


@pytest.mark.parametrize("is_online", [False, True])
def test_the_command_gives_the_python_trackers_people(bingped, parse_jsonl, clip, is_online):
    result = bingped("track", clip, "--every", 2, "--people", "people.csv", *["--online"] * is_online)
    tracker = frp.Tracker.load(fps=5)
    expected = [tracker(frame, time=frame.time) for frame in read_frames(clip, every=2)]
    if not is_online:
        refiner = frp.TrackRefiner(5, tracker.detector.min_score)
        expected = [boxes for raw in expected for boxes in refiner.update(raw, (320, 240))] + refiner.finish()
    times = {}
    for line, people in zip(parse_jsonl(result), expected, strict=True):
        assert line["ids"] == people.ids.tolist()
        assert np.allclose(np.reshape(line["boxes"], (-1, 4)), people.xyxy, atol=0.006)
        for id in line["ids"]:
            times.setdefault(id, []).append(line["time"])
    rows = csv.DictReader(Path("people.csv").read_text().splitlines())
    assert [(r["source"], int(r["id"]), float(r["first_time"]), float(r["last_time"])) for r in rows] == [
        ("clip.mp4", id, times[id][0], times[id][-1]) for id in sorted(times)
    ]
    assert f"Saw {len(times)} people, and at most {max(map(len, expected))} at once" in result.stderr


def test_a_sequence_is_a_video_and_every_text_format_has_its_ids(bingped, parse_jsonl, sequence):
    rows_by_frame = parse_jsonl(bingped("track", sequence, "--draw", "out.mp4"))
    assert [(line["source"], line["frame"], line["time"]) for line in rows_by_frame] == [
        (sequence, n, n / 4) for n in range(8)
    ]
    assert [frame.time for frame in read_frames("out.mp4")] == [n / 4 for n in range(8)]
    ids = [(line["frame"], id) for line in rows_by_frame for id in line["ids"]]
    rows = csv.DictReader(bingped("track", sequence, "--format", "csv").stdout.splitlines())
    assert [(int(row["frame"]), int(row["id"])) for row in rows] == ids != []
    bingped("track", f"{sequence}/img1", "--format", "mot", "-o", "out.txt")
    assert list(motmetrics.io.loadtxt("out.txt").index) == [(frame + 1, id) for frame, id in ids]


def test_a_sequences_missing_frame_is_named_and_shifts_no_other(bingped, parse_jsonl, sequence):
    Path("SEQ-01/img1/000003.png").unlink()
    result = bingped("track", sequence, status=1)
    assert [line["frame"] for line in parse_jsonl(result)] == [0, 1, 3, 4, 5, 6, 7]
    assert "000003.png" in result.stderr


def test_concurrent_videos_give_the_bytes_of_one_job(bingped, clip, sequence, monkeypatch):
    shutil.copy(clip, "other.mp4")
    arguments = "track", clip, "missing.mp4", sequence, "other.mp4", "--end", 18

    def run(name, jobs):
        out = bingped(*arguments, "--jobs", jobs, "--people", f"{name}.csv", "--draw", name, status=1).stdout
        return out, Path(f"{name}.csv").read_text(), Path(name, "other.mp4").read_bytes()

    one, threads = run("one", 1), run("threads", 3)
    monkeypatch.setattr("bingped.jobs.runner._MIN_FRAMES_PER_PROCESS", 1)
    assert one == threads == run("forks", 2)
    assert one[1].count("other.mp4,1,") == one[1].count("clip.mp4,1,") == 1


def test_a_second_job_decodes_a_single_video(bingped, clip):
    assert bingped("track", clip, "--jobs", 1).stdout == bingped("track", clip, "--jobs", 2).stdout


@pytest.mark.parametrize(
    ("jobs", "join", "journaled_count", "resumed_count"),
    [(1, False, 3, 0), (1, False, 17, 14), (2, False, 27, 24), (2, False, 40, 38), (2, True, 26, 21)],
)
def test_an_interrupted_job_resumes_to_the_same_bytes(
    clip, monkeypatch, jobs, join, journaled_count, resumed_count
):
    monkeypatch.setattr(tracking, "_CHECKPOINT_INTERVAL", 7)
    monkeypatch.setattr(tracking, "_MAX_CHECKPOINT_BYTES_PER_FRAME", 10**9)
    shutil.copy(clip, "other.mp4")
    detector, frame_counter, append_outcome = frp.Detector.load(), count(1), Journal.append_outcome

    def run_job(name):
        outputs = {
            "output": Path(f"{name}.jsonl"),
            "people": Path(f"{name}.csv"),
            "counts": Path(f"{name}-n.csv"),
        }
        options = {"jobs": jobs, "join": join, "zones": {"all": "0,0,320,240"}}
        runner = Runner(Job([clip, "other.mp4"], **outputs, **options, track=True, resume=True))
        return runner(detector, tracker=frp.Tracker), [path.read_text() for path in outputs.values()]

    def append_and_interrupt(journal, outcome):
        append_outcome(journal, outcome)
        if next(frame_counter) == journaled_count:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "append_outcome", append_and_interrupt)
        run_job("interrupted")
    (statistics, files), (_, expected) = run_job("interrupted"), run_job("uninterrupted")
    assert (statistics.resumed_count, files) == (resumed_count, expected)


def test_a_checkpoint_holds_no_model_and_runs_no_code(street):
    tracker = frp.Tracker(detector := frp.Detector.load())
    tracker(street[0])
    assert len(dump_tracker(tracker, detector)) < len(pickle.dumps(detector)) / 10
    for forbidden_global in (print, Boxes.empty):
        with pytest.raises(BingpedError, match="no part of a tracker"):
            load_tracker(pickle.dumps(forbidden_global), detector)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--counts", "counts.csv"], "--line or --zone"),
        (["--line", "a=900,0,900,99"], "clip.mp4: line 'a' is outside"),
        (["--join", "--end", 5], "whole files"),
        (["--people", "people.xlsx"], "CSV"),
        (["--people", "a.csv", "-o", "a.csv"], "two outputs"),
        (["--reconnect", 5], "for a camera or stream"),
    ],
)
def test_invalid_options_are_named(bingped, clip, options, cause):
    assert cause in bingped("track", clip, *options, status=1).stderr


@pytest.mark.parametrize("options", [["--line", "0,0,9,9"], ["--zone", "a=0,0,9,9", "--zone", "a=1,1,9,9"]])
def test_a_shape_needs_a_unique_name(bingped, clip, options):
    assert options[0] in bingped("track", clip, *options, status=2).stderr


def test_help_is_in_sections_and_offers_only_valid_options(bingped):
    text = bingped("track", "--help").stdout
    assert text.index("\nCounting:") < text.index("  --zone NAME") < text.index("\nFrames:")
    assert "svm" not in text and "--images" not in text


@pytest.fixture(scope="session")
def sliding_frames(street):
    """The two people move right by 6 px a frame, from x below 320 to x above it."""
    return [np.pad(street[0], ((0, 0), (x, 320 - x), (0, 0)), mode="edge") for x in range(0, 320, 6)]


def test_lines_and_zones_are_in_every_output(bingped, write_video, sliding_frames):
    write_video("walk.mp4", sliding_frames, crf="15")
    shapes = "--line", "Tür, Ost=320,0,320,240", "--zone", "east=320,0,640,240"
    outputs = "--counts", "counts.csv", "--people", "people.csv", "--draw", "out.avi"
    summary = bingped("track", "walk.mp4", *shapes, *outputs, "--interval", 2).stderr
    assert (
        "Saw 2 people" in summary and "Tür, Ost: 2 in, 0 out." in summary and "east: 2 in, 0 out;" in summary
    )
    counts, people = (
        list(csv.DictReader(Path(name).read_text("utf-8").splitlines())) for name in outputs[1:4:2]
    )
    assert [(row["name"], float(row["start_time"]), float(row["end_time"])) for row in counts] == [
        (name, start, end) for start, end in ((0, 2), (2, 4), (4, 5.4)) for name in ("Tür, Ost", "east")
    ]
    x1, _, x2, _ = draw_scene(0, 360, 240, 2).xyxy.T
    expected_seconds = sorted(5.4 - (320 - (x1 + x2) / 2) / 60)
    assert sorted(float(row["east_seconds"]) for row in people) == pytest.approx(expected_seconds, abs=0.2)
    assert sum(float(row["seconds"] or 0) for row in counts) == pytest.approx(sum(expected_seconds), abs=0.4)
    blue, green, red = next(read_frames("out.avi")).image[60, 320].tolist()
    assert min(green, red) > 200 > blue


@pytest.mark.parametrize("every", [1, 4])
def test_joined_files_give_the_result_of_the_whole_video(
    bingped, parse_jsonl, write_video, sliding_frames, every
):
    Path("parts").mkdir()
    for name, part in (("whole", np.s_[:]), ("parts/9", np.s_[:20]), ("parts/10", np.s_[20:])):
        write_video(f"{name}.mp4", sliding_frames[part], crf="0")
    options = "--every", every, "--line", "door=320,0,320,240"
    expected = bingped("track", "whole.mp4", *options)
    actual = bingped("track", "parts", "--join", *options, "--draw", "out.mp4")
    for line, expected_line in zip(parse_jsonl(actual), parse_jsonl(expected), strict=True):
        assert [line[key] for key in ("frame", "time", "ids")] == [
            expected_line[key] for key in ("frame", "time", "ids")
        ]
        np.testing.assert_allclose(line["boxes"], expected_line["boxes"], atol=0.02)
    assert "door: 2 in" in actual.stderr and len(list(read_frames("out.mp4"))) == len(parse_jsonl(actual))


@pytest.mark.parametrize("directory", ["SEQ/img1", "frames"])
def test_file_names_number_the_frames_without_seqinfo(bingped, street, directory):
    Path(directory).mkdir(parents=True)
    for number in range(90, 94):
        cv2.imwrite(f"{directory}/{number:06}.png", street[0])
    rows = bingped("track", directory.split("/")[0], "--format", "mot").stdout.splitlines()
    assert {int(row.split(",")[0]) for row in rows} == {90, 91, 92, 93}


def test_sparse_numeric_names_are_consecutive_frames(bingped, parse_jsonl, street):
    Path("frames").mkdir()
    for time_of_day in (120058, 120059, 120100):
        cv2.imwrite(f"frames/{time_of_day}.png", street[0])
    assert [line["time"] for line in parse_jsonl(bingped("track", "frames", "--fps", 1))] == [0, 1, 2]
