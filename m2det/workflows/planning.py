"""From flags and a data set to a run's full config. Each automatic choice is made once, and then stored."""

import hashlib
import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from m2det.config import Config, Machine, NetworkConfig, RecipeName
from m2det.data.box_sizes import serving_input_size
from m2det.data.dataset import Split
from m2det.data.loading import steps_per_epoch
from m2det.errors import InputError
from m2det.inference.runtime import load_original
from m2det.presets import DEFAULT_PRESET, pair, preset
from m2det.training.run_folder import read_config

log = logging.getLogger(__name__)

FINE_TUNED = "fine-tuned"
"""Stands for the preset in a run whose network comes from --weights."""


@dataclass(frozen=True)
class Request:
    """What the user asked for, and nothing that they left unsaid."""

    preset: str | None
    recipe: RecipeName | None
    weights: Path | None
    config: Path | None
    settings: Mapping[str, Any]

    def resolve(self) -> Config:
        """A config file, else a preset, else the network of the weights; then the flags on top."""
        if self.config and not self.preset:
            base, _ = read_config(self.config)
            if self.recipe not in (None, base.recipe_name):
                base = replace(pair(base.preset, base.network, self.recipe), weights=base.weights)
        elif self.config:
            raise InputError("--config and --preset each name a network; give one of them")
        elif self.weights and not self.preset:
            base = pair(FINE_TUNED, load_original(self.weights).description.network, self.recipe)
        else:
            base = preset(self.preset or DEFAULT_PRESET, self.recipe)
        config = replace(base, weights=str(self.weights) if self.weights else base.weights).override(self.settings)
        size = config.network.input_size
        if config.recipe_name == "fast" and size > base.network.input_size and "prior_sizes" not in self.settings:
            return config.override({"prior_sizes": _kept_in_pixels(base.network, size)})
        return config

    def continuing(self, stored: Config, folder: Path) -> Config:
        """The `stored` config of a run that resumes. Only the fit to the machine may change."""
        asked = (self.resolve() if self.config else stored).override(self.settings)
        was = stored.settings() | {"preset": stored.preset, "recipe": stored.recipe_name}
        now = asked.settings() | {"preset": self.preset or asked.preset, "recipe": self.recipe or asked.recipe_name}
        if self.weights:  # by name alone, since folders move
            was["weights"], now["weights"] = stored.weights and Path(stored.weights).name, self.weights.name
        free = vars(Machine()).keys() | {name for name, value in now.items() if value is None and self.config}
        if changes := [
            f"--{key.replace('_', '-')} was {was[key]}, now {now[key]}"
            for key in was
            if key not in free and was[key] != now[key]
        ]:
            raise InputError(f"{folder}: cannot resume with other settings: {'; '.join(changes)}; choose a new --out")
        return replace(stored, machine=asked.machine)

    def fitted(self, config: Config, train: Split) -> Config:
        """`config` with what was left open chosen to suit the data."""
        choices: dict[str, Any] = {}
        recipe, network = config.recipe, config.network
        if recipe.epochs is None and recipe.minutes is None:
            choices["epochs"] = suitable_epochs(len(train), recipe.batch)
        if recipe.mirror is None:
            choices["mirror"] = not has_sides(train.classes)
            if not choices["mirror"]:
                log.warning("mirroring is off, since class names differ by left and right; --mirror turns it on")
        is_random = recipe.backbone_weights == "random" and not config.weights
        if is_random and not (self.config or "backbone_wait" in self.settings):
            choices["backbone_wait"] = 0  # it has nothing to offer yet
        sized = self.config or {"input_size", "prior_sizes"} & self.settings.keys()
        if config.recipe_name == "fast" and not sized:
            size = serving_input_size(train, network.input_size, network.prior_sizes[0])
            if size > network.input_size:
                log.warning("many boxes are small, so the input is %d pixels a side; --input-size sets it", size)
                choices |= {"input_size": size, "prior_sizes": _kept_in_pixels(network, size)}
        return config.override(choices)


def _kept_in_pixels(network: NetworkConfig, input_size: int) -> list[float]:
    """Prior sizes for a larger input. Small boxes and trained weights both need the priors not to grow with it."""
    return [size * network.input_size / input_size for size in network.prior_sizes]


def suitable_epochs(images: int, batch: int) -> int:
    """30 epochs for 200 images, 19 for 1,000, and 12 from 4,500 on; but never fewer than 300 steps."""
    return max(12, round(150 * images**-0.3), math.ceil(300 / steps_per_epoch(images, batch)))


def has_sides(classes: tuple[str, ...]) -> bool:
    """Whether mirroring would change a class, as with `left hand`, `turnRight`, or `eye_L` beside `eye_R`."""
    words = [
        tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+", name))
        for name in classes
    ]
    if any({"left", "right"} & set(each) for each in words):
        return True
    swapped = {
        tuple({"l": "r", "r": "l"}.get(word, word) for word in each) for each in words if len(each) > 1 and "l" in each
    }
    joined = {name.lower().replace("left", "right") for name in classes if "left" in name.lower()}
    return bool(swapped & set(words) or joined & {name.lower() for name in classes})


def detection_cap(train: Split) -> int:
    """COCO's 100, or for denser images, half as many again as the densest has, in hundreds."""
    most = int((train.offsets[1:] - train.offsets[:-1]).max())
    return 100 if most <= 100 else math.ceil(1.5 * most / 100) * 100


def fingerprint(train: Split, val: Split) -> dict[str, Any]:
    """Enough to tell that a run resumes on the same data, wherever that has been moved."""
    digest = hashlib.sha256()
    for split in (train, val):
        digest.update("\0".join(split.path(index).name for index in range(len(split))).encode(errors="replace"))
        for array in (split.sizes, split.offsets, split.boxes, split.labels, split.crowd):
            digest.update(array.tobytes())
    return {
        "classes": list(train.classes),
        "train images": len(train),
        "val images": len(val),
        "labels": digest.hexdigest()[:16],
    }
