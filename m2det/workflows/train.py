"""`m2det train` and `m2det.train`."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from m2det.config import Config, Precision, RecipeName
from m2det.data.dataset import Split
from m2det.data.loading import WORKER_DIED
from m2det.data.reading import read_dataset
from m2det.errors import InputError
from m2det.extras import require
from m2det.files import unused, writable
from m2det.model.hardware import Hardware
from m2det.training.launching import launch
from m2det.training.loop import Run
from m2det.training.resources import fitting_micro_batch
from m2det.training.run_folder import RunFolder, read_config
from m2det.training.team import Team, check_devices, join, launched
from m2det.workflows.planning import Request, fingerprint
from m2det.workflows.starting import load_start, new_model

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Trained:
    """A finished run. It also serves as the path of its best weights: `Detector.load(m2det.train(...))`."""

    folder: Path
    weights: Path
    metrics: dict[str, Any]
    """The validation figures of `weights`, as `m2det.evaluate` gives them."""

    def __fspath__(self) -> str:
        return os.fspath(self.weights)


def train(
    data: PathLike,
    *,
    preset: str | None = None,
    recipe: RecipeName | None = None,
    weights: PathLike | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    config: PathLike | None = None,
    gpus: int = 1,
    device: str = "auto",
    precision: Precision = "auto",
    **settings: Any,
) -> Trained:
    """Train a detector on the data set at `data`. `settings` are the command's other flags, such as `epochs=20`."""
    started = time.monotonic()
    request = Request(preset, recipe, Path(weights) if weights else None, Path(config) if config else None, settings)
    hardware = Hardware.choose(device, precision)
    _check_gpus(gpus, hardware, device)
    with join(hardware) as team, _quiet_unless(team.leads), ExitStack() as lock:
        folder = team.lead(lambda: RunFolder(writable(out or _default_folder(Path(data), resume))))
        stored = team.lead(lambda: _stored(folder, resume))
        asked = team.lead(lambda: request.continuing(stored[0], folder.path) if stored else request.resolve())
        _check_runnable(asked, max(gpus, team.size), hardware)  # before the data, so that a wrong flag fails at once
        dataset = read_dataset(Path(data), quiet=not team.leads)
        splits = dataset.split("train"), dataset.split("val")
        seen = fingerprint(*splits)
        if any(each != seen for each in team.gather(seen)):
            raise InputError(f"{data}: the machines' copies of it differ; run `m2det check` on each")
        if stored and (changed := ", ".join(key for key, value in seen.items() if stored[1].get(key) != value)):
            raise InputError(f"{folder.path}: cannot resume on other data: its {changed} changed; choose a new --out")
        team.lead(lambda: lock.enter_context(folder.locked()))
        plan = asked if stored else team.lead(lambda: request.fitted(asked, splits[0]))
        saved = team.lead(folder.read_checkpoint)

        model = new_model(plan, splits[0])
        if not saved:  # DistributedDataParallel hands the leader's weights to the others
            team.lead(lambda: load_start(model, plan))
        if gpus > 1 and not launched():
            folder.write_config(plan, seen)
            lock.close()
            return Trained(folder.path, folder.best, launch(gpus, Path(data), folder, device, precision))

        if plan.machine.micro_batch is None:
            fitting = team.gather(fitting_micro_batch(plan.network, len(dataset.classes), team))
            plan = plan.override({"micro_batch": min(*fitting, plan.recipe.batch)})
        team.lead(lambda: folder.write_config(plan, seen))
        if not saved:
            team.lead(lambda: folder.write_checkpoint(None))
        _announce(plan, splits, team, folder, saved)
        torch.backends.cudnn.benchmark = True  # the same shapes come again and again
        with _plain_failures(), closing(Run(model, plan, splits, team, folder, saved, started)) as run:
            return Trained(folder.path, folder.best, run.fit())


def _check_gpus(gpus: int, hardware: Hardware, device: str) -> None:
    if gpus < 1:
        raise InputError(f"--gpus must be 1 or more, not {gpus}; for the CPU, pass --device cpu")
    if gpus > 1:
        check_devices(hardware, gpus)
        if hardware.device.type == "cpu" and device == "auto":
            raise InputError(f"--gpus {gpus}, but this machine has no GPU; add --device cpu for {gpus} CPU processes")


def _default_folder(data: Path, resume: bool) -> Path:
    """runs/NAME, numbered if that is taken. To resume, the last of those."""
    name = (data if data.is_dir() else data.parent).resolve().name.replace(".", "-") or "run"
    free = unused(Path("runs", name))
    if not resume or free.name == name:
        return free
    number = int(free.name.rpartition("-")[2]) - 1
    return free.with_name(name if number == 1 else f"{name}-{number}")


def _stored(folder: RunFolder, resume: bool) -> tuple[Config, dict[str, Any]] | None:
    """The config and the data's fingerprint of the run that resumes, or None for a new run in a free folder."""
    if resume and folder.config.exists():
        return read_config(folder.config)
    if taken := folder.taken():
        remedy = "it has no config.json to resume by, so" if resume else "add --resume to go on with it, or"
        raise InputError(f"{folder.path}: already holds a run ({taken.name}); {remedy} choose another --out")
    return None


def _check_runnable(plan: Config, processes: int, hardware: Hardware) -> None:
    least = processes if hardware.device.type == "cuda" else 2 * processes  # BatchNorm must see two images
    if plan.recipe.batch < least:
        raise InputError(f"{processes} processes cannot share {plan.recipe.batch} images; pass --batch {least} or more")
    if plan.machine.tensorboard:
        require("tensorboard", "tensorboard")


def _announce(plan: Config, splits: tuple[Split, Split], team: Team, folder: RunFolder, saved: Any) -> None:
    length = f"{plan.recipe.epochs} epochs" if plan.recipe.epochs else f"{plan.recipe.minutes:g} minutes"
    where = f"{team.hardware.device.type} in {team.hardware.precision}" + (f", {team.size} processes" * (team.size > 1))
    log.info("%s, %s recipe, %s on %s; writing to %s", plan.preset, plan.recipe_name, length, where, folder.path)
    log.info("%d classes, %d training and %d validation images", len(splits[0].classes), *map(len, splits))
    if saved:
        log.info("resuming at %.0f%%", 100 * saved["state"]["progress"])


@contextmanager
def _quiet_unless(speaks: bool) -> Iterator[None]:
    """One voice for all the processes, save for the warnings that only one of them meets."""
    logger = logging.getLogger("m2det")
    level = logger.level
    logger.setLevel(level if speaks else logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Turn the failures that a user can mend into one line each."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError("out of GPU memory; run again with --resume and a smaller --micro-batch") from None
    except RuntimeError as error:
        if "DataLoader worker" in str(error) or "shared memory" in str(error):
            raise InputError(WORKER_DIED) from None
        raise
