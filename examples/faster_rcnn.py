"""A torchvision Faster R-CNN with a bingped proposer and FRP: one training step, then inference.

python examples/faster_rcnn.py dataset/annotations.json
"""

import sys

import torch
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.transforms.functional import to_tensor

from bingped import load_dataset
from bingped.faster_rcnn import use_proposer
from frp.faster_rcnn import add_frp

model = fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=2)
use_proposer(model, top=100)
add_frp(model, "full")

samples = load_dataset(sys.argv[1]).samples[:2]
images = [to_tensor(sample.image()).flip(0) for sample in samples]  # RGB in 0..1
targets = [
    {"boxes": torch.tensor(sample.people).float(), "labels": torch.ones(len(sample.people), dtype=torch.long)}
    for sample in samples
]

optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
losses = model(images, targets)
sum(losses.values()).backward()
optimizer.step()
print({name: round(loss.item(), 2) for name, loss in losses.items()})

with torch.no_grad():
    for detections in model.eval()(images):
        print(len(detections["boxes"]), "detections")
