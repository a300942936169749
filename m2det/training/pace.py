"""A run's clock: how far along it is, and when to validate and save."""

import math
import time

from m2det.config import Recipe
from m2det.data.loading import steps_per_epoch
from m2det.training.run_folder import State

MOST_SECONDS_UNSAVED = 540
SCORING_COST = 0.8
"""Scoring an image over training on one, until it has been timed. It is highest while the backbone waits."""


class Pace:
    def __init__(self, recipe: Recipe, train_images: int, val_images: int, state: State, started: float) -> None:
        """`started` is when this process began its work, by `time.monotonic`."""
        self.recipe, self.state, self.val_images = recipe, state, val_images
        self.epoch_steps = steps_per_epoch(train_images, recipe.batch)
        # Scoring an image costs less than training on one, so this keeps validation under a tenth of the run.
        self.validate_every = max(1, math.ceil(10 * val_images / (self.epoch_steps * recipe.batch)))
        self._origin = started - state.seconds
        self._saved_at = self._stepped_at = time.monotonic()
        self._save_seconds = 0.0
        self._step_seconds = 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._origin

    @property
    def unsaved(self) -> float:
        return time.monotonic() - self._saved_at

    @property
    def epoch_ended(self) -> bool:
        return self.state.step % self.epoch_steps == 0

    @property
    def is_long(self) -> bool:
        """Whether the run would repay a minute or two of compiling."""
        return (self.recipe.minutes or 0) >= 15 or (self.recipe.epochs or 0) * self.epoch_steps >= 5000

    def progress_at(self, step: int) -> float:
        """With --minutes, a later step's progress is not known yet, and the present one stands in."""
        return step / (self.recipe.epochs * self.epoch_steps) if self.recipe.epochs else self.state.progress

    def after_step(self) -> float:
        """The progress, now that `state.step` steps are done."""
        if self.recipe.minutes is None:
            return self.progress_at(self.state.step)
        took, self._stepped_at = time.monotonic() - self._stepped_at, time.monotonic()
        # A step can only be slowed by chance, so follow a quicker one at once and a slower one by degrees.
        self._step_seconds = min(took, 1.1 * self._step_seconds or took)
        scoring = self.state.scoring_seconds or SCORING_COST * self._step_seconds * self.val_images / self.recipe.batch
        budget = self.recipe.minutes * 60
        # Kept back: a step that overruns, the last scoring and save, and Python's own start and exit.
        kept = min(budget / 2, self._step_seconds + 1.2 * scoring + 2 * self._save_seconds + min(8, budget / 8))
        return min(1, max(self.state.progress, self.seconds / (budget - kept)))

    def validates(self, epoch: int) -> bool:
        """Whether to score after `epoch`, counted from 1. No turn is taken just before the last."""
        epochs = self.recipe.epochs or epoch / max(self.state.progress, 1e-9)
        return epoch % self.validate_every == 0 and epochs - epoch >= self.validate_every / 2

    def wants_save(self, epoch_ended: bool) -> bool:
        return self.unsaved > (min(60, max(3, 30 * self._save_seconds)) if epoch_ended else MOST_SECONDS_UNSAVED)

    def saved(self, seconds: float) -> None:
        self._saved_at, self._save_seconds = time.monotonic(), seconds
