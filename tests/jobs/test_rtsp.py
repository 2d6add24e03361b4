"""Against MediaMTX, a real RTSP server, on loopback."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import av
import pytest

from bingped import Boxes
from bingped.jobs.job import Job
from bingped.jobs.runner import Runner

pytestmark = pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx, from conda-forge")

FPS = 50


class Camera:
    """The server, and a thread that sends it H.264 whenever it is up."""

    def __init__(self, frame):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url = f"rtsp://me:SECRET@{self.address}/live"
        user = {"user": "me", "pass": "SECRET", "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": self.address,
            "rtspTransports": ["tcp"],
            "authInternalUsers": [user],
            "paths": {"live": {}},
        }
        Path("mediamtx.yml").write_text(json.dumps(settings))
        self.sending, self.closed = threading.Event(), False
        self.sender = threading.Thread(target=self._send, args=[frame])

    def start(self):
        self.sending.clear()
        self.server = subprocess.Popen(["mediamtx", "mediamtx.yml"], stdout=subprocess.DEVNULL)

    def kill(self):
        self.server.kill()
        self.server.wait()

    def _send(self, frame):
        while not self.closed:
            time.sleep(0.02)
            tcp = {"rtsp_transport": "tcp"}
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", container_options=tcp) as output:
                stream = output.add_stream("libx264", FPS, {"tune": "zerolatency", "g": "5"})
                stream.cctx.height, stream.cctx.width = frame(0).shape[:2]
                for n in count():
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(frame(n), "bgr24")))
                    self.sending.set()
                    time.sleep(1 / FPS)
                    if self.closed:
                        break


@pytest.fixture
def camera(small_frame):
    camera = Camera(small_frame)
    camera.start()
    camera.sender.start()
    try:
        assert camera.sending.wait(60)
        yield camera
    finally:
        camera.closed = True
        camera.kill()
        camera.sender.join()


def test_a_server_that_is_killed_and_restarted_is_read_on(camera, progress_log):
    calls = count()

    def find(image):
        if next(calls) == 10:
            camera.kill()
            time.sleep(0.5)
            camera.start()
        elif any("connected again" in line for line in progress_log):
            run.stream.stop()
        return Boxes.empty()

    run = Runner(Job([camera.url], Path("out.jsonl")), progress_log)
    assert run(find).failures == {}
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert {(line["source"], line["width"]) for line in lines} == {(f"rtsp://{camera.address}/live", 96)}
    frames, times = [line["frame"] for line in lines], [line["time"] for line in lines]
    assert frames == sorted(set(frames)) and times == sorted(set(times))
    assert times[9] - times[8] == pytest.approx(1 / FPS)
    assert times[-1] > 0.5 + frames[-1] / FPS - 0.1  # The gap is in the times.
    assert "connecting again" in progress_log[0] and "SECRET" not in str(progress_log)


def test_giving_up_is_a_failure_that_keeps_the_frames(camera, progress_log):
    job = Job([camera.url], Path("out.jsonl"), reconnect=0.5)
    summary = Runner(job, progress_log)(lambda image: camera.kill() or Boxes.empty())
    assert "gave up after 0.5 s" in summary.failures[0] and "SECRET" not in str(progress_log)
    assert len(Path("out.jsonl").read_text().splitlines()) == summary.frame_count > 0


def test_a_wrong_password_is_named_but_not_shown(camera, bingped):
    message = bingped("extract", camera.url.replace("SECRET", "WRONG"), status=1).stderr
    assert "401" in message and "WRONG" not in message
