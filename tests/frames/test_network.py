"""HTTPS and live HLS, against servers on loopback."""

import shutil
import ssl
import threading
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import trustme

from bingped import BingpedError, read_frames
from bingped.frames import frame_queue, network
from bingped.frames.frame_range import ALL_FRAMES
from bingped.frames.source import Source
from bingped.frames.streams import Stream

FPS, SEGMENT_FRAMES, SEGMENT_COUNT = 25, 25, 5


@pytest.fixture
def start_server(tmp_path):
    """Serve `tmp_path`, over TLS if a certificate is given, and return the base URL."""
    servers = []

    def start(certificate=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
        servers.append(server)
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def trusted_ca(tmp_path, monkeypatch):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return ca


@pytest.fixture
def write_playlist(tmp_path):
    """Encode the segments, and return a function that lists some of them in `live.m3u8`."""
    options = {"hls_time": "1", "hls_list_size": "0"}
    with av.open(tmp_path / "all.m3u8", "w", container_options=options) as container:
        stream = container.add_stream("libx264", FPS, {"g": str(SEGMENT_FRAMES), "sc_threshold": "0"})
        stream.cctx.width = stream.cctx.height = 32
        for n in range(SEGMENT_FRAMES * SEGMENT_COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 2 * n, np.uint8))))
        container.mux(stream.encode(None))

    def write(segment_count, end_tag=False):
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", "#EXT-X-MEDIA-SEQUENCE:0"]
        lines += [f"#EXTINF:1,\nall{index}.ts" for index in range(segment_count)]
        (tmp_path / "next").write_text("\n".join(lines) + "\n" + end_tag * "#EXT-X-ENDLIST\n")
        (tmp_path / "next").replace(tmp_path / "live.m3u8")

    return write


def test_https_file_is_read(tmp_path, start_server, trusted_ca):
    shutil.copy(Path(__file__).with_name("videos") / "plain.mp4", tmp_path / "clip.mp4")
    assert len(list(read_frames(f"{start_server(trusted_ca.issue_cert('127.0.0.1'))}/clip.mp4"))) == 60


def test_https_playlist_is_read(start_server, trusted_ca, write_playlist):
    write_playlist(3, end_tag=True)
    assert len(list(read_frames(f"{start_server(trusted_ca.issue_cert('127.0.0.1'))}/live.m3u8"))) == 75


@pytest.mark.parametrize(("line", "cause"), [("absent.ts", "status 404"), ("data:text/plain,a.ts", "opened")])
def test_https_playlist_with_a_bad_segment_is_an_error(tmp_path, start_server, trusted_ca, line, cause):
    (tmp_path / "a.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{line}\n#EXT-X-ENDLIST\n"
    )
    with pytest.raises(BingpedError, match=cause):
        list(read_frames(f"{start_server(trusted_ca.issue_cert('127.0.0.1'))}/a.m3u8"))


def test_system_ca_file_is_found_without_the_environment(monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    assert ssl.create_default_context(cafile=network.find_ca_file()).cert_store_stats()["x509_ca"] > 0


BAD_CERTIFICATES = {
    "unable to get local issuer": lambda ca: trustme.CA().issue_cert("127.0.0.1"),
    "mismatch": lambda ca: ca.issue_cert("camera.example"),
    "expired": lambda ca: ca.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC)),
}


@pytest.mark.parametrize("cause", BAD_CERTIFICATES)
@pytest.mark.parametrize("name", ["clip.mp4", "live.m3u8"])
def test_bad_certificate_is_named_as_the_cause(start_server, trusted_ca, cause, name):
    url = start_server(BAD_CERTIFICATES[cause](trusted_ca)).replace("//", "//me:secret@")
    with pytest.raises(BingpedError, match=f"certificate is not trusted: .*{cause}") as error:
        list(read_frames(f"{url}/{name}"))
    assert "secret" not in str(error.value)


def assert_each_frame_once(frames, segment_count):
    numbers = list(range(segment_count * SEGMENT_FRAMES))
    assert [frame.number for frame in frames] == numbers
    assert [frame.time for frame in frames] == pytest.approx([n / FPS for n in numbers])
    assert [frame.image.mean() for frame in frames] == pytest.approx([2 * n for n in numbers], abs=6)


def test_live_hls_outlasts_the_timeout_between_segments(start_server, write_playlist, monkeypatch):
    monkeypatch.setattr(network, "TIMEOUT_S", 0.9)
    write_playlist(3)
    frames = []
    for frame in read_frames(f"{start_server()}/live.m3u8"):
        frames.append(frame)
        if frame.number == 50:
            threading.Timer(1.1, write_playlist, [4, True]).start()
    assert_each_frame_once(frames, 4)


@pytest.mark.parametrize("uses_tls", [False, True])
def test_reconnecting_to_live_hls_repeats_no_frame(
    start_server, trusted_ca, write_playlist, monkeypatch, uses_tls
):
    url = start_server(trusted_ca.issue_cert("127.0.0.1") if uses_tls else None)

    class PublishOnDisconnect:
        def log_message(self, message):
            if "lost" in message and len(frames) < 4 * SEGMENT_FRAMES - 10:
                write_playlist(4)
            elif "lost" in message:
                write_playlist(4, end_tag=True)

    monkeypatch.setattr(network, "SEGMENT_TIMEOUT_S", 0.5)
    write_playlist(3)
    frames = []
    frames.extend(Stream(Source(f"{url}/live.m3u8", "stream"), ALL_FRAMES, 5, PublishOnDisconnect()))
    assert_each_frame_once(frames, 4)


@pytest.mark.parametrize(("seconds_per_frame", "drops_frames"), [(0.03, False), (0.08, True)])
def test_burst_drops_frames_only_if_processing_is_slower_than_playback(
    monkeypatch, seconds_per_frame, drops_frames
):
    now = 0.0
    monkeypatch.setattr(frame_queue, "time", SimpleNamespace(monotonic=lambda: now))
    queue = frame_queue.FrameQueue(lambda: True)
    for number in range(6 * FPS):
        queue.put_segmented(number, 640 * 480, number / FPS)
    while (number := queue.get()) is not None:
        assert now - number / FPS <= frame_queue.MAX_LAG_S + seconds_per_frame
        now += seconds_per_frame
    assert bool(queue.dropped_count) == drops_frames
