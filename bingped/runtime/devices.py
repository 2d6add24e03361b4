"""Device names, and the execution providers of ONNX Runtime that they select."""

import re
from dataclasses import dataclass
from typing import Any

from bingped.errors import BingpedError

_PROVIDER_SUFFIX = "ExecutionProvider"
# It calls a remote service, and is no device.
_REMOTE_PROVIDER = "AzureExecutionProvider"
# torch's name for Apple's GPU.
_ALIASES = {"mps": "coreml"}


def index_providers(providers: list[str]) -> dict[str, str]:
    """Map the device kind of each of `providers` to its full name."""
    return {
        name.removesuffix(_PROVIDER_SUFFIX).lower(): name for name in providers if name != _REMOTE_PROVIDER
    }


@dataclass(frozen=True)
class Device:
    """A provider's lower-case name without its suffix, and the index of one of its devices."""

    kind: str
    index: int | None = None

    @classmethod
    def parse(cls, device: Any) -> Device:
        """Parse a name such as "cpu", "cuda" or "cuda:1", or a `torch.device`."""
        is_name = isinstance(device, str) or type(device).__module__ == "torch"
        match = re.fullmatch(r"([a-z0-9]+)(?::([0-9]+))?", str(device).lower()) if is_name else None
        if not match:
            raise BingpedError(
                f"device must be a name such as 'cpu', 'cuda' or 'cuda:1', or a torch.device, got {device!r}"
            )
        kind = _ALIASES.get(match[1], match[1])
        return cls(kind, int(match[2]) if match[2] and kind != "cpu" else None)

    def __str__(self) -> str:
        return self.kind if self.index is None else f"{self.kind}:{self.index}"

    def select_provider(self, providers: list[str]) -> str:
        """Return this device's entry of `providers`, or raise BingpedError."""
        by_kind = index_providers(providers)
        if self.kind not in by_kind:
            raise BingpedError(f"device '{self}': this ONNX Runtime offers only {', '.join(by_kind)}")
        return by_kind[self.kind]
