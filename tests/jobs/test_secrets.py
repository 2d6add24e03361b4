import socket
from pathlib import Path

import pytest

from bingped.frames.urls import redact_url, resembles_url


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://me:se#c/r@t@camera:554/live", "rtsp://camera:554/live"),
        ("rtsp://camera:554/live?pwd=se@cret", "rtsp://camera:554/live"),
        ("rtsp://me:secret@[::1]/Streaming/Channels/101", "rtsp://[::1]/Streaming/Channels/101"),
        ("http://camera/axis-cgi/mjpg/video.cgi#secret", "http://camera/axis-cgi/mjpg/video.cgi"),
        ("rtsp://camera/user=admin&password=se@cret&channel=1", "rtsp://camera/[hidden]"),
        ("rtsp://camera/user=admin_password=se/cret_channel=1", "rtsp://camera/[hidden]"),
        ("rtsp://camera/live;pwd=secret", "rtsp://camera/[hidden]"),
        ("rtsp://camera/admin/123/main", "rtsp://camera/[hidden]"),
        ("rtmp://server/live/123456", "rtmp://server/live/[hidden]"),
        ("rtsp://me:se@cr/et@camera/live", "rtsp://[hidden]"),
        ("rtsp://me:se/cret@camera/live?pwd=se@cret", "rtsp://[hidden]"),
        ("rtsp://me:secret10.0.0.2/live", "rtsp://[hidden]"),
    ],
)
def test_only_the_harmless_parts_of_a_url_are_shown(url, shown):
    assert redact_url(url) == shown


@pytest.mark.parametrize("name", ["a.jpg", "logo@2x.png", "12:30.mp4", "C:\\photos\\a.jpg", "http/a.jpg"])
def test_a_file_name_is_not_taken_for_a_url(name):
    assert not resembles_url(name)


@pytest.mark.parametrize(
    "arguments",
    [
        "detect|rtsp://{host}/user=me_password=SECRET_channel=1",
        "detect|rtps://me:SECRET@{host}/live",
        "detect|rtsp:/me:SECRET@{host}/live",
        "detect|rtsp//{host}/me/SECRET",
        "detect|rtsp:\\\\me:SECRET@{host}\\live",
        "detect| rtsp://me:SECRET@{host}/live",
        "detect|me:SECRET@{host}",
        "detect|//me:SECRET@{host}",
        "detect|{host}/me/SECRET/live.mp4",
        "detect|camera/video.cgi?user=me&pwd=SECRET",
        "detect|--every|rtsp://me:SECRET@{host}/live",
        "detect|a.jpg|--model=rtsp://me:SECRET@{host}/live",
        "detect|a.jpg|--draw|rtsp://me:SECRET@{host}/live",
        "demo|rtsp://me:SECRET@{host}/live",
        "rtsp://me:SECRET@{host}/live",
    ],
)
def test_no_slip_of_the_hand_shows_a_password(command, arguments):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = command(*arguments.format(host=f"127.0.0.1:{closed.getsockname()[1]}").split("|"))
    assert result.exit_code in (1, 2)
    assert "rror" in result.stderr and "SECRET" not in result.output
    assert list(Path().iterdir()) == []
