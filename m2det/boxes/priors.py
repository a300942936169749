"""The prior boxes that a single-shot head corrects."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

PRIORS_PER_CELL = 6


def cell_shapes(size: float, next_size: float) -> list[tuple[float, float]]:
    """The six (width, height) of a cell: two squares, then 2:1, 1:2, 3:1 and 1:3 at the first one's area."""
    between = math.sqrt(size * next_size)
    stretches = (math.sqrt(2), 1 / math.sqrt(2), math.sqrt(3), 1 / math.sqrt(3))
    return [(size, size), (between, between), *((size * stretch, size / stretch) for stretch in stretches)]


def make_priors(
    image: tuple[int, int],
    grids: Sequence[tuple[int, int]],
    sizes: Sequence[float],
    steps: Sequence[float] | None = None,
) -> Tensor:
    """(priors, 4) as centre x, centre y, width, height in pixels: by map, row, column, then the cell's six.

    `image` and each of `grids` are (height, width), and `sizes` has one more entry than `grids`. Cells divide the
    image evenly unless `steps` spaces them. Centres and sides are clamped to the image.
    """
    height, width = image
    cells = [cell_shapes(sizes[level], sizes[level + 1]) for level in range(len(grids))]
    return torch.minimum(tile(image, grids, cells, steps), torch.tensor([width, height] * 2, dtype=torch.float32))


def tile(
    image: tuple[int, int],
    grids: Sequence[tuple[int, int]],
    cells: Sequence[Sequence[tuple[float, float]]],
    steps: Sequence[float] | None = None,
) -> Tensor:
    """Put each level's (width, height) shapes in `cells` at the centre of every cell of its grid, unclamped.

    torchvision's generator rounds each step down to whole pixels, and computes in the maps' own precision.
    """
    levels = []
    for level, ((rows, columns), shapes) in enumerate(zip(grids, cells, strict=True)):
        step_y, step_x = (steps[level], steps[level]) if steps else (image[0] / rows, image[1] / columns)
        lines = (torch.arange(columns) + 0.5) * step_x, (torch.arange(rows) + 0.5) * step_y
        centres = torch.stack(torch.meshgrid(*lines, indexing="xy"), dim=-1).reshape(-1, 1, 2)
        levels.append(torch.cat(torch.broadcast_tensors(centres, torch.tensor(shapes)), dim=-1).reshape(-1, 4))
    return torch.cat(levels)
