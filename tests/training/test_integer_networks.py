"""The integer graphs must compute what torch does, and hold all that fine-tuning needs."""

import copy

import numpy as np
import pytest
import torch

from bingped import Proposer
from bingped.frames.pyramid import Pyramid
from bingped.training.fitting import load_weights
from bingped.training.networks.frame import FrameModule
from bingped.training.networks.frame_training import build_frame_module
from bingped.training.networks.layers import add_batch_norm, fold_batch_norm
from bingped.training.networks.quantization import quantize_network, read_weights
from frp import Detector
from frp.training import networks

BUILDERS = {
    "frame": FrameModule,
    "roi": networks.RoiModule,
    "classifier": lambda: networks.build_classifier((8, 8, 16, 16), (1, 1)),
    "strided classifier": lambda: networks.build_classifier((8, 8, 16, 16), (2, 4)),
}


@torch.no_grad()
def compute_error(network, module, pixels):
    """The mean absolute error, over the standard deviation that the images cause in the outputs."""
    expected = module(torch.from_numpy(pixels)).numpy()
    return np.abs(network(pixels) - expected).mean() / expected.std(axis=0).mean()


@pytest.mark.parametrize("name", BUILDERS)
def test_a_graph_matches_the_float_network_with_batch_norm(scene, name):
    torch.manual_seed(0)
    crop = networks.ROI_CROP if name == "roi" else networks.CLASSIFIER_CROP
    pixels = Pyramid(scene.image).extract_crops(Proposer.load("upright")(scene.image, 24).xyxy, crop)
    module = add_batch_norm(BUILDERS[name]())
    for layer in module.modules():
        layer.momentum = 1.0
    module(torch.from_numpy(pixels))
    network = quantize_network(fold_batch_norm(copy.deepcopy(module.eval())), pixels)
    assert compute_error(network, module, pixels) < 0.3
    assert compute_error(lambda items: network(items[::-1].copy()), module, pixels) > 0.6
    assert len(network(pixels[:0])) == 0


def test_the_shipped_graphs_hold_the_weights_that_fine_tuning_starts_from(scene):
    detector, frame = Detector.load(), Pyramid(scene.image)
    pixels = frame.resize_octave(1, 320, 256)
    cases = [
        (
            detector.roi,
            networks.build_roi_module,
            frame.extract_crops(detector.proposer(scene.image, 50).xyxy, networks.ROI_CROP),
        ),
        (
            detector.proposer.frame_network.network,
            build_frame_module,
            np.stack([pixels, pixels[::-1, ::-1]]),
        ),
    ]
    for network, build_module, items in cases:
        module = build_module(read_weights(network))
        load_weights(module, read_weights(network))
        assert compute_error(network, module, items) < 0.2
