"""Rejecting ONNX graphs that refer to external data or contain compiled code.

The `onnx` package is large and slow to import, so the few fields that matter are read from the protobuf here.
"""

from collections.abc import Iterator

# From onnx.proto: for each kind of message, the fields through which a tensor or a node can be reached.
_CHILD_FIELDS = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_EXTERNAL_DATA, _OP_TYPE = ("tensor", 13), ("node", 4)
# External data is named under this key, and this operator holds or names a provider's compiled code.
_LOCATION_KEY, _EP_CONTEXT = b"location", b"EPContext"
_VARINT, _LENGTH_DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def check_self_contained(graph: bytes) -> None:
    """Raise ValueError if ONNX Runtime would load a file or compiled code for this serialized model."""
    if _LOCATION_KEY not in graph and _EP_CONTEXT not in graph:  # As in every graph that bingped exports.
        return
    pending = [("model", memoryview(graph))]
    while pending:
        kind, message = pending.pop()
        for number, value in _iter_length_delimited_fields(message):
            if (kind, number) == _EXTERNAL_DATA:
                raise ValueError("a network names external data, which would be read from another file")
            if (kind, number) == _OP_TYPE and value == _EP_CONTEXT:
                raise ValueError("a network holds or names compiled code")
            if number in _CHILD_FIELDS[kind]:
                pending.append((_CHILD_FIELDS[kind][number], value))


def _iter_length_delimited_fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the bytes of each string or embedded message."""
    offset = 0
    while offset < len(message):
        tag, offset = _read_varint(message, offset)
        number, wire_type = divmod(tag, 8)
        # Protobuf's own parser would wrap a longer tag round to another field, and would skip groups.
        if tag >> 32 or wire_type not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_BYTES):
            raise ValueError("a network is not in ONNX format")
        if wire_type in _FIXED_BYTES:
            offset += _FIXED_BYTES[wire_type]
            continue
        value, offset = _read_varint(message, offset)
        if wire_type == _LENGTH_DELIMITED:
            yield number, message[offset : offset + value]
            offset += value


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    """The integer at `start`, and the offset after it."""
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a network is not in ONNX format")
