"""A run's first weights."""

import logging
from pathlib import Path

import torch

from m2det.config import Config
from m2det.data.dataset import Split
from m2det.errors import InputError
from m2det.inference.runtime import load_original
from m2det.model.backbones.imagenet import load_imagenet
from m2det.model.description import Description
from m2det.model.network import Network
from m2det.model.transfer import transfer
from m2det.model.weights import Model, load_model, shipped_weights
from m2det.workflows.planning import detection_cap

log = logging.getLogger(__name__)


def new_model(config: Config, train: Split) -> Model:
    """The network with random weights, from the run's seed."""
    torch.manual_seed(config.recipe.seed)
    description = Description(
        config.network,
        train.classes,
        train.category_ids,
        max_detections=detection_cap(train),
        mirror=bool(config.recipe.mirror),
    )
    return Model(Network(config.network, len(train.classes)), description)


def load_start(model: Model, config: Config) -> None:
    """Fill `model` from --weights; else `small` from the shipped model, and any other from an ImageNet backbone.

    The paper's recipe starts from ImageNet for `small` too: its SGD learns little from the shipped weights.
    """
    start = config.recipe.backbone_weights
    is_like_shipped = (config.preset, config.recipe_name, config.network.backbone) == ("small", "fast", "resnet18")
    if config.weights:
        source = load_original(Path(config.weights))
        if source.description.network.backbone != config.network.backbone:
            theirs = source.description.network.backbone
            raise InputError(
                f"{config.weights}: has a {theirs} backbone, not {config.network.backbone}; leave out --preset"
            )
        log.info("starting from %s, which fills %.0f%% of the network", config.weights, 100 * transfer(source, model))
    elif start == "auto" and is_like_shipped:
        transfer(load_model(shipped_weights()), model)
        log.info("starting from the shipped model")
    elif start != "random":
        file = None if start in ("auto", "imagenet") else Path(start)
        load_imagenet(model.network.backbone, config.network.backbone, file)
