"""Scoring the network in the middle of a run."""

from typing import Any, NamedTuple

import torch

from m2det.boxes.detections import Detections
from m2det.data.dataset import Split
from m2det.evaluation.judging import judge
from m2det.inference.detector import Detector
from m2det.inference.runtime import TorchRuntime
from m2det.inference.scoring import detect_split
from m2det.model.weights import Model, assemble
from m2det.training.team import Team

# On a small or an easy split, the best F1 can lie at a threshold that new photos will not bear.
THRESHOLD_RANGE = (0.1, 0.5)


class Validation(NamedTuple):
    metrics: dict[str, Any]
    threshold: float
    found: list[Detections]


def validate(model: Model, split: Split, team: Team) -> Validation:
    """Each process detects in its own share of the images, with a copy of the leader's network. The leader scores."""
    copy = assemble(model.description, model.network.state_dict())
    if team.size > 1:  # without SyncBatchNorm, each process has its own running statistics
        for buffer in filter(torch.is_floating_point, copy.network.state_dict(keep_vars=True).values()):
            if not isinstance(buffer, torch.nn.Parameter):
                torch.distributed.broadcast(buffer, src=0)
    detector = Detector(TorchRuntime(copy, team.hardware, compile=False), scoring=True)
    shares = team.gather(detect_split(detector, split, range(team.rank, len(split), team.size), progress=team.leads))
    found = [shares[index % team.size][index // team.size] for index in range(len(split))]
    metrics, threshold = team.lead(lambda: judge(split, found))
    least, most = THRESHOLD_RANGE
    return Validation(metrics, round(min(most, max(least, threshold or model.description.threshold)), 2), found)
