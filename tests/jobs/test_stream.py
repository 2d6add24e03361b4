import json
import shutil
import signal
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import pytest

from bingped import BingpedError, Boxes, read_frames
from bingped.frames import frame_queue, network
from bingped.frames.video import read_header
from bingped.jobs.job import Job
from bingped.jobs.runner import Runner
from frp import PeopleCounter

FIRST_BURST = 150


@pytest.fixture
def camera(small_frame):
    """An MJPEG camera on loopback. After a burst it is silent until `resume_event` is set, then endless."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for n in range(10**9):
                    if n >= FIRST_BURST:
                        server.resume_event.wait()
                    time.sleep(server.pause)
                    jpeg = cv2.imencode(".jpg", small_frame(n))[1].tobytes()
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(head + jpeg + b"\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.resume_event, server.pause = threading.Event(), 0
        server.url = f"http://127.0.0.1:{server.server_port}/live"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.resume_event.set()
        server.shutdown()


def test_results_appear_frame_by_frame_and_ctrl_c_finishes_the_files(camera, start, wait_for_bytes):
    url = camera.url.replace("//", "//me:secret@")
    process = start(
        "bingped", "extract", url, "--top", 1, "--every", 10, "-o", "out.json", "--draw", "out.mp4"
    )
    wait_for_bytes("out.json", 200)  # Far less than a buffer's worth, while the camera is silent.
    process.send_signal(signal.SIGINT)
    message = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "lost" not in message, message  # It did not wait for the stall.
    results = json.loads(Path("out.json").read_text())
    assert {entry["image_id"] for entry in results} <= {f"{camera.url}#{n}" for n in range(0, 150, 10)}
    assert read_header(Path("out.mp4")).frames == len(results)
    assert "secret" not in message


def test_end_stops_an_endless_stream(camera, bingped):
    camera.resume_event.set()
    lines = map(json.loads, bingped("extract", camera.url, "--start", 2, "--end", 5).stdout.splitlines())
    frames, times = zip(*((line["frame"], line["time"]) for line in lines), strict=True)
    assert frames == (2, 3, 4)
    assert 0 < times[0] < times[1] < times[2]


def test_motion_jpeg_is_timed_by_its_arrival(camera):
    camera.pause = 0.1
    *_, last = read_frames(camera.url, end=7)
    assert last.time > 0.4  # At FFmpeg's 25 frames a second it would be 0.24.


@pytest.mark.parametrize(("name", "header"), [("out.jsonl", 0), ("out.csv", 1)])
def test_starting_again_adds_to_the_output(camera, bingped, name, header):
    arguments = "extract", camera.url, "--end", 3, "--top", 1, "-o", name
    bingped(*arguments)
    first = Path(name).read_text()
    Path(name).write_text(first[:-1])  # As a power cut leaves it.
    assert "Adding to" in bingped(*arguments).stderr
    assert Path(name).read_text().startswith(first)
    assert len(Path(name).read_text().splitlines()) == header + 6
    bingped(*arguments, "--overwrite")
    assert len(Path(name).read_text().splitlines()) == header + 3


def test_what_cannot_be_added_to_is_kept(camera, bingped):
    for name in ("out.csv", "people.csv", "out.mp4"):
        Path(name).write_text("last night's")
    result = bingped(
        "track", camera.url, "--end", 3, "-o", "out.csv", "--people", "people.csv", "--draw", "out.mp4"
    )
    for name in ("out.csv", "people.csv", "out.mp4"):
        assert Path(name).read_text() == "last night's"
        assert (new := name.replace(".", ".new.")) in result.stderr and Path(new).stat().st_size


def test_live_counts_are_on_disk_before_the_job_ends(camera, bingped, monkeypatch):
    def read_rows():
        return Path("counts.new.csv").read_text().splitlines()

    snapshots, finish = [], PeopleCounter.finish
    monkeypatch.setattr("bingped.jobs.count_report._LIVE_DELAY", 0.5)
    monkeypatch.setattr(PeopleCounter, "finish", lambda self: snapshots.append(read_rows()) or finish(self))
    Path("counts.csv").write_text("last night's")
    counting = "--line", "a=9,0,9,50", "--counts", "counts.csv", "--interval", 2
    bingped("track", camera.url, "--fps", 1, "--end", 6, *counting)
    assert len(read_rows()) == 4 and snapshots == [read_rows()[:3]]
    assert Path("counts.csv").read_text() == "last night's"


def test_two_live_jobs_cannot_share_a_file(camera):
    job = Job([camera.url], Path("out.jsonl"), end=1)

    def find(image):
        with pytest.raises(BingpedError, match="another bingped job"):
            Runner(job)(find)
        return Boxes.empty()

    assert Runner(job)(find).frame_count == 1


def predict_slowly(image):
    time.sleep(0.02)
    return Boxes.empty()


def test_a_job_that_falls_behind_drops_frames_and_says_so(camera, monkeypatch, progress_log):
    monkeypatch.setattr(frame_queue, "MAX_LAG_S", 0.05)
    summary = Runner(Job([camera.url], Path("out.jsonl"), end=100), progress_log)(predict_slowly)
    frames = [json.loads(line)["frame"] for line in Path("out.jsonl").read_text().splitlines()]
    assert summary.dropped_count == 100 - len(frames) > 0
    assert frames == sorted(frames) and frames[-1] == 99
    assert sum("dropped" in line for line in progress_log) == 1


def test_a_stalled_stream_is_opened_again(camera, monkeypatch, progress_log):
    monkeypatch.setattr(network, "TIMEOUT_S", 0.5)
    job = Job([camera.url], Path("out.jsonl"), start=FIRST_BURST, end=FIRST_BURST + 1)
    assert Runner(job, progress_log)(predict_slowly).frame_count == 1
    assert "silent for 0.5 s" in progress_log[0] and "connected again" in progress_log[1]
    assert json.loads(Path("out.jsonl").read_text())["time"] > 0.5


def test_a_file_behind_a_url_is_read_whole_and_once(monkeypatch):
    monkeypatch.setattr(frame_queue, "MAX_LAG_S", 0)
    shutil.copy(Path(__file__).parents[1] / "frames" / "videos" / "plain.mp4", "clip.mp4")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        frames = list(read_frames(f"http://127.0.0.1:{server.server_port}/clip.mp4"))
        server.shutdown()
    assert [frame.time for frame in frames] == [frame.time for frame in read_frames("clip.mp4")]


def test_a_camera_is_opened_by_index_and_losing_it_is_an_error(bingped, monkeypatch, video):
    requested, real = [], cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: requested.append(index) or real(video))
    result = bingped("extract", 2, "--every", 1000, "--reconnect", 0, status=1)
    assert requested == [2] and json.loads(result.stdout.splitlines()[-1])["frame"] == 2000
    assert "lost after 2400 frames" in result.stderr
