"""Fitting the ancestors to a data set, and scoring them."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from m2det.ancestors.base import Ancestor
from m2det.ancestors.fast_rcnn import FastRCNN
from m2det.ancestors.rcnn import RCNN, SPPNet
from m2det.ancestors.scenes import Scenes
from m2det.boxes.detections import Detections
from m2det.config import NetworkConfig, parse
from m2det.data.reading import read_dataset
from m2det.errors import InputError
from m2det.evaluation.judging import judge
from m2det.evaluation.proposals import proposal_recall
from m2det.model.backbones.imagenet import load_imagenet
from m2det.model.hardware import Hardware
from m2det.model.network import build_backbone

log = logging.getLogger(__name__)

STEPS = {"rcnn": 100, "sppnet": 300, "fast-rcnn": 300, "fast-rcnn-fpn": 300}
"""A step of R-CNN's convolves 128 crops, and so costs the most."""


def run(
    data: Path,
    models: Sequence[str],
    *,
    cache: Path,
    proposals: int,
    crop: int,
    input_size: int,
    steps: int | None,
    backbone: str,
    backbone_weights: str,
    seed: int,
    device: str,
) -> Iterator[dict[str, Any]]:
    """Yield each model's figures on the validation split. `recall` is the proposals', at IoU 0.5."""
    if unknown := set(models) - STEPS.keys():
        raise InputError(f"no model {min(unknown)!r}; choose from {', '.join(STEPS)}")
    if crop < 16 or crop % 16:
        raise InputError(f"--crop is {crop}; give a multiple of 16, which is the stride of the map that is read")
    if proposals < 1 or (steps is not None and steps < 1):
        raise InputError("--proposals and --steps must be 1 or more")
    parse(NetworkConfig, {"backbone": backbone, "input_size": input_size}, "settings")
    chosen, dataset = Hardware.choose(device).device, read_dataset(data)
    splits = dataset.split("train"), dataset.split("val")
    for split in splits:
        if split.crowd.all():
            raise InputError(f"{data}: the {split.name} split has no objects; label some")
    # Before the search, which takes minutes, so that weights that will not load are met at once.
    built = [_build(name, len(dataset.classes), crop, backbone, backbone_weights, seed) for name in models]
    train, val = (Scenes(split, input_size, proposals, cache, chosen) for split in splits)
    found = [
        val.proposals.get(place, np.zeros((0, 4), np.float32)) * val.scale(place) for place in range(len(splits[1]))
    ]
    search = {
        "recall": float(proposal_recall(val.split, found, proposals)[0]),
        "search_ms": _ms(val.search_seconds, val),
    }
    for name, model in zip(models, built, strict=True):
        log.info("fitting %s", name)
        torch.manual_seed(seed)
        began = time.perf_counter()
        model.to(chosen, memory_format=torch.channels_last).fit(train, steps or STEPS[name])  # type: ignore[call-overload]
        fitted = {"fit_minutes": (time.perf_counter() - began) / 60}
        yield {"model": name} | _score(model, val) | search | fitted


def _build(name: str, classes: int, crop: int, kind: Any, weights: str, seed: int) -> Ancestor:
    """All read the stride-16 map, which for VGG-16 is conv5_3; an FPN reads four."""
    torch.manual_seed(seed)
    stages: Any = (2, 3, 4, 5) if name == "fast-rcnn-fpn" else (4,)
    backbone = build_backbone(NetworkConfig(backbone=kind, stages=stages, dense_backbone=False))
    if weights != "random":
        load_imagenet(backbone, kind, None if weights == "imagenet" else Path(weights))
    if name == "rcnn":
        return RCNN(backbone, classes, crop)
    return SPPNet(backbone, classes) if name == "sppnet" else FastRCNN(backbone, classes)


def _score(model: Ancestor, val: Scenes) -> dict[str, Any]:
    split, seconds = val.split, 0.0
    found = [Detections.empty(split.classes)] * len(split)
    for scene in tqdm(val, "scoring", leave=False, unit="image", disable=None):
        began = time.perf_counter()
        boxes, scores, labels = (each.cpu().numpy() for each in model.detect(scene))
        seconds += time.perf_counter() - began
        found[scene.place] = Detections(boxes * val.scale(scene.place), scores, labels, split.classes)
    figures = judge(split, found).figures
    return {"AP": figures["AP"], "AP50": figures["AP50"], "network_ms": _ms(seconds, val)}


def _ms(seconds: float, scenes: Scenes) -> float:
    return 1000 * seconds / len(scenes)
