"""`m2det train`."""

import os
from pathlib import Path
from typing import Annotated, Any

import tyro

from m2det.cli.settings import flags_for, given
from m2det.config import Machine, NetworkConfig, Precision, Recipe, RecipeName

TrainingFlags: Any = flags_for(Recipe)
NetworkFlags: Any = flags_for(NetworkConfig)
MachineFlags: Any = flags_for(Machine)


def command(
    data: Annotated[Path, tyro.conf.arg(metavar="DATA")],
    /,
    *,
    preset: str | None = None,
    recipe: RecipeName | None = None,
    weights: Path | None = None,
    out: Path | None = None,
    resume: bool = False,
    config: Path | None = None,
    gpus: int = 1,
    device: str = "auto",
    precision: Precision = "auto",
    training: TrainingFlags,
    network: NetworkFlags,
    machine: MachineFlags,
) -> None:
    """Train a detector, and print the path of its best weights.

    Args:
        data: a data set's folder, or its COCO JSON or YOLO YAML
        preset: the network; `small` unless given. `m2det info --help` lists them
        recipe: how to train; by default, the preset's way
        weights: a model to fine-tune; classes of the same name keep what it knows of them
        out: the run's folder; by default runs/NAME
        resume: go on with the run in that folder
        config: a run's config.json to replay; flags override it
        gpus: how many GPUs to use, one process each
        device: auto, cpu, cuda, cuda:N or mps
        precision: auto takes the narrowest floats that the device computes natively
    """
    from m2det.workflows.train import train

    run = train(
        data,
        preset=preset,
        recipe=recipe,
        weights=weights,
        out=out,
        resume=resume,
        config=config,
        gpus=gpus,
        device=device,
        precision=precision,
        **given(training, network, machine),
    )
    if os.environ.get("RANK", "0") == "0":
        print(run.weights)
