"""`bingped compile` leaves nothing for a later command to compile."""

import subprocess
import sys

import numpy as np

PROGRAM = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from bingped.cli.main import app

def list_kernels():
    gc.unfreeze()  # The commands freeze what they import, which hides it from `get_objects`.
    dispatchers = [value for value in gc.get_objects() if issubclass(type(value), Dispatcher)]
    return [kernel for kernel in dispatchers if kernel.__module__.startswith(("bingped.", "frp."))]

def list_signatures():
    return {(kernel.py_func, signature) for kernel in list_kernels() for signature in kernel.signatures}

app(["compile"], standalone_mode=False)
compiled = list_signatures()
callee_names = {name for kernel in list_kernels() for name in kernel.py_func.__code__.co_names}
missing = [k.__name__ for k in list_kernels() if not k.signatures and k.__name__ not in callee_names]
assert compiled and not missing, missing
for command in sys.argv[1:]:
    app(command.split(), standalone_mode=False)
    assert list_signatures() == compiled, (command, list_signatures() - compiled)
"""


def test_no_command_needs_another_kernel_or_signature(scene, scene_photo, write_video, tmp_path):
    write_video(tmp_path / "clip.mp4", [np.roll(scene.image // 3, 2 * index, axis=1) for index in range(8)])
    (tmp_path / "photo.jpg").write_bytes(scene_photo.read_bytes())
    commands = [
        *(f"extract photo.jpg --top 2000 --model {model}" for model in ("default", "upright", "paper")),
        *(f"detect photo.jpg --mode {mode}" for mode in ("plain", "compact", "full", "svm")),
        "detect photo.jpg --min-height 20 --rotate 90 --region 0,0,320,480 --draw drawn.jpg",
        "track clip.mp4 -o tracks.csv --people people.csv --draw drawn.mp4",
        "demo",
    ]
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM, *commands], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
