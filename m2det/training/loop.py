"""The training loop, for every kind of network and any number of processes."""

import logging
import math
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

import torch

from m2det.config import Config
from m2det.data.augmentation import Augmentation
from m2det.data.dataset import Split
from m2det.data.loading import Batch, Batches, Sharing, load, orders
from m2det.errors import InputError
from m2det.model.weights import Model, save_model
from m2det.training.interrupts import deferred_interrupts
from m2det.training.journal import Journal
from m2det.training.pace import Pace
from m2det.training.resources import loader_workers
from m2det.training.run_folder import RunFolder, State
from m2det.training.schedules import input_side, learning_rate
from m2det.training.stepper import Stepper
from m2det.training.team import Team
from m2det.training.validation import Validation, validate

log = logging.getLogger(__name__)

NAN_CHECK_STEPS = 20


class Run:
    """Trains `model`, from the `saved` checkpoint if there is one. Every process makes one; only the leader writes."""

    def __init__(
        self,
        model: Model,
        config: Config,
        splits: tuple[Split, Split],
        team: Team,
        folder: RunFolder,
        saved: dict[str, Any] | None,
        started: float,
    ) -> None:
        self.model, self.config, self.team, self.folder = model, config, team, folder
        self.train, self.val = splits
        self.state = State(**saved["state"]) if saved else State()
        if saved:
            model.network.load_state_dict(saved["network"])
        model.network.train().backbone.freeze(config.recipe.frozen_stages)
        if config.recipe.backbone_wait:  # what the neck learns meanwhile must still hold when the wait ends
            model.network.backbone.eval()
        self.pace = Pace(config.recipe, len(self.train), len(self.val), self.state, started)
        compile = self.pace.is_long if config.machine.compile is None else config.machine.compile
        self.stepper = Stepper(model.network, config.recipe, team, config.network.input_size if compile else None)
        if saved:
            self.stepper.load_state_dict(saved["stepper"])
        self.journal = Journal(folder, config, self.state) if team.leads else None
        self._finite_lately = torch.tensor(False)
        self._latest: Batch | None = None

    def fit(self) -> dict[str, Any]:
        """Train to the end, and return the best validation figures."""
        recipe, state, pace, team = self.config.recipe, self.state, self.pace, self.team
        with deferred_interrupts() as interrupt, closing(self._batches()) as batches:
            self._after_step(save=False)  # the run may have stopped between an epoch's last step and its scoring
            while state.progress < 1:
                passes = next(batches)
                self._latest = passes[0]
                state.rate = learning_rate(recipe.schedule, recipe.rate, state.progress)
                torch.manual_seed(hash((recipe.seed, state.step, team.rank)) % 2**63)  # for heads that sample
                self.stepper.hold_backbone(state.step < recipe.backbone_wait)
                terms = self.stepper.step(passes, state.rate)
                state.step += 1
                self._tally(terms)

                wishes = (pace.after_step(), pace.wants_save(pace.epoch_ended)) if team.leads else (0, False)
                state.progress, save, stop = team.highest(*wishes, interrupt.is_set())
                state.seconds = pace.seconds
                if self.journal:
                    self.journal.step(terms, passes[0].images.shape[1])
                if stop:
                    self._save()
                    log.info("saved in %s; run again with --resume to go on", self.folder.path)
                    raise KeyboardInterrupt
                self._after_step(bool(save))
        assert state.best is not None
        return state.best

    def close(self) -> None:
        if self.journal:
            self.journal.close()

    def _batches(self) -> Generator[list[Batch], None, None]:
        network, recipe, machine, team = self.config.network, self.config.recipe, self.config.machine, self.team
        smallest = self.model.network.neck.smallest_input

        def side(step: int) -> int:
            return input_side(network.input_size, recipe.first_size, smallest, self.pace.progress_at(step))

        sharing = Sharing(recipe.batch, machine.micro_batch or recipe.batch, team.rank, team.size)
        augment = Augmentation(recipe.augmentation, self.model.description.mirror, network.pixel_mean)
        wanted = orders(len(self.train), recipe.seed, sharing, self.state.step, side)
        workers = loader_workers(machine.workers, 3 * network.input_size**2 * math.ceil(recipe.batch / team.size), team)
        return load(Batches(self.train, augment, recipe.seed), wanted, workers, pin=team.hardware.device.type == "cuda")

    def _tally(self, terms: dict[str, torch.Tensor]) -> None:
        """Add a step's loss to the epoch's. One that is not finite was skipped, and a string of them ends the run."""
        for name, value in terms.items():
            self.state.losses[name] = self.state.losses.get(name, 0) + value.nan_to_num(0, 0, 0)
        self._finite_lately = self._finite_lately | torch.stack([*terms.values()]).isfinite().all()
        if self.state.step % NAN_CHECK_STEPS == 0:
            if not self._finite_lately:
                raise self._diverged()
            self._finite_lately = torch.tensor(False)

    def _after_step(self, save: bool) -> None:
        if self.state.losses and (self.pace.epoch_ended or self.state.progress >= 1):
            scores = self.state.progress >= 1 or self.pace.validates(len(self.state.history) + 1)
            if scores and self.pace.unsaved > 120:  # scoring may outlast the grace that follows a SIGTERM
                self._save()
            self._record_epoch(self._validate() if scores else None)
            save = save or scores
        if save:
            self._save()

    def _validate(self) -> Validation:
        state, began = self.state, time.monotonic()
        self._check_finite()
        validation = validate(self.model, self.val, self.team)
        state.threshold, state.scoring_seconds = validation.threshold, time.monotonic() - began
        if state.best is None or (validation.metrics["AP"] or 0) >= (state.best["AP"] or 0):
            state.best = validation.metrics
            if self.team.leads:
                save_model(self.folder.best, self._snapshot())
        return validation

    def _record_epoch(self, validation: Validation | None) -> None:
        state, steps = self.state, (self.state.step - 1) % self.pace.epoch_steps + 1
        losses = {f"{name}_loss": float(total) / steps for name, total in state.losses.items()}
        figures = {name: validation.metrics[name] if validation else None for name in ("AP", "AP50")}
        when = {"epoch": len(state.history) + 1, "minutes": self.pace.seconds / 60, "rate": state.rate}
        state.history.append({**when, "loss": sum(losses.values()), **losses, **figures})
        state.losses = {}
        if self.journal:
            self.journal.epoch(validation, self.val)

    def _save(self) -> None:
        """The leader's job. The checkpoint comes last, so that all else is in place for any state that can resume."""
        if not self.journal:
            return
        began = time.monotonic()
        self._check_finite()
        save_model(self.folder.last, self._snapshot())
        self.journal.write(self._latest, self.model.description.classes)
        self.state.seconds = self.pace.seconds
        tensors = {"network": self.model.network.state_dict(), "stepper": self.stepper.state_dict()}
        self.folder.write_checkpoint({"state": asdict(self.state), **tensors})
        self.pace.saved(time.monotonic() - began)

    def _snapshot(self) -> Model:
        return Model(self.model.network, replace(self.model.description, threshold=self.state.threshold))

    def _check_finite(self) -> None:
        if not torch.stack([each.isfinite().all() for each in self.model.network.state_dict().values()]).all():
            raise self._diverged()

    def _diverged(self) -> InputError:
        if self.team.hardware.precision == "fp16":
            advice = "from an overflow of fp16; what was saved is kept, so go on with --resume --precision fp32"
        else:
            advice = "from too high a rate; what was saved is kept; start a new run with a lower --rate"
        return InputError(f"{self.folder.path}: the loss became NaN by step {self.state.step}, most likely {advice}")
