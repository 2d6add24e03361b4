"""The wheel on 64-bit ARM, emulated by QEMU, against this machine's results. Run with `pytest -m slow`.

It needs micromamba, and Debian's qemu-user-static, libc6-arm64-cross and libstdc++6-arm64-cross.
"""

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

SYSROOT = Path("/usr/aarch64-linux-gnu")
# ONNX Runtime selects its kernels from this file, and crashes on the host's. This is a Raspberry Pi 5's core.
CPUINFO = """processor\t: 0
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 1

"""
MAIN = "from bingped.cli.main import main; main()"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("qemu-aarch64-static") and shutil.which("micromamba") and SYSROOT.is_dir()),
        reason="needs micromamba, qemu-user-static, libc6-arm64-cross and libstdc++6-arm64-cross",
    ),
]


def run_command(*command, **options):
    process = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=3600, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def run_arm_python(wheel, tmp_path_factory):
    """Run an emulated aarch64 Python that has only the wheel and its dependencies, and return its output."""
    directory = tmp_path_factory.mktemp("arm")
    prefix, site, sysroot = directory / "prefix", directory / "site", directory / "sysroot"
    version = "{}.{}".format(*sys.version_info)
    run_command(
        "micromamba",
        "create",
        "-qy",
        "-p",
        prefix,
        "--platform=linux-aarch64",
        "-c",
        "conda-forge",
        f"python={version}",
    )
    platform = "--python-platform=aarch64-manylinux_2_36", f"--python-version={version}", "--no-build"
    run_command(
        find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", site, *platform, wheel
    )
    shutil.copytree(SYSROOT, sysroot, symlinks=True)
    (sysroot / "proc").mkdir()
    (sysroot / "proc" / "cpuinfo").write_text(CPUINFO)
    python = "qemu-aarch64-static", "-cpu", "cortex-a76", "-L", sysroot, prefix / "bin" / f"python{version}"
    environment = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": prefix / "lib", "PYTHONPATH": site}
    assert run_command(*python, "-c", "import os; print(os.uname().machine)", env=environment) == "aarch64\n"
    yield lambda *arguments: run_command(*python, *arguments, cwd=directory, env=environment)
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def clip(scene, write_video, tmp_path_factory):
    frames = [np.roll(scene.image, 2 * index, axis=1) for index in range(8)]
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", frames)


@pytest.mark.parametrize(
    "command", ["extract --model paper --top 50", "extract --top 4", "detect", "detect --mode full", "track"]
)
def test_arm_gives_the_results_of_this_machine(command, run_arm_python, scene_photo, clip):
    arguments = "-c", MAIN, *command.split(), clip if command == "track" else scene_photo
    outputs = run_arm_python(*arguments), run_command(sys.executable, *arguments)
    for actual, expected in zip(*(map(json.loads, output.splitlines()) for output in outputs), strict=True):
        assert len(actual["boxes"]) == len(expected["boxes"]) >= 3
        ious = compute_pairwise_iou(np.array(expected["boxes"]), np.array(actual["boxes"]))
        matches = ious.argmax(axis=1)
        is_matched = ious.max(axis=1) > 0.9
        # OpenCV's resize rounds differently on ARM, which replaces a few windows in a long list.
        assert is_matched.mean() >= (0.85 if "--top 50" in command else 1)
        score_errors = np.abs(np.array(actual["scores"])[matches] - expected["scores"])
        assert score_errors[is_matched].max() < 0.05
        if command == "track":
            assert np.array(actual["ids"])[matches].tolist() == expected["ids"]
