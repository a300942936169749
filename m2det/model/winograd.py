"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016), for CPUs that compute in float32.

A 6 x 6 tile of the input and a 3 x 3 kernel are each mapped to 36 points, multiplied point by point, and mapped back
to 4 x 4 outputs: 36 products where the direct way takes 144. Every step is a matrix product. The result differs from
the direct one by about 1e-5 of its size.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _squared(rows: list[list[float]]) -> Tensor:
    """A transform of lines, as one of flattened tiles."""
    line = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(line, line)


# fmt: off
_INPUT = _squared([[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
                   [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]])
_KERNEL = _squared([[1/4, 0, 0], [-1/6, -1/6, -1/6], [-1/6, 1/6, -1/6],
                    [1/24, 1/12, 1/6], [1/24, -1/12, 1/6], [0, 0, 1]])
_OUTPUT = _squared([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
# fmt: on
_TILES_AT_ONCE = 256  # enough for an efficient product, few enough to stay in the cache

_Block = tuple[slice, ...]


class WinogradConv2d(nn.Conv2d):
    """A 3 x 3 convolution of stride 1 and padding 1 that takes Winograd's way wherever that is the quicker."""

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        """Under 128 channels, the transforms cost what the products save; the backward pass still gains from 64."""
        return (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
            and layer.groups == 1
            and layer.in_channels * layer.out_channels >= (64 * 64 if layer.weight.requires_grad else 128 * 96)
        )

    @cached_property
    def fixed_points(self) -> Tensor:
        """The kernels' points, for a layer whose weights have stopped changing."""
        return _kernel_points(self.weight).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        # Points take four times the kernels' memory, and must be made anew in training: few pixels do not repay that.
        pixels = x.shape[0] * x.shape[2] * x.shape[3]
        if self.weight.requires_grad and pixels >= 512 and min(x.shape[2:]) >= 3:
            return _Convolution.apply(x, self.weight, self.bias)
        if not self.weight.requires_grad and not x.requires_grad and pixels >= 256:
            return _convolve(x, self.fixed_points, self.bias)
        return super().forward(x)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _convolve(x, _kernel_points(weight), bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        x, weight = context.saved_tensors
        for_x, _, for_bias = context.needs_input_grad
        return (
            _convolve(gradient, _kernel_points(weight, backward=True), None) if for_x else None,
            _kernel_gradient(x, gradient),
            gradient.sum((0, 2, 3)) if for_bias else None,
        )


def _kernel_points(weight: Tensor, backward: bool = False) -> Tensor:
    """(36, inputs, outputs). The backward pass is a convolution too, by the kernels turned round."""
    taps = weight.permute(0, 2, 3, 1).flatten(1, 2)
    points = _by_output(_KERNEL.flip(1) if backward else _KERNEL, taps).transpose(0, 1)
    return points if backward else points.transpose(1, 2)


def _by_output(transform: Tensor, kernels: Tensor) -> Tensor:
    """`transform` of `kernels` (outputs, points, inputs). As one long product, it would miss the cache at every row."""
    return torch.bmm(transform.expand(len(kernels), -1, -1), kernels)


def _convolve(x: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
    tiles = _tiles(x, border=1)
    _, _, images, rows, columns, _ = tiles.shape
    result = torch.empty(
        images, kernels.shape[2], rows * 4, columns * 4, memory_format=torch.channels_last, dtype=x.dtype
    )
    result_tiles = _tiles(result, border=0)
    for block in _blocks(tiles):
        products = torch.bmm(_points(_INPUT, tiles[block]), kernels)
        if bias is not None:
            products[7] += bias  # this point reaches all 16 outputs with weight 1
        result_tiles[block] = (_OUTPUT @ products.flatten(1)).view_as(result_tiles[block])
    if result.shape[2:] == x.shape[2:]:
        return result
    return result[:, :, : x.shape[2], : x.shape[3]].clone(memory_format=torch.channels_last)


def _kernel_gradient(x: Tensor, gradient: Tensor) -> Tensor:
    tiles, gradient_tiles = _tiles(x, border=1), _tiles(gradient, border=0)
    inputs, outputs = x.shape[1], gradient.shape[1]
    total = x.new_empty(36, outputs, inputs)
    for count, block in enumerate(_blocks(tiles)):
        factors = _points(_OUTPUT.T, gradient_tiles[block]).transpose(1, 2), _points(_INPUT, tiles[block])
        total.baddbmm_(*factors, beta=min(count, 1))
    return _by_output(_KERNEL.T, total.transpose(0, 1)).view(outputs, 3, 3, inputs).permute(0, 3, 1, 2)


def _tiles(x: Tensor, border: int) -> Tensor:
    """A view (side, side, images, rows, columns, channels) of `x` as 4 x 4 tiles, each with a border."""
    padding = (0, 0, border, border + -x.shape[3] % 4, border, border + -x.shape[2] % 4)
    pixels = x.permute(0, 2, 3, 1)
    pixels = F.pad(pixels, padding) if any(padding) else pixels
    return pixels.unfold(1, 4 + 2 * border, 4).unfold(2, 4 + 2 * border, 4).permute(4, 5, 0, 1, 2, 3)


def _blocks(tiles: Tensor) -> Iterator[_Block]:
    """Indices that cut `tiles` into groups of images, or into bands of one image."""
    _, _, images, rows, columns, _ = tiles.shape
    band = max(1, _TILES_AT_ONCE // columns)
    group = max(1, band // rows)
    for image in range(0, images, group):
        for row in range(0, rows, band):
            yield slice(None), slice(None), slice(image, image + group), slice(row, row + band)


def _points(transform: Tensor, tiles: Tensor) -> Tensor:
    """(36, tiles, channels)."""
    return (transform @ tiles.reshape(transform.shape[1], -1)).view(36, -1, tiles.shape[-1])
