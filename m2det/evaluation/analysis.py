"""What lies behind a score: the best threshold, and the errors that remain at it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from m2det.evaluation.matching import Matches, Outcome

WRONG = (Outcome.WRONG_CLASS, Outcome.LOOSE_BOX, Outcome.DUPLICATE, Outcome.BACKGROUND)


@dataclass(frozen=True, eq=False)
class Sweep:
    """Precision, recall and F1 over all classes, for each distinct score as the threshold, highest first."""

    thresholds: NDArray[np.float64]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    f1: NDArray[np.float64]

    def best(self) -> float | None:
        """The threshold with the best F1: midway between the last score kept and the next. None if all are wrong."""
        if not self.f1.any():
            return None
        peak = int(self.f1.argmax())
        return float(self.thresholds[peak : peak + 2].mean())


def sweep(matches: Matches) -> Sweep:
    counted = matches.outcomes != Outcome.IGNORED
    scores = matches.guesses.scores[counted]
    # A threshold cannot part equal scores, so only the last of them is a place to stop.
    stops = np.flatnonzero(np.diff(scores, append=-np.inf))
    correct = np.cumsum(matches.outcomes[counted] == Outcome.CORRECT)[stops]
    kept, real = stops + 1, np.count_nonzero(~matches.objects.crowd)
    return Sweep(scores[stops], correct / kept, correct / max(real, 1), 2 * correct / (kept + real))


def missed(matches: Matches) -> NDArray[np.bool_]:
    """(objects,): those that no detection is on or near. One under a wrong class or a loose box is that error."""
    unseen = ~matches.objects.crowd
    unseen[matches.targets[matches.targets >= 0]] = False
    return unseen


def errors_by_image(matches: Matches, images: int) -> dict[str, NDArray[np.int64]]:
    """For each kind of error, its count in each image."""
    where = {kind.words: matches.guesses.images[matches.outcomes == kind] for kind in WRONG}
    where["missed"] = matches.objects.images[missed(matches)]
    return {kind: np.bincount(indices, minlength=images) for kind, indices in where.items()}


def confusion(matches: Matches, classes: int) -> NDArray[np.int64]:
    """(classes + 1, classes + 1) counts: a row for each true class, a column for each detected one; the last is none.

    Each object and each detection counts once, crowds and detections on them aside. An object with no correct
    detection pairs with the best one of a wrong class that is on it.
    """
    objects, guesses, outcomes, targets = matches.objects, matches.guesses, matches.outcomes, matches.targets
    claims = np.concatenate([np.flatnonzero(outcomes == kind) for kind in (Outcome.CORRECT, Outcome.WRONG_CLASS)])
    claimed, first = np.unique(targets[claims], return_index=True)
    detected_as = np.full(len(objects), classes)
    detected_as[claimed] = guesses.labels[claims[first]]
    spare = outcomes != Outcome.IGNORED
    spare[claims[first]] = False

    counts = np.zeros((classes + 1, classes + 1), np.int64)
    np.add.at(counts, (objects.labels[~objects.crowd], detected_as[~objects.crowd]), 1)
    np.add.at(counts[classes], guesses.labels[spare], 1)
    return counts
