"""Distinguishing a stream's URL from a file name, and redacting its credentials.

Cameras take passwords before the host, in the query and anywhere in the path, and servers take bare keys as
a part of the path. No rule can find them all, so only what is known to be harmless is shown.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

REDACTED = "[hidden]"
_URL = re.compile(r"([a-z][a-z0-9]+)://(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[1-6]?\d{1,4})?", re.IGNORECASE)
_PUBLIC_WORDS = (
    "api|av|avi|axis|bin|cam|camera|cgi|ch|channel|channels|clip|feed|flv|h|hevc|high|image|index|isapi|jpeg|"
    "jpg|live|low|m3u8|main|media|mjpeg|mjpg|mkv|mov|mp|onvif|play|playlist|preview|profile|realmonitor|sdp|"
    "stream|streaming|sub|test|ts|unicast|video|videostream|webm|amp"
)
_PUBLIC_SEGMENT = re.compile(rf"({_PUBLIC_WORDS}|(?<!\d)\d{{1,3}}(?!\d)|[._-]){{0,8}}", re.IGNORECASE)
_MALFORMED_URL = re.compile(
    r"\w\w:[/\\]|^\W*(r[ts]{2}ps?|rtmps?|https?)\W{2}|^\W*(r[ts]{2}ps?|rtmps?|https?)[:;]"  # A scheme.
    r"|:.*@|^\W*([\w.-]+:\d+|\d+(\.\d+){3})[/?]"  # A login, or a host.
    r"|(pass|pwd|pw|user|token|key|auth|secret)\w*=",
    re.IGNORECASE | re.DOTALL,
)


def is_url(name: str) -> bool:
    """Whether `name` starts with a scheme, such as `rtsp://`."""
    return _URL.match(name) is not None


def resembles_url(name: str) -> bool:
    """Whether `name` is a URL, or looks like a mistyped one and is in no directory that exists."""
    if is_url(name):
        return True
    directory = os.path.split(name)[0].rstrip("/\\") or name  # A missing file's directory is there.
    return bool(_MALFORMED_URL.search(name)) and not os.path.lexists(directory)


def redact_url(url: str) -> str:
    """`url` with only its scheme, its host, and the start of its path that has only `_PUBLIC_WORDS`."""
    if not (match := _URL.match(url)):
        return REDACTED
    scheme, rest = match.groups()
    before, _, after = rest.rpartition("@")
    if re.search("[/?#]", before):
        # Either the login holds a / or the path holds an @. Where both could be so, nothing is shown.
        could_be_path = _HOST.fullmatch(re.split("[/?#]", rest)[0].rpartition("@")[2]) is not None
        if could_be_path != ("=" in before):
            return f"{scheme}://{REDACTED}"
        after = re.sub(r"^[^/?#]*@", "", rest) if could_be_path else after
    host, *path = re.split("[?#]", after)[0].split("/")
    visible_segments = [host if _HOST.fullmatch(host) else REDACTED]
    for segment in path:
        if visible_segments[-1] != REDACTED:
            visible_segments.append(segment if _PUBLIC_SEGMENT.fullmatch(segment) else REDACTED)
    return f"{scheme}://{'/'.join(visible_segments)}"


def redact_urls(message: str, arguments: Iterable[str]) -> str:
    """`message`, with each URL among the command-line `arguments` replaced by its `redact_url` form."""
    values = (re.sub(r"^--[\w-]+=", "", argument) for argument in arguments)
    for url in filter(resembles_url, values):
        for variant in (url, repr(url)[1:-1], str(Path(url))):
            message = message.replace(variant, redact_url(url))
    return message
