"""Serializing a tracker without its models, for a resumed job or for another worker."""

import io
import pickle
from typing import Any

from bingped.errors import BingpedError

# A journal is untrusted input, so unpickling may resolve only these.
_ALLOWED_GLOBALS = {
    "builtins": {"set", "frozenset", "slice", "range", "bytearray", "int", "float", "list"},
    "collections": {"deque", "OrderedDict", "defaultdict", "Counter"},
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}
_ALLOWED_PACKAGES = ("frp.", "bingped.boxes", "bingped.proposals.", "bingped.jobs.timeline")


def dump_tracker(tracker: Any, detector: Any) -> bytes:
    """Pickle `tracker`. Its `detector` and that detector's components are stored by name."""
    names = {id(component): name for name, component in _list_components(detector).items()}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return names.get(id(value))

    Pickler(buffer := io.BytesIO()).dump(tracker)
    return buffer.getvalue()


def load_tracker(checkpoint: bytes, detector: Any) -> Any:
    """Rebuild a tracker from `dump_tracker`'s bytes. Only arrays, containers and bingped's classes load."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return _list_components(detector)[name]

        def find_class(self, module: str, name: str) -> Any:
            if name in _ALLOWED_GLOBALS.get(module, ()):
                return super().find_class(module, name)
            if module.startswith(_ALLOWED_PACKAGES) and ".training" not in module and "." not in name:
                attribute = super().find_class(module, name)
                if isinstance(attribute, type) and attribute.__module__ == module:
                    return attribute
            raise BingpedError(f"the resume record names {module}.{name}, which is no part of a tracker")

    return Unpickler(io.BytesIO(checkpoint)).load()


def _list_components(model: Any, name: str = "") -> dict[str, Any]:
    """`model` and the objects in its dataclass fields, at any depth, by their dotted names."""
    components = {name: model}
    for field in getattr(model, "__dataclass_fields__", ()):
        if hasattr(component := getattr(model, field), "__dict__") or isinstance(component, dict):
            components |= _list_components(component, f"{name}.{field}")
    return components
