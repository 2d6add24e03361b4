"""Run a graph from `bingped export` on images, without bingped. It prints one line of JSON for each.

python examples/run_onnx.py onnxruntime detector.onnx photo.jpg
python examples/run_onnx.py openvino detector.onnx photo.jpg
"""

import json
import os
import sys
import time

import cv2


def load_graph(runtime, path):
    """Return a function from a BGR image to its boxes and scores. Both runtimes' telemetry stays off."""
    if runtime == "onnxruntime":
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        return lambda image: session.run(["boxes", "scores"], {"image": image})
    sys.modules["openvino_telemetry"] = None
    import openvino

    # Some devices default to 16-bit floats, which are too coarse for pixel coordinates.
    model = openvino.compile_model(
        path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    )
    return lambda image: model(image).to_tuple()


if __name__ == "__main__":
    runtime, graph_path, *image_paths = sys.argv[1:]
    detect_people = load_graph(runtime, graph_path)
    for image_path in image_paths:
        image = cv2.imread(image_path)
        start_time = time.process_time()
        boxes, scores = detect_people(image)
        cpu_ms = 1000 * (time.process_time() - start_time)
        print(json.dumps({"boxes": boxes.tolist(), "scores": scores.tolist(), "cpu_ms": cpu_ms}))
