"""The detector, without BING, as one ONNX graph of standard operators. It needs the `export` extra.

Each module restates one stage of `Detector` in ONNX operators, with that stage's own settings and constants.
"""

from frp.export.detector import export_onnx

__all__ = ["export_onnx"]
