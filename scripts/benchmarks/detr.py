"""DETR (Carion et al., 2020), trained on COCO, in the place of a `Detector` of VOC's classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from m2det.boxes.detections import Detections

REPOSITORY = "facebook/detr-resnet-50"
VOC_NAMES = {"airplane": "aeroplane", "motorcycle": "motorbike", "couch": "sofa", "tv": "tvmonitor"}
"""The rest differ by a space at most."""


class Detr:
    batch_size = 1

    def __init__(self, shorter_side: int) -> None:
        from transformers import AutoImageProcessor, DetrForObjectDetection

        self.detail = 2 * shorter_side
        size = {"shortest_edge": shorter_side, "longest_edge": self.detail}
        self.processor = AutoImageProcessor.from_pretrained(REPOSITORY, size=size)
        self.model = DetrForObjectDetection.from_pretrained(REPOSITORY).eval()
        self.classes = [VOC_NAMES.get(name, name) for _, name in sorted(self.model.config.id2label.items())]

    def prepare(self, image: NDArray[np.uint8], size: tuple[int, int] | None = None) -> Any:
        return self.processor(image, return_tensors="pt"), size[::-1] if size else image.shape[:2]

    @torch.no_grad()
    def detect(self, prepared: Sequence[Any]) -> list[Detections]:
        ((inputs, shape),) = prepared
        (found,) = self.processor.post_process_object_detection(self.model(**inputs), 0, [shape])
        boxes, scores, labels = (found[key].numpy() for key in ("boxes", "scores", "labels"))
        return [Detections(boxes, scores, labels, self.classes)[np.argsort(-scores)]]
