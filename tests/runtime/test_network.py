import numpy as np
import pytest

from bingped import BingpedError, Proposer
from bingped.runtime.model_file import ModelFile, open_model
from bingped.runtime.network import Network, import_onnxruntime

onnx = pytest.importorskip("onnx")
FLOAT = onnx.TensorProto.FLOAT


def make_identity_model():
    items, output = (
        onnx.helper.make_tensor_value_info(name, FLOAT, ["n", 1]) for name in ("items", "output")
    )
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Identity", ["items"], ["output"])], "g", [items], [output]
    )
    return onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 18)])


def iter_tensor_paths(message, field_path=()):
    """Every chain of fields that ONNX's own schema allows, into subgraphs one deep."""
    if message.name == "TensorProto":
        yield field_path
    for field in message.fields:
        if field.message_type and field_path.count(field) == 0:
            yield from iter_tensor_paths(field.message_type, (*field_path, field))


def test_external_data_is_refused_in_every_tensor_field():
    field_paths = list(iter_tensor_paths(onnx.ModelProto.DESCRIPTOR))
    assert len(field_paths) > 50
    for field_path in field_paths:
        model = message = make_identity_model()
        for field in field_path:
            message = getattr(message, field.name)
            message = message.add() if hasattr(message, "add") else message
        message.name, message.raw_data = "location", b"location EPContext"
        Network(model.SerializeToString())  # These strings are allowed in other fields.
        message.external_data.add(key="location", value="other.bin")
        with pytest.raises(ValueError, match="external data"):
            Network(model.SerializeToString())


@pytest.mark.parametrize("key", ["mlp.onnx", "cnn.int8.onnx"])
def test_a_model_file_whose_weights_are_external_is_named(key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_model("default", "proposer") as file:
        model = onnx.load_from_string(file.arrays["mlp.onnx"].tobytes())
    onnx.save(model, "graph.onnx", save_as_external_data=True, location="weights.bin")
    ModelFile("proposer", file.settings, {**file.arrays, key: np.fromfile("graph.onnx", np.uint8)}).save(
        "m.npz"
    )
    with pytest.raises(BingpedError, match=r"m\.npz.*external data"):
        Proposer.load("m.npz")


def test_compiled_code_is_refused():
    model = make_identity_model()
    model.graph.node.add(op_type="EPContext", domain="com.microsoft")
    with pytest.raises(ValueError, match="compiled code"):
        Network(b"", integer_graph=model.SerializeToString())


def test_onnx_runtimes_own_format_is_refused(tmp_path):
    options = import_onnxruntime().SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "graph.ort")
    import_onnxruntime().InferenceSession(make_identity_model().SerializeToString(), options)
    with pytest.raises(BingpedError, match="cannot be loaded"):
        Network((tmp_path / "graph.ort").read_bytes())(np.ones((1, 1), np.float32))


@pytest.mark.parametrize("step", ["initialize_session", "run"])
def test_a_provider_that_fails_once_is_an_error_and_prints_nothing(step, monkeypatch, capfd):
    native = import_onnxruntime("onnxruntime.capi._pybind_state")
    original = getattr(native.InferenceSession, step)

    def raise_error(*arguments):
        monkeypatch.setattr(native.InferenceSession, step, original)  # So a fallback would succeed.
        raise (native.EPFail if step == "run" else RuntimeError)("out of device memory")

    monkeypatch.setattr(native.InferenceSession, step, raise_error)
    with pytest.raises(BingpedError, match="device 'cpu': out of device memory"):
        Network(make_identity_model().SerializeToString())(np.ones((1, 1), np.float32))
    assert capfd.readouterr().out == ""
