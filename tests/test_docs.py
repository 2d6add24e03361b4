"""Runs every fenced `sh` and `python` block of README.md and docs/, which also run examples/.

The blocks of one page run in order, in one fresh directory, and its Python blocks share their variables.
That directory holds drawn 320x240 scenes:

    photo.jpg, street.jpg       one image
    photos/                     three images
    clip.mp4                    30 frames at 10 a second
    dataset/annotations.json    a COCO data set of 20 images, with dataset/images/
    results.json                COCO results for that data set
    data/                       BINGPED_DATA, for a page that names `data/`; skipped where that is not set

A block that cannot run here, or would take more than a few seconds, has this on the line above it:

    <!-- not run: the reason -->
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from bingped.cli.main import app
from typer.main import get_command
from typer.testing import CliRunner

from bingped import Boxes, load_dataset
from bingped.datasets import scenes
from bingped.results import FrameResult
from bingped.writers import write_results

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"(<!-- not run: [^\n]+ -->\s*)?^( *)```(sh|python)\n(.*?)^ *```", re.DOTALL | re.MULTILINE
)
SETUP_COMMAND = "python3 -m venv .uv"


def strip_environment_setup(code):
    """Remove the README's creation of a virtual environment, since tests/install covers installing."""
    return re.sub(rf"{SETUP_COMMAND} .*uv pip install [^&]+&& ", "", code).replace(".venv/bin/", "")


def parse_blocks(page):
    return [
        (language, strip_environment_setup(re.sub(f"(?m)^{indent}", "", code)))
        for skip_marker, indent, language, code in BLOCK.findall(page.read_text(encoding="utf-8"))
        if not skip_marker and not code.endswith(".venv/bin/pytest\n")
    ]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if parse_blocks(page)]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    labels = scenes.write_dataset(directory / "dataset", count=20, width=320, height=240, people=2)
    labelled = load_dataset(labels).samples
    (directory / "photos").mkdir()
    names = ["photo.jpg", "street.jpg", "photos/a.jpg", "photos/b.jpg", "photos/c.jpg"]
    for sample, name in zip(labelled, names, strict=False):
        shutil.copy(sample.path, directory / name)
    video = cv2.VideoWriter(str(directory / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (320, 240))
    for frame in range(30):
        video.write(labelled[frame // 2].image())
    video.release()
    results = [FrameResult(str(s.path), 0, None, 320, 240, Boxes(s.xyxy[:1], [0.9]), s.id) for s in labelled]
    write_results(results, directory / "results.json")
    return directory


@pytest.fixture
def workspace(samples, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, workspace, request):
    if any(re.search(r"(?<![\w/])data/", code) for _, code in parse_blocks(page)):
        (workspace / "data").symlink_to(request.getfixturevalue("data"))
    variables = {"__name__": "__main__"}
    for language, code in parse_blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), variables)
        else:
            run = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, timeout=300)
            assert run.returncode == 0, f"{code}\n{run.stderr}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_runs_the_readmes_two_commands():
    demo_command, test_command = re.findall(
        rf"(?m)^{SETUP_COMMAND}.*$", (ROOT / "README.md").read_text("utf-8")
    )
    script = (ROOT / ".ci" / "run").read_text()
    assert demo_command in script and test_command in script


def iter_commands(group, names=()):
    yield names
    for name, command in getattr(group, "commands", {}).items():
        yield from iter_commands(command, (*names, name))


@pytest.mark.parametrize("names", list(iter_commands(get_command(app))), ids=" ".join)
def test_each_commands_help_has_an_example_that_parses(names):
    page = CliRunner().invoke(app, [*names, "--help"]).stdout
    examples = [line.split() for line in re.findall(r"(?m)^ +bingped (.*)", page)]
    assert examples
    for words in examples:
        assert tuple(words[: len(names)]) == names
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("bingped", words)  # Raises on an unknown option or a missing argument.
