"""Named networks, each with the recipe that suits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from m2det.config import Config, NetworkConfig, Recipe, RecipeName
from m2det.errors import InputError

DEFAULT_PRESET = "small"

RECIPES: dict[RecipeName, Recipe] = {
    "paper": Recipe(),
    "fast": Recipe(
        epochs=None,
        batch=8,
        frozen_stages=2,
        backbone_wait=500,
        optimizer="adamw",
        schedule="linear",
        backbone_rate=0.1,
        weight_decay=0.05,
        clip=10.0,
        augmentation="light",
        first_size=0.6,
    ),
}


def paper(input_size: int, backbone: Any) -> NetworkConfig:
    smallest_prior = {320: 0.08, 512: 0.06, 800: 0.04}[input_size]
    sizes = (smallest_prior, *NetworkConfig.prior_sizes[1:])
    return NetworkConfig(input_size=input_size, backbone=backbone, prior_sizes=sizes, pad_last=input_size > 320)


def released() -> NetworkConfig:
    """The network of the authors' code and checkpoint, which is not the paper's."""
    return replace(paper(512, "vgg16"), neck="released", sfam=False, pad_last=False, pixel_mean=(123.0, 117.0, 104.0))


def small() -> NetworkConfig:
    return NetworkConfig(
        backbone="resnet18",
        stages=(3, 4, 5),
        dense_backbone=False,
        channels=128,
        tums=2,
        base_channels=128,
        pad_last=True,
        objective="aligned",
        shared_head=True,
        prior_sizes=(0.05, 0.11, 0.22, 0.42, 0.65, 0.87, 1.05),
    )


def medium() -> NetworkConfig:
    sizes = (0.035, 0.075, 0.15, 0.3, 0.55, 0.8, 1.05)
    return replace(small(), input_size=512, backbone="resnet50", channels=192, tums=4, prior_sizes=sizes)


def small_with(neck: Any) -> NetworkConfig:
    """`small` with another neck. The prior head has no hidden layer, so the FPN gets the MLFPN's BatchNorm and ReLU."""
    return replace(small(), neck=neck, neck_norm="batch", neck_relu=True, add_extra_convs="on_output")


def on_fpn(head: Any, **changes: Any) -> NetworkConfig:
    """Another paper's detector at `small`'s scale: five levels whose sizes double, all as narrow as `small`'s."""
    sizes = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
    network = replace(small(), neck="fpn", neck_norm="batch", levels=5, prior_sizes=sizes, shared_head=False)
    return replace(network, head=head, head_channels=network.channels, **changes)


def retinanet() -> NetworkConfig:
    return on_fpn("retinanet", tower_depth=2, add_extra_convs="on_input", relu_before_extra_convs=True)


def fcos() -> NetworkConfig:
    return on_fpn("fcos", tower_depth=2, add_extra_convs="on_output", relu_before_extra_convs=True)


def faster_rcnn_fpn() -> NetworkConfig:
    return on_fpn("faster-rcnn", stages=(2, 3, 4, 5), proposals=200, sampled_regions=64)


PRESETS: dict[str, Callable[[], NetworkConfig]] = {
    "small": small,
    "medium": medium,
    "m2det320-vgg16": partial(paper, 320, "vgg16"),
    "m2det512-vgg16": partial(paper, 512, "vgg16"),
    "m2det800-vgg16": partial(paper, 800, "vgg16"),
    "m2det320-resnet101": partial(paper, 320, "resnet101"),
    "m2det512-resnet101": partial(paper, 512, "resnet101"),
    "released512-vgg16": released,
    **{f"small-{neck}": partial(small_with, neck) for neck in ("ssd", "fpn", "pan", "reconfig")},
    "retinanet": retinanet,
    "fcos": fcos,
    "faster-rcnn-fpn": faster_rcnn_fpn,
}


def preset(name: str, recipe: RecipeName | None = None) -> Config:
    """The run that `--preset name --recipe recipe` stands for."""
    if name not in PRESETS:
        raise InputError(f"no preset {name!r}; choose from {', '.join(PRESETS)}")
    return pair(name, PRESETS[name](), recipe)


def pair(name: str, network: NetworkConfig, recipe: RecipeName | None) -> Config:
    """Join a network and a recipe. A recipe sets the objective; with none given, the objective picks the recipe."""
    recipe = recipe or ("paper" if network.objective == "multibox" else "fast")
    if recipe not in RECIPES:
        raise InputError(f"no recipe {recipe!r}; choose from {', '.join(RECIPES)}")
    network = replace(network, objective="multibox" if recipe == "paper" else "aligned")
    # The paper's 32 is for its networks and COCO. On a laptop's few images and minutes, it leaves SGD too few steps.
    is_small = (network.backbone, network.head) == (small().backbone, small().head)
    batch = RECIPES["fast" if is_small else recipe].batch
    return Config(name, recipe, network, replace(RECIPES[recipe], batch=batch))
