"""The wheel on machines unlike the developer's. Run with `pytest -m slow`."""

import os
import re
from configparser import ConfigParser
from pathlib import Path

import pytest

from bingped import Boxes
from bingped.results import FrameResult
from bingped.writers import write_results

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OPENCV = "import cv2; print(cv2.__version__, hasattr(cv2, 'ximgproc'))"


@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
def test_the_oldest_and_the_newest_of_everything(
    resolution, wheel, repository, create_environment, assert_finds_people, scene_dataset
):
    environment = create_environment()
    environment.install_packages(
        "--resolution", resolution, "--no-build", "-r", write_requirements(repository, environment), wheel
    )
    assert_finds_people(environment, "extract")
    for mode in ("full", "svm"):
        assert_finds_people(environment, "detect", "--mode", mode, "--min-score", "0")
    environment.run_program("bingped", "demo")
    environment.run_program("bingped", "extract", scene_dataset, "-o", "results.json", "--draw", "drawn")
    environment.run_program("bingped", "extract", scene_dataset, "-o", "results.mat")
    assert (
        "Reasonable"
        in environment.run_program(
            "bingped", "evaluate", scene_dataset, "results.json", "--plot", "a.png"
        ).stdout
    )


def write_requirements(repository, environment):
    """Listed in a file they count as direct, so that uv can take the lowest version of each."""
    setup = ConfigParser()
    setup.read(repository / "setup.cfg")
    path = environment.directory / "requirements.txt"
    path.write_text(setup["options"]["install_requires"] + setup["options.extras_require"]["evaluate"])
    return path


def test_beside_the_users_own_opencv_without_contrib(
    repository, create_environment, assert_finds_people, scene_dataset
):
    page = (ROOT / "docs" / "install.md").read_text()
    commands = re.search(r"## Beside your own OpenCV.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    environment = create_environment()
    environment.install_packages("pip", "opencv-python-headless>=5")
    environment.run_program("bash", "-ec", f'cd "$0"\n{commands}', repository, PIP_NO_COMPILE="0")
    assert environment.run_program("python", "-c", OPENCV).stdout.endswith("False\n")
    assert_finds_people(environment, "extract")
    assert_finds_people(environment, "detect", "--min-score", "0")
    environment.install_packages("matplotlib")
    sweep = environment.run_program("bingped", "sweep", scene_dataset, check=False)
    assert "opencv-contrib" in sweep.stdout + sweep.stderr and "Traceback" not in sweep.stderr


def test_a_read_only_install_with_no_writable_home(wheel, create_environment, assert_finds_people):
    environment = create_environment()
    environment.install_packages(
        "--link-mode", "copy", wheel
    )  # Hard links would pass the permissions on to uv's cache.
    environment.run_program("chmod", "-R", "a-w", environment.venv, environment.directory)
    # Root ignores permissions until it gives that right up.
    drop_privileges = (
        ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-all") if os.geteuid() == 0 else ()
    )
    try:
        assert (
            environment.run_program(
                "touch", environment.venv / "file", prefix=drop_privileges, check=False
            ).returncode
            != 0
        )
        assert_finds_people(environment, "extract", prefix=drop_privileges, HOME=str(environment.directory))
        process = environment.run_program(
            "bingped", "compile", prefix=drop_privileges, check=False, HOME=str(environment.directory)
        )
        assert process.returncode == 1 and "NUMBA_CACHE_DIR" in process.stderr
    finally:
        environment.run_program("chmod", "-R", "u+w", environment.venv, environment.directory)


def test_the_pickles_load_under_numpy_1_24_without_bingped(create_environment):
    environment = create_environment("3.11")  # The last Python that NumPy 1.24 was built for.
    environment.install_packages("numpy==1.24.4")
    results = [
        FrameResult("x/a.jpg", 0, None, 9, 9, Boxes([[1, 2, 3, 4]], [0.5])),
        FrameResult("x/b.jpg", 0, None, 9, 9, Boxes.empty()),
    ]
    for format in ("detectron2", "mmdetection"):
        write_results(results, environment.directory / format, format)
    program = """
import pickle
first, second = (pickle.load(open(name, "rb")) for name in ("detectron2", "mmdetection"))
for full, empty in first["boxes"], [entry["bboxes"] for entry in second.values()]:
    full += 1
    print(full.tolist(), empty.shape)
"""
    assert environment.run_program("python", "-c", program).stdout == "[[2.0, 3.0, 4.0, 5.0]] (0, 4)\n" * 2
