"""The suffixes of image and video files, and the order of file names."""

import re

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".avif"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".avi", ".divx", ".mkv", ".webm", ".flv", ".f4v"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".m2v", ".vob", ".vro", ".tod", ".dv", ".mxf"),
    *(".wmv", ".asf", ".ogv", ".rm", ".rmvb", ".nut", ".ivf", ".y4m", ".mjpeg", ".mjpg", ".seq"),
    *(".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".dav", ".ifv", ".lrv", ".lrf", ".insv"),
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES

_DIGITS = re.compile(r"\d+")


def has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    """Whether `name` ends in one of the lower-case `suffixes`, in any letter case."""
    return name.lower().endswith(suffixes)


def make_natural_sort_key(name: str) -> tuple[str, str]:
    """A sorting key by which f2 comes before f10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name
