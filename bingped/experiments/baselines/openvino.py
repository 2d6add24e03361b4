"""Running a peer's network on one thread of OpenVINO, which is an optional install."""

import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bingped.errors import BingpedError

_TELEMETRY = "openvino_telemetry"


def import_openvino(module: str = "openvino") -> Any:
    """Import OpenVINO or one of its modules, without telemetry. All of bingped imports it this way.

    A plain import stores a client id and reports itself. If its telemetry package cannot be imported,
    OpenVINO uses a stub instead, so that package is hidden for the moment.
    """
    if loaded := sys.modules.get(module):
        return loaded
    imported = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        return import_module(module)
    except ImportError as error:
        raise BingpedError('the peer networks need OpenVINO: pip install "bingped[peers]"') from error
    finally:
        del sys.modules[_TELEMETRY]
        if imported:
            sys.modules[_TELEMETRY] = imported


def read_model(xml: Path) -> Any:
    """The OpenVINO model in an .xml file and the .bin beside it."""
    try:
        return import_openvino().Core().read_model(xml)
    except RuntimeError as error:
        raise BingpedError(f"{xml}: damaged, or not an OpenVINO model") from error


class CompiledModel:
    """A model, compiled for (H, W, 3) bytes. OpenVINO makes planes of floats, divided by `divisor`."""

    def __init__(self, model: Any, divisor: float = 1) -> None:
        library = import_openvino()
        editor = library.preprocess.PrePostProcessor(model)
        image = editor.input()
        image.model().set_layout(library.Layout("NCHW"))
        image.tensor().set_layout(library.Layout("NHWC")).set_element_type(library.Type.u8)
        image.preprocess().convert_element_type(library.Type.f32)
        if divisor != 1:
            image.preprocess().scale(float(divisor))
        one_thread = {"NUM_STREAMS": 1, "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        self._model = library.Core().compile_model(editor.build(), "CPU", one_thread)
        self._per_thread = threading.local()

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, ...]:
        """The outputs, which this thread's next call overwrites."""
        if not hasattr(self._per_thread, "request"):
            self._per_thread.request = self._model.create_infer_request()
        return self._per_thread.request.infer(image[None], share_inputs=True, share_outputs=True).to_tuple()
