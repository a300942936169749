"""Other projects' detectors, untrained, as tasks to time. Each finds nothing, which spares it its suppression."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import nn
from torchvision.models import detection
from torchvision.ops import box_convert

from m2det.data.loading import Batch


class Peer(NamedTuple):
    name: str
    detect: Callable[[], object]
    train: Callable[[], object]


def peers(batch: Batch, classes: int) -> Iterator[Peer]:
    """Each as its own library runs it on the CPU: detection in one image, and a step of SGD on `batch`."""
    pixels = batch.images.permute(0, 3, 1, 2).contiguous() / 255
    side, real = pixels.shape[-1], batch.targets.labels >= 0
    boxes, labels = batch.targets.boxes, batch.targets.labels

    targets = [{"boxes": boxes[n, kept], "labels": labels[n, kept] + 1} for n, kept in enumerate(real)]
    two_stage = {"min_size": side, "max_size": side, "box_score_thresh": 1}
    for name, build in {
        "SSD300": partial(detection.ssd300_vgg16, score_thresh=1),
        "SSDlite": partial(detection.ssdlite320_mobilenet_v3_large, score_thresh=1),
        "Faster R-CNN, MobileNetV3": partial(detection.fasterrcnn_mobilenet_v3_large_320_fpn, **two_stage),
        "Faster R-CNN, ResNet-50": partial(detection.fasterrcnn_resnet50_fpn, **two_stage),
    }.items():
        ready, learning = (build(weights_backbone=None, num_classes=classes + 1) for _ in range(2))
        step = _stepping(learning, lambda model: sum(model(list(pixels), targets).values()))
        yield Peer(name, partial(torch.no_grad()(ready.eval()), [pixels[0]]), step)

    if find_spec("ultralytics"):
        centred = box_convert(boxes[real], "xyxy", "cxcywh") / side
        rows = {"img": pixels, "batch_idx": real.nonzero()[:, 0], "cls": labels[real], "bboxes": centred}
        ready, learning = (_yolo(classes) for _ in range(2))
        step = _stepping(learning, lambda model: model.loss(rows)[0].sum())
        yield Peer("YOLO26n", partial(torch.no_grad()(ready.eval().fuse(verbose=False)), pixels[:1]), step)


def _yolo(classes: int) -> Any:
    os.environ.setdefault("YOLO_OFFLINE", "true")
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolo26n.yaml", nc=classes, verbose=False)
    model.args = get_cfg()
    return model


def _stepping(model: nn.Module, loss: Callable[[Any], Any]) -> Callable[[], None]:
    optimizer = torch.optim.SGD(model.train().parameters(), 1e-9, momentum=0.9)

    def step() -> None:
        loss(model).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
