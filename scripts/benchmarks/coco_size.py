"""What must hold at COCO's size: scoring, `check`, and the memory of the loader's workers."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import cv2
import numpy as np
import psutil
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.features import CORES
from benchmarks.inputs import write_coco
from benchmarks.trial import Row, Trial, once, python
from m2det.boxes.detections import Detections
from m2det.data.augmentation import Augmentation
from m2det.data.dataset import Split
from m2det.data.loading import Batches, Sharing, load, orders, steps_per_epoch
from m2det.data.reading import read_split
from m2det.evaluation.judging import judge
from m2det.evaluation.results import to_results
from m2det.inference.export_libraries import hushed
from m2det.workflows.info import stand_in

CLASSES = stand_in("small").classes


def metrics(trial: Trial) -> Iterator[Row]:
    """Ours starts from the detector's arrays, and also finds the best threshold. pycocotools has its records ready."""
    split = read_split(write_coco(trial.scratch, {"train": 1, "val": trial.count(5000)}, CLASSES), "val")
    random = np.random.default_rng(0)
    found = [_guesses(split, index, random) for index in range(len(split))]
    truth, results = split.truth(), to_results(split, found)
    figures: list[Any] = []
    ours = once(lambda: figures.append([*judge(split, found).figures.values()][:12]))
    theirs = once(lambda: figures.append(_by_pycocotools(truth, results)))
    gap = max(abs((-1 if one is None else one) - other) for one, other in zip(*figures, strict=True))
    note = f"AP {figures[0][0]:.3f}; the 12 figures differ by {gap:.0e} at most"
    yield Row(f"scoring {len(split):,} x 100 detections in a run", ours, "pycocotools", theirs, note)


def checking(trial: Trial) -> Iterator[Row]:
    counts = {"train": trial.count(113_000), "val": trial.count(5000)}
    data, images = write_coco(trial.scratch, counts, CLASSES), sum(counts.values())
    parsing = once(lambda: [json.loads(path.read_bytes()) for path in data.glob("annotations/*")])
    sample = sorted(map(str, data.glob("val2017/*")))[:100]
    decoding = trial.median(lambda: [cv2.imread(path, cv2.IMREAD_REDUCED_COLOR_8) for path in sample]) / len(sample)
    peak: list[int] = []
    ms = once(lambda: peak.append(python("-m", "m2det", "check", data)))
    floor = parsing + images * decoding / CORES
    yield Row(f"check of {images:,} images", ms, "parser and decoder", floor, f"{peak[0] / 1e6:,.0f} MB at most")


def workers(trial: Trial) -> Iterator[Row]:
    """Tiny images, since it is the labels that workers would copy, and so that an epoch takes seconds."""
    data = write_coco(trial.scratch, {"train": trial.count(118_000), "val": 8}, CLASSES, 64, 48)
    split, batch, times = read_split(data, "train"), 32, []
    wanted = orders(len(split), 0, Sharing(batch, batch), 0, lambda _: 64)
    with closing(load(Batches(split, Augmentation("none", True, (0, 0, 0)), 0), wanted, 2, pin=False)) as batches:
        for epoch in (1, 2, 3):
            began = time.perf_counter()
            for _ in range(steps_per_epoch(len(split), batch)):
                next(batches)
            times.append(1000 * (time.perf_counter() - began))
            own = sum(child.memory_full_info().uss for child in psutil.Process().children(recursive=True))
            note = f"the 2 workers hold {own / 1e6:,.0f} MB of their own"
            yield Row(f"loading {len(split):,} images, epoch {epoch}", times[-1], "the first", times[0], note)


def _guesses(split: Split, index: int, random: np.random.Generator) -> Detections:
    """100 detections: a near miss or two of each object, and the rest at random, among a dozen classes."""
    boxes, labels, _ = split.objects(index)
    near, others = np.repeat(np.arange(len(boxes)), 2), 100 - 2 * len(boxes)
    corners = random.uniform(10, 240, (others, 2, 2)).cumsum(axis=1).reshape(-1, 4)
    boxes = np.concatenate([boxes[near] + random.uniform(-7, 7, (len(near), 4)), corners], dtype=np.float32)
    labels = np.concatenate([labels[near], random.choice([*labels, *random.integers(len(CLASSES), size=5)], others)])
    scores = np.concatenate([random.uniform(0.2, 1, len(near)), random.uniform(0.05, 0.4, others)], dtype=np.float32)
    return Detections(boxes, scores, labels, split.classes)


def _by_pycocotools(truth: dict[str, Any], results: list[dict[str, Any]]) -> list[float]:
    with hushed():
        real = COCO()
        real.dataset = truth
        real.createIndex()
        evaluation = COCOeval(real, real.loadRes(results), "bbox")
        for stage in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
            stage()
    return list(evaluation.stats)
