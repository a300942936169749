"""Training batches. What a step holds follows from the seed and the step's number alone.

So a resumed run, and a run on any number of processes or workers, sees the same images augmented the same way.
"""

import itertools
import logging
import math
import signal
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from m2det.boxes.targets import Objects, Targets
from m2det.data.augmentation import Augmentation
from m2det.data.dataset import Split
from m2det.errors import InputError
from m2det.media.images import UnreadableImage

log = logging.getLogger(__name__)

WORKER_DIED = "a loader worker died, most likely short of memory; run again with --resume --workers 0"


class Batch(NamedTuple):
    images: Tensor
    """RGB uint8 (images, side, side, 3)."""
    targets: Targets


class Order(NamedTuple):
    """One process's part of one step."""

    epoch: int
    side: int
    passes: list[list[tuple[int, int]]]
    """For each forward pass, its images' places in the epoch and indices in the split."""


class Sharing(NamedTuple):
    """How a step's `batch` images are dealt out."""

    batch: int
    micro_batch: int
    rank: int = 0
    processes: int = 1

    def passes(self) -> list[NDArray[np.int64]]:
        """This process's places in the batch, by forward pass.

        Every process makes as many passes, since SyncBatchNorm meets in each. No pass is cut down to one image,
        which BatchNorm cannot take on a 1 x 1 map.
        """
        shares = np.array_split(np.arange(self.batch), self.processes)
        count = max(1, min(math.ceil(len(shares[0]) / self.micro_batch), len(shares[-1]) // 2))
        return np.array_split(shares[self.rank], count)


def steps_per_epoch(images: int, batch: int) -> int:
    return math.ceil(images / batch)


def orders(images: int, seed: int, sharing: Sharing, first_step: int, side: Callable[[int], int]) -> Iterator[Order]:
    """Endless orders from `first_step` on. An epoch's last batch is filled up from its first images."""
    steps, passes = steps_per_epoch(images, sharing.batch), sharing.passes()
    for epoch in itertools.count(first_step // steps):
        shuffled = np.random.default_rng([seed, epoch]).permutation(images)
        for step in range(max(first_step, epoch * steps), (epoch + 1) * steps):
            places = [(each + step % steps * sharing.batch).tolist() for each in passes]
            yield Order(epoch, side(step), [[(at, int(shuffled[at % images])) for at in each] for each in places])


class Batches(Dataset[list[Batch]]):
    """Fills orders."""

    def __init__(self, split: Split, augment: Augmentation, seed: int) -> None:
        self.split, self.augment, self.seed = split, augment, seed
        self.unreadable: set[int] = set()

    def __getitem__(self, order: Order) -> list[Batch]:
        batches = []
        for members in order.passes:
            pictures, objects = zip(*(self.sample(order.epoch, *each, order.side) for each in members), strict=True)
            batches.append(Batch(torch.from_numpy(np.stack(pictures)), Targets.pad(objects)))
        return batches

    def sample(self, epoch: int, place: int, index: int, side: int) -> tuple[NDArray[np.uint8], Objects]:
        """One augmented image. Another, drawn by the same seed, stands in for one that cannot be decoded."""
        random = np.random.default_rng([self.seed, epoch, place, 1])
        while len(self.unreadable) < len(self.split):
            try:
                image = self.split.image(index, at_least=2 * side)
            except UnreadableImage as error:
                if index not in self.unreadable:
                    log.warning("skipped %s", error)
                self.unreadable.add(index)
                index = int(random.integers(len(self.split)))
                continue
            boxes, labels, crowd = self.split.objects(index)
            scale = np.tile(image.shape[1::-1] / self.split.sizes[index], 2).astype(np.float32)
            return self.augment(image, (boxes * scale, labels, crowd), side, random)
        raise InputError(f"{self.split.path(0).parent}: none of the training images can be decoded")


def load(batches: Batches, wanted: Iterator[Order], workers: int, pin: bool) -> Generator[list[Batch], None, None]:
    """Fill each order, ahead of time if there are `workers`."""
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=wanted,
        num_workers=workers,
        pin_memory=pin,
        worker_init_fn=_start_worker,
        generator=torch.Generator(),  # or starting the loader would draw from the global one
    )
    filled = iter(loader)
    try:
        yield from filled
    except (ConnectionError, EOFError, FileNotFoundError) as error:  # it died with a batch on its way to us
        raise InputError(WORKER_DIED) from error
    finally:
        if workers:  # they ignore SIGTERM, so Python's own way of ending them at exit would wait for ever
            filled._shutdown_workers()  # type: ignore[attr-defined]


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # Signals reach the whole process group, and the trainer needs its workers until it has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
