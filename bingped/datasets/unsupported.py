"""Label files that are not read, and how to convert each."""

import re
from pathlib import Path

from bingped.datasets.parsing.directories import filter_by_suffix
from bingped.datasets.parsing.text import read_text

_ADVICE = {
    r'"shapes"\s*:\s*\[': "labelme's JSON is not read; convert it to COCO with labelme's labelme2coco.py",
    r"<annotations>\s*<(version|meta|image|track)\b": "CVAT's XML is not read; export the task as COCO 1.0",
    r"<annotation>.*<polygon>.*<pt>": "LabelMe's XML is not read; export the labels as COCO or PASCAL VOC",
}


def get_conversion_hint(files: list[Path]) -> str | None:
    """A message with the way to convert them, if one of the first files is in a format that is not read."""
    for file in filter_by_suffix(files, ".json", ".xml")[:20]:
        head = read_text(file, 4096)
        for pattern, advice in _ADVICE.items():
            if re.search(pattern, head, re.DOTALL):
                return f"{file}: {advice}"
    return None
