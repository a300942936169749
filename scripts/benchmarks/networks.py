"""A preset's detection, training step and loader, beside plain eager float32 PyTorch or the bare decoder."""

import copy
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from benchmarks.inputs import write_coco
from benchmarks.trial import Row, Trial
from m2det import Detector
from m2det.data.augmentation import Augmentation
from m2det.data.dataset import Split
from m2det.data.loading import Batch, Batches, Sharing, load, orders
from m2det.data.reading import read_split
from m2det.data.shapes import sample_picture
from m2det.model.layers import Pyramid
from m2det.model.network import Network
from m2det.presets import PRESETS, preset
from m2det.training.resources import loader_workers
from m2det.training.stepper import Stepper, make_optimizer
from m2det.training.team import Team
from m2det.workflows.bench import median_ms, untrained_detector
from m2det.workflows.info import stand_in

Tasks = dict[str, Callable[[], object]]


def detection(trial: Trial) -> Iterator[Row]:
    device = trial.hardware.device
    detectors = {path.name: Detector.load(path, device=str(device), compile=True) for path in trial.weights}
    detectors = detectors or {trial.preset: untrained_detector(trial.preset, trial.hardware)}
    first = next(iter(detectors.values()))
    plain = Network(first.runtime.description.network, len(first.classes)).eval().to(device)
    side, frame = first.input_size, sample_picture()
    images = torch.from_numpy(np.stack([*first.prepare(frame).views.values()]))
    tasks: Tasks = {"plain": torch.no_grad()(lambda: plain.head.predict(_plain_pyramid(plain, images), (side, side)))}
    for label, detector in detectors.items():
        tasks[f"{label}, network alone"] = partial(detector.runtime, images)
        tasks[f"{label}, image to detections"] = partial(detector, frame)
    yield from _rows(trial, tasks, images=1)


def training(trial: Trial) -> Iterator[Row]:
    config, team, device = preset(trial.preset), Team(trial.hardware), trial.hardware.device
    side, images, split = config.network.input_size, trial.batch or config.recipe.batch, _photo_split(trial)
    network = Network(config.network, len(split.classes))
    network.backbone.freeze(config.recipe.frozen_stages)
    plain = copy.deepcopy(network).to(device)
    optimizer, stepper = make_optimizer(plain, config.recipe, fused=False), Stepper(network, config.recipe, team, side)
    for group in optimizer.param_groups:
        group["lr"] = 1e-6

    def plain_step() -> None:
        terms, positives = plain.head.loss(_plain_pyramid(plain, pixels), (side, side), targets.to(device))
        (torch.stack([*terms.values()]).sum() / positives.clamp(min=1)).backward()
        optimizer.step()
        optimizer.zero_grad()

    workers = loader_workers(None, 3 * side * side * images, team)
    with closing(_feed(trial, split, images, workers)) as batches:
        pixels, targets = next(batches)[0]
        ours = {f"{trial.preset}, a step on {images} images": lambda: stepper.step(next(batches), 1e-6)}
        yield from _rows(trial, {"plain": plain_step, **ours}, images)


def every_preset(trial: Trial) -> Iterator[Row]:
    for name in PRESETS:
        yield from training(
            replace(trial, preset=name, batch=trial.batch or 2, seconds=0, scratch=trial.scratch / name)
        )


def loading(trial: Trial) -> Iterator[Row]:
    """On one core, as in a loader's worker."""
    split, images, threads = _photo_split(trial), trial.batch or preset(trial.preset).recipe.batch, cv2.getNumThreads()
    cv2.setNumThreads(0)
    tasks: Tasks = {
        "the decoder": lambda: [split.image(n % len(split)) for n in range(images)],
        f"{trial.preset}, loading {images} images": _feed(trial, split, images, 0).__next__,
    }
    yield from _rows(trial, tasks, images)
    cv2.setNumThreads(threads)


def _photo_split(trial: Trial) -> Split:
    return read_split(write_coco(trial.scratch, {"train": 64, "val": 1}, stand_in(trial.preset).classes), "train")


def _feed(trial: Trial, split: Split, images: int, workers: int) -> Generator[list[Batch], None, None]:
    config = preset(trial.preset)
    batches = Batches(split, Augmentation(config.recipe.augmentation, True, config.network.pixel_mean), seed=0)
    wanted = orders(len(split), 0, Sharing(images, images), 0, lambda _: config.network.input_size)
    return load(batches, wanted, workers, pin=trial.hardware.device.type == "cuda")


def _plain_pyramid(network: Network, images: Tensor) -> Pyramid:
    """As the authors' code runs: float32, channels first, with every BatchNorm a layer of its own."""
    pixels = (images.to(network.mean.device).float() - network.mean) / network.std
    return network.neck(network.backbone(pixels.permute(0, 3, 1, 2).contiguous()))


def _rows(trial: Trial, tasks: Tasks, images: int) -> Iterator[Row]:
    """Each task beside the first."""
    first, *rest = median_ms(tasks, trial.hardware.device, trial.seconds).items()
    return (Row(what, ms, *first, f"{1000 * images / ms:,.1f} images a second") for what, ms in rest)
