"""One step's gradients with BatchNorm frozen, after a step with the backbone held. Under torchrun, the leader saves."""

import sys

import torch

from m2det.data.loading import Sharing
from m2det.model.hardware import Hardware
from m2det.presets import RECIPES
from m2det.training.stepper import Stepper
from m2det.training.team import join
from tests import tiny

COUNTS = (3, 1, 7, 2, 0, 0, 0, 0)  # the second of two processes has no boxes


def gradients(team, recipe, micro_batch):
    network, whole = tiny.model(recipe=recipe).network, tiny.batch(COUNTS)
    passes = [tiny.part(whole, rows) for rows in Sharing(len(COUNTS), micro_batch, team.rank, team.size).passes()]
    stepper = Stepper(network, RECIPES[recipe], team)
    stepper.hold_backbone(True)
    stepper.step(passes, rate=0)
    stepper.hold_backbone(False)
    stepper.backward(passes)
    return {name: each.grad for name, each in network.named_parameters()}


if __name__ == "__main__":
    with join(Hardware.choose("cpu", "fp32")) as team:
        results = {(recipe, micro): gradients(team, recipe, micro) for recipe in RECIPES for micro in (4, 2)}
        if team.leads:
            torch.save(results, sys.argv[1])
