"""Model files: a NumPy .npz archive of plain arrays and one JSON header. Nothing in one is ever run."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from bingped.errors import BingpedError
from bingped.runtime.files import write_atomically
from bingped.runtime.migration import FORMAT_VERSION, migrate_model
from bingped.runtime.settings import Settings, read_setting

MAX_BYTES = 1 << 30
# NumPy allocates the shape that an array declares before it reads the data, hence the last two.
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    AttributeError,
    ValueError,
    MemoryError,
    OverflowError,
)
SHIPPED_MODELS = {"proposer": ("default", "upright", "paper"), "svm": ("svm",), "detector": ("detector",)}


@dataclass(frozen=True)
class ModelFile:
    """`kind` is a key of SHIPPED, and `settings` is the content of the JSON header."""

    kind: str
    settings: Settings
    arrays: Mapping[str, np.ndarray]

    def save(self, path: str | Path) -> None:
        """Write the archive. A file that is already there is replaced only once the new one is complete."""
        header = {"format_version": FORMAT_VERSION, "kind": self.kind, "settings": self.settings}
        arrays: dict[str, Any] = {
            "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
            **self.arrays,
        }
        archive = io.BytesIO()
        np.savez_compressed(archive, **arrays)
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(archive.getvalue())

    def get_array(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        """The array `key`. Raises ValueError unless it has this `shape`."""
        if self.arrays[key].shape != shape:
            raise ValueError(f"the array '{key}' has shape {self.arrays[key].shape}, expected {shape}")
        return self.arrays[key]

    def select_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """The arrays named `prefix/...`, without the prefix."""
        start = prefix + "/"
        return {name.removeprefix(start): a for name, a in self.arrays.items() if name.startswith(start)}

    def embed_model(self, other: ModelFile) -> ModelFile:
        """This model with `other` inside, as a detector holds its proposer."""
        arrays = {f"{other.kind}/{name}": array for name, array in other.arrays.items()}
        return ModelFile(self.kind, self.settings | {other.kind: other.settings}, {**self.arrays, **arrays})

    def extract_model(self, kind: str) -> ModelFile:
        """The embedded model of `kind`. If the header only names one, that is read."""
        embedded = read_setting(self.settings, kind, dict | str)
        if isinstance(embedded, str):
            return _read_model(locate_model(embedded, kind), kind)
        return ModelFile(kind, embedded, self.select_arrays(kind))


def locate_model(name: str | Path, kind: str) -> Path:
    """The file of a shipped model's name, or else the path itself."""
    if name in SHIPPED_MODELS[kind]:
        return Path(str(files("bingped.models") / f"{name}.npz"))
    if not Path(name).is_file():
        raise BingpedError(f"{name}: no such model file (shipped: {', '.join(SHIPPED_MODELS[kind])})")
    return Path(name)


@contextmanager
def open_model(name: str | Path, kind: str) -> Iterator[ModelFile]:
    """Read a model. A LookupError or ValueError in the block is reported as damage to the file.

    Any other error is a fault in the code, since `read_setting` checks the type of each setting.
    """
    path = locate_model(name, kind)
    file = _read_model(path, kind)
    try:
        yield file
    except BingpedError:
        raise
    except (LookupError, ValueError) as error:
        raise _build_damage_error(path, repr(error)) from error


def _build_damage_error(path: Path, cause: str) -> BingpedError:
    return BingpedError(f"{path}: damaged, or not a bingped model ({cause})")


def _read_model(path: Path, kind: str) -> ModelFile:
    try:
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as archive:
            if archive.zip and sum(entry.file_size for entry in archive.zip.infolist()) > MAX_BYTES:
                raise BingpedError(f"{path}: a model may unpack to at most {MAX_BYTES >> 20} MB")
            header = json.loads(np.asarray(archive["header"]).tobytes())
            file_kind, settings = _parse_header(header, path, kind)
            arrays = {name: np.asarray(archive[name]) for name in archive.files if name != "header"}
        migrate_model(header["format_version"], file_kind, settings, arrays)
    except BingpedError:
        raise
    except OSError as error:
        raise BingpedError(f"{path}: cannot read the model ({error.strerror or error})") from error
    except _DAMAGE_ERRORS as error:
        raise _build_damage_error(path, repr(error)) from error
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise _build_damage_error(path, f"'{name}' does not hold numbers")
    file = ModelFile(file_kind, settings, arrays)
    return file if file_kind == kind else file.extract_model(kind)


def _parse_header(header: Any, path: Path, kind: str) -> tuple[str, Settings]:
    """The kind and settings of a file that is, or embeds, a model of `kind`."""
    match header:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise BingpedError(
                f"{path}: model format {version} is newer than this bingped reads "
                f"({FORMAT_VERSION}); upgrade bingped"
            )
        case {"format_version": int(), "kind": "detector", "settings": {"proposer": dict()}} if (
            kind == "proposer"
        ):
            return "detector", header["settings"]
        case {"kind": str(other)} if other != kind:
            raise BingpedError(f"{path}: this model is of kind '{other}', but '{kind}' is needed here")
        case {"format_version": int(), "kind": str(), "settings": dict(settings)}:
            return kind, settings
    raise _build_damage_error(path, "its header lacks a version, a kind or settings")
