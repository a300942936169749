"""What the RetinaNet, FCOS and Faster R-CNN heads have in common: maps of one width, and boxes laid on their cells."""

import functools
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from m2det.boxes.coding import corners, encode
from m2det.boxes.matching import BACKGROUND, in_crowd, match_by_overlap, matched
from m2det.boxes.priors import tile
from m2det.boxes.targets import Targets
from m2det.config import NetworkConfig
from m2det.model.heads.base import Head, Size
from m2det.model.layers import Conv, Pyramid, Shape

Cell = tuple[tuple[float, float], ...]
"""The width and height of each anchor in a cell, in pixels."""

# Offsets here count tenths of an anchor and fifths of a log size, where RetinaNet's and the RPN's papers count wholes.
_OFFSET_WEIGHT = 0.2


class AnchoredHead(Head):
    """Its layers serve every level, so a 1 x 1 convolution first fits each map that is not of the head's width."""

    def __init__(self, inputs: Shape, width: int, cells: Sequence[Cell], hidden_maps: int) -> None:
        """`hidden_maps` is how many convolutions of that width run on each level."""
        super().__init__()
        self.cells, self.per_cell = tuple(cells), len(cells[0])
        self.hidden_width = hidden_maps * width
        self.fit = nn.ModuleList(nn.Identity() if each == width else Conv(each, width, 1) for each in inputs.channels)

    def fitted(self, maps: Pyramid) -> Pyramid:
        return [fit(x) for fit, x in zip(self.fit, maps, strict=True)]

    def anchors(self, maps: Pyramid, size: Size) -> Tensor:
        """(anchors, 4) as centre and size, in float32: by map, row, column, then the cell's own."""
        grids = tuple((x.shape[2], x.shape[3]) for x in maps)
        make = _anchors.__wrapped__ if torch.compiler.is_compiling() else _anchors  # a traced tensor must not be kept
        return make(size, grids, self.cells, maps[0].device)

    def count_priors(self, maps: Pyramid) -> int:
        return self.per_cell * sum(x.shape[2] * x.shape[3] for x in maps)

    def count_hidden(self, maps: Pyramid) -> int:
        return self.hidden_width * sum(x.shape[2] * x.shape[3] for x in maps)


def anchor_cells(config: NetworkConfig, scales: int) -> list[Cell]:
    """Each level's anchors: `scales` sizes from its prior size towards the next, each at 2:1, 1:1 and 1:2.

    A pyramid of one level takes the anchors of all the sizes.
    """
    sizes = [size * config.input_size for size in config.prior_sizes]
    cells = [
        tuple(
            (side * stretch, side / stretch)
            for side in (size * (next_size / size) ** (scale / scales) for scale in range(scales))
            for stretch in (math.sqrt(2), 1, 1 / math.sqrt(2))
        )
        for size, next_size in itertools.pairwise(sizes)
    ]
    return [sum(cells, ())] if config.levels == 1 else cells[: config.levels]


def assign(anchors: Tensor, targets: Targets, low: float, high: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For (images, anchors): which are positive, which negative, and their true boxes and labels.

    Positives reach IoU `high`, or are a box's best. Negatives stay under `low` and outside crowds.
    """
    outlines = corners(anchors)
    matches = match_by_overlap(outlines, targets.boxes, high)
    negative = (match_by_overlap(outlines, targets.boxes, low) == BACKGROUND) & ~in_crowd(outlines, targets.crowds)
    return matches != BACKGROUND, negative, *matched(targets, matches)


def offset_loss(offsets: Tensor, anchors: Tensor, boxes: Tensor, positive: Tensor) -> Tensor:
    """Smooth L1 between the `positive` anchors' offsets and those that would give `boxes`, summed."""
    wanted = encode(boxes, anchors).where(positive[..., None], offsets.detach())
    return _OFFSET_WEIGHT * F.smooth_l1_loss(offsets, wanted, reduction="sum")


@functools.lru_cache(maxsize=32)
def _anchors(size: Size, grids: tuple[Size, ...], cells: tuple[Cell, ...], device: torch.device) -> Tensor:
    return tile(size, grids, cells).to(device)
