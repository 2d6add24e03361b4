"""Real installs into fresh environments. uv makes each in seconds, from the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from uv import find_uv_bin

from bingped.boxes.geometry import compute_pairwise_iou


def run_command(*command, check=True, **options):
    process = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=900, **options)
    assert process.returncode == 0 or not check, process.stderr
    return process


class Environment:
    """A virtual environment, and an empty directory in which its programs run."""

    def __init__(self, directory, python):
        self.venv, self.directory = directory / "venv", directory / "empty"
        self.directory.mkdir()
        run_command(find_uv_bin(), "venv", "--no-project", "--python", python, self.venv)

    def install_packages(self, *arguments):
        run_command(find_uv_bin(), "pip", "install", "--python", self.venv, *arguments)

    def run_program(self, program, *arguments, prefix=(), check=True, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "NUMBA", "XDG"))}
        inherited["PATH"] = f"{self.venv / 'bin'}{os.pathsep}{inherited['PATH']}"
        return run_command(
            *prefix, program, *arguments, check=check, cwd=self.directory, env=inherited | variables
        )


@pytest.fixture
def create_environment(tmp_path):
    yield lambda python=sys.executable: Environment(tmp_path, python)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)  # Half a gigabyte each.


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now, less what .gitignore leaves out."""
    directory = tmp_path_factory.mktemp("repository")
    run_command("git", "init", directory)
    git = "git", "--git-dir", directory / ".git", "-c", "user.name=test", "-c", "user.email=test@example.com"
    run_command(*git, "--work-tree", Path(__file__).parents[2], "add", "--all")
    run_command(*git, "commit", "--no-gpg-sign", "--message", "Snapshot")
    run_command("git", "-C", directory, "checkout", ".")
    return directory


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, so that a file missing from either shows."""
    directory = tmp_path_factory.mktemp("dist")
    run_command(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", directory, repository)
    (wheel_path,) = directory.glob("*.whl")
    return wheel_path


@pytest.fixture
def assert_finds_people(scene, scene_photo):
    """Asserts that a command of an environment puts a box on most people of the scene."""

    def assert_recall(environment, *command, **options):
        line = json.loads(environment.run_program("bingped", *command, scene_photo, **options).stdout)
        overlaps = compute_pairwise_iou(scene.xyxy, np.reshape(line["boxes"], (-1, 4)))
        assert (overlaps >= 0.5).any(axis=1).sum() >= 3

    return assert_recall
