"""What a network is and how it is trained, as frozen records. Each setting is also a flag of `m2det train`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, TypeVar

from m2det.errors import InputError

Precision = Literal["auto", "fp32", "bf16", "fp16"]
RecipeName = Literal["fast", "paper"]
T = TypeVar("T")


def setting(default: Any, description: str, **bounds: float) -> Any:
    """A field with its help text, and the bounds that `parse` holds it to, under pydantic's names."""
    return field(default=default, metadata={"description": description, **bounds})


class _Record:
    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012


@dataclass(frozen=True)
class NetworkConfig(_Record):
    """Everything that shapes a network but its classes. The defaults are the paper's, for VGG-16 at 320."""

    input_size: int = setting(320, "side of the square that images are warped to", ge=64, le=4096)
    pixel_mean: tuple[float, float, float] = setting((123.675, 116.28, 103.53), "RGB taken from every pixel")

    backbone: Literal["vgg16", "resnet18", "resnet34", "resnet50", "resnet101"] = setting("vgg16", "the backbone")
    stages: tuple[Literal[2, 3, 4, 5], ...] = setting((3, 5), "backbone stages that the neck reads", min_length=1)
    start_level: int = setting(0, "the first of those stages to use, counted from 0", ge=0)
    end_level: int | None = setting(None, "the one to stop before; unset, use them to the last", ge=1)
    dense_backbone: bool = setting(True, "give a ResNet's layer3 stride 1, so that its last stage has stride 16")

    neck: Literal["mlfpn", "released", "ssd", "fpn", "pan", "reconfig"] = setting("mlfpn", "the feature pyramid")
    levels: int = setting(6, "maps in the pyramid", ge=1, le=8)
    channels: int = setting(256, "width of the neck; for the MLFPN, of each TUM", ge=16, multiple_of=2)
    tums: int = setting(8, "MLFPN: how many thinned U-shape modules", ge=1)
    simple_tums: bool = setting(False, "MLFPN: s-TUMs, which have no 1x1 convolutions on their outputs")
    base_channels: int = setting(256, "MLFPN: FFMv1's width for the shallow map; deeper ones share twice that", ge=8)
    base_feature: bool = setting(True, "MLFPN: feed the base feature to every TUM, not only to the first")
    sfam: bool = setting(True, "MLFPN: reweight the channels of each scale")
    pad_last: bool = setting(False, "MLFPN: pad each TUM's last convolution; without it, inputs start at 264 pixels")
    add_extra_convs: Literal["none", "on_input", "on_lateral", "on_output"] = setting(
        "none", "FPN, PAN: what the levels past the backbone's are convolved from; with none, they are subsampled"
    )
    relu_before_extra_convs: bool = setting(False, "FPN, PAN: a ReLU between one extra level and the next")
    neck_norm: Literal["none", "batch", "group"] = setting("none", "FPN, PAN: the norm after each convolution")
    lateral_norm: bool = setting(True, "FPN, PAN: that norm on the laterals too")
    neck_relu: bool = setting(False, "FPN, PAN: a ReLU after each convolution")
    upsampling: Literal["nearest", "bilinear"] = setting("nearest", "FPN, PAN: how the top-down path enlarges a map")
    zero_laterals: bool = setting(False, "FPN, PAN: start every lateral but the top one at zero")
    global_attention: bool = setting(True, "reconfig: reweight the hierarchy's channels for each level")
    local_reconfiguration: bool = setting(True, "reconfig: a residual bottleneck for each level")

    head: Literal["priors", "retinanet", "fcos", "faster-rcnn"] = setting("priors", "the detection head")
    objective: Literal["multibox", "aligned"] = setting("multibox", "prior head: SSD's loss or the task-aligned one")
    shared_head: bool = setting(False, "prior head: one convolution for all levels")
    prior_sizes: tuple[float, ...] = setting(
        (0.08, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05), "a size of box per level and one more, as shares of the input"
    )
    head_channels: int = setting(256, "other heads: their width; other maps are fitted to it", ge=16, multiple_of=2)
    head_norm: bool = setting(True, "other heads: GroupNorm in the towers, or LayerNorm in the second stage")
    tower_depth: int = setting(4, "RetinaNet, FCOS: convolutions in each tower", ge=1, le=4)
    pooling: Literal["align", "max", "spp"] = setting("align", "Faster R-CNN: RoIAlign, max pooling or SPP's 21 bins")
    region_width: int = setting(1024, "Faster R-CNN: width of the second stage's two layers", ge=16)
    proposals: int = setting(1000, "Faster R-CNN: regions judged in an image; training draws from twice that", ge=1)
    sampled_regions: int = setting(512, "Faster R-CNN: regions of an image that a step learns from", ge=4)

    def __post_init__(self) -> None:
        if list(self.stages) != sorted(set(self.stages)):
            raise InputError(f"--stages must rise, as in 3 4 5; got {self.stages}")
        if len(self.prior_sizes) <= self.levels or min(self.prior_sizes) <= 0:
            raise InputError(f"{self.levels} levels need {self.levels + 1} positive --prior-sizes")
        if not self.start_level < (self.end_level or len(self.stages)) <= len(self.stages):
            raise InputError(f"--start-level and --end-level must pick one or more of the {len(self.stages)} --stages")
        if self.neck == "ssd" and self.levels < len(self.used_stages):
            raise InputError(
                "the ssd neck fuses nothing, so each stage is a level; give more --levels or fewer --stages"
            )
        if self.neck == "released" and self.levels < 2:
            raise InputError("the released neck's TUMs have two maps at the least; give more --levels")
        if self.neck in ("fpn", "pan") and self.zero_laterals and self.neck_relu:
            raise InputError("a lateral that starts at zero never learns behind a ReLU; turn off --neck-relu")
        if self.head == "fcos" and list(bounds := self.prior_sizes[1 : self.levels]) != sorted(set(bounds)):
            raise InputError("FCOS shares boxes among its levels by --prior-sizes, so they must rise")

    @property
    def used_stages(self) -> tuple[int, ...]:
        return self.stages[self.start_level : self.end_level]


@dataclass(frozen=True)
class Recipe(_Record):
    """How a network is trained. The defaults are the paper's."""

    epochs: int | None = setting(150, "passes over the training images; the schedule scales to fit", ge=1)
    minutes: float | None = setting(None, "fit the whole run into this much time, in place of --epochs", gt=0)
    batch: int = setting(32, "images in a step, over all processes", ge=2)
    seed: int = setting(0, "seeds the start values, the order of the images and their augmentation", ge=0)
    backbone_weights: str = setting(
        "auto",
        "imagenet, random, or a file of ImageNet weights; auto is the shipped model for fast `small`, else imagenet",
    )
    frozen_stages: int = setting(0, "backbone stages that do not train: 1 is the stem, 2 adds the next", ge=0, le=5)
    backbone_wait: int = setting(
        0, "steps before the backbone starts to learn; with any, its BatchNorm keeps the statistics it has", ge=0
    )

    optimizer: Literal["sgd", "adamw"] = setting("sgd", "SGD with momentum 0.9, or AdamW")
    schedule: Literal["step", "linear"] = setting("step", "the paper's two tenfold drops, or flat and then a line to 0")
    rate: float = setting(2e-3, "peak learning rate", gt=0)
    backbone_rate: float = setting(1.0, "the backbone's share of the rate", ge=0)
    weight_decay: float = setting(5e-4, "weight decay", ge=0)
    clip: float | None = setting(None, "greatest norm of a step's gradient", gt=0)

    augmentation: Literal["ssd", "light", "none"] = setting("ssd", "SSD's crops and colours, gentler ones, or none")
    mirror: bool | None = setting(None, "mirror half the images; unset, on unless classes differ by left and right")
    first_size: float = setting(1.0, "share of the input size at which training starts, to grow from", gt=0, le=1)

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise InputError("--epochs and --minutes each set the run's length; give one of them")


@dataclass(frozen=True)
class Machine(_Record):
    """How a run is fitted to its hardware. Unlike the rest, these may change when a run resumes."""

    micro_batch: int | None = setting(None, "images in one forward pass; unset, as many as fit in memory", ge=2)
    workers: int | None = setting(None, "loader processes for each trainer; unset, from the core count", ge=0)
    compile: bool | None = setting(None, "use torch.compile on CUDA; unset, if the run is long enough to repay it")
    tensorboard: bool = setting(False, "also write TensorBoard logs to the run's folder")


@dataclass(frozen=True)
class Config(_Record):
    """A whole training run."""

    preset: str
    recipe_name: RecipeName
    network: NetworkConfig
    recipe: Recipe
    machine: Machine = Machine()
    weights: str | None = None
    """The model that is fine-tuned, if any."""

    def settings(self) -> dict[str, Any]:
        """Every setting, by name."""
        return {name: value for section in SECTIONS for name, value in asdict(getattr(self, section)).items()}

    def override(self, settings: Mapping[str, Any]) -> "Config":
        """A copy with `settings` changed, whichever section each is in."""
        if unknown := settings.keys() - self.settings().keys():
            raise InputError(f"no setting {min(unknown)!r}; `m2det train --help` lists them")
        if settings.get("epochs") is not None or settings.get("minutes") is not None:
            settings = {"epochs": None, "minutes": None, **settings}
        values = asdict(self)
        for section, record in SECTIONS.items():
            values[section] |= {each.name: settings[each.name] for each in fields(record) if each.name in settings}
        return parse(Config, values, "settings")


SECTIONS = {"network": NetworkConfig, "recipe": Recipe, "machine": Machine}


def parse(record: type[T], values: Any, source: object) -> T:
    """Build a `record` from plain values, checking their types and bounds. Errors name `source`."""
    from pydantic import TypeAdapter, ValidationError  # too slow an import for --help

    try:
        return TypeAdapter(record).validate_python(values)
    except ValidationError as error:
        fault = error.errors()[0]
        if cause := fault.get("ctx", {}).get("error"):
            raise InputError(f"{source}: {cause}") from None
        name = next((part for part in reversed(fault["loc"]) if isinstance(part, str)), "the whole")
        raise InputError(f"{source}: {name}: {fault['msg'].lower()}") from None
