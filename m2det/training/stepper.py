"""One optimiser step, over any number of forward passes and processes."""

import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from m2det.boxes.targets import Targets
from m2det.config import Recipe
from m2det.data.loading import Batch
from m2det.model.fast_path import Compiled, speed_up_training
from m2det.model.heads.base import Loss
from m2det.model.network import Network
from m2det.training.team import Team


class Stepper:
    """Owns the optimiser, and puts the network on the fast path. A step asks the device for no value."""

    def __init__(self, network: Network, recipe: Recipe, team: Team, compile_at: int | None = None) -> None:
        """On CUDA, images whose side is `compile_at` go through a compiled network."""
        self.team, self.clip = team, recipe.clip
        device, on_cuda = team.hardware.device, team.hardware.device.type == "cuda"
        if on_cuda and team.size > 1:
            nn.SyncBatchNorm.convert_sync_batchnorm(network)
        speed_up_training(network, team.hardware)
        self.parameters = [each for each in network.parameters() if each.requires_grad]
        self.optimizer = make_optimizer(network, recipe, fused=device.type != "mps")
        # The scaler also skips a step whose gradient is not finite, so it serves every precision.
        scaling = (
            {"init_scale": 16.0} if team.hardware.precision == "fp16" else {"init_scale": 1.0, "growth_interval": 2**30}
        )
        self.scaler = torch.GradScaler(device.type, **scaling)  # type: ignore[arg-type]
        self._loss = _LossOf(network, compile_at if on_cuda else None)
        self._backbone = [each for each in network.backbone.parameters() if each.requires_grad]
        self._held = False
        self.loss = self._shared()

    def hold_backbone(self, held: bool) -> None:
        """A held backbone gets no gradients, which halves a step. Every process must call this at the same step."""
        if held != self._held:
            self._held = held
            for each in self._backbone:
                each.requires_grad_(not held)
            self.loss = self._shared()

    def step(self, passes: Sequence[Batch], rate: float) -> dict[str, Tensor]:
        """Learn from `passes`, and return the whole step's loss terms."""
        terms = self.backward(passes)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return terms

    def backward(self, passes: Sequence[Batch]) -> dict[str, Tensor]:
        """Leave in the parameters the gradient of the summed loss over the positives of all passes and processes."""
        hardware, sums = self.team.hardware, []
        for number, (images, targets) in enumerate(passes, start=1):
            later = isinstance(self.loss, DistributedDataParallel) and number < len(passes)
            with self.loss.no_sync() if later else nullcontext():  # type: ignore[operator]
                with hardware.autocast():
                    loss = self.loss(images.to(hardware.device, non_blocking=True), targets.to(hardware.device))
                terms = torch.stack([*loss.terms.values()])
                self.scaler.scale(terms.sum()).backward()
            sums.append(torch.cat([loss.positives.float()[None], terms]).detach())
        positives, *totals = self.team.total(torch.stack(sums).sum(dim=0))
        positives = positives.clamp(min=1)

        self.scaler.unscale_(self.optimizer)
        gradients = [each.grad for each in self.parameters if each.grad is not None]
        factor = self.team.size / positives  # the processes' gradients were averaged, and their sum is wanted
        if self.clip:
            factor = torch.minimum(
                factor, self.clip / nn.utils.get_total_norm(gradients, foreach=hardware.device.type != "mps")
            )
        torch._foreach_mul_(gradients, factor)
        return {name: total / positives for name, total in zip(loss.terms, totals, strict=True)}

    def _shared(self) -> nn.Module:
        """DistributedDataParallel averages the gradients of those parameters that need one when it is made."""
        return DistributedDataParallel(self._loss, gradient_as_bucket_view=True) if self.team.size > 1 else self._loss

    def state_dict(self) -> dict[str, Any]:
        """The optimiser's settings are left out: they follow from the recipe and from the device that resumes."""
        return {"moments": self.optimizer.state_dict()["state"], self.team.hardware.precision: self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        if scaling := state.get(self.team.hardware.precision):
            self.scaler.load_state_dict(scaling)


def make_optimizer(network: Network, recipe: Recipe, fused: bool) -> torch.optim.Optimizer:
    """Each group has its `share` of the rate. SGD decays everything, as in the paper; AdamW only the weights."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            share = recipe.backbone_rate if name.startswith("backbone.") else 1.0
            decay = recipe.weight_decay if recipe.optimizer == "sgd" or parameter.ndim > 1 else 0.0
            groups.setdefault((share, decay), []).append(parameter)
    listed = [{"params": members, "share": share, "weight_decay": decay} for (share, decay), members in groups.items()]
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW(listed, recipe.rate, fused=fused)
    sgd = torch.optim.SGD(listed, recipe.rate, momentum=0.9, fused=fused)
    for tensor in itertools.chain(*groups.values()):  # fused SGD leaves them unfilled if its first step is skipped
        sgd.state[tensor]["momentum_buffer"] = torch.zeros_like(tensor)
    return sgd


class _LossOf(nn.Module):
    """`Network.loss` as a forward pass, which is what DistributedDataParallel wraps.

    Only the pyramid is compiled: the loss's shapes change with each batch's boxes.
    """

    def __init__(self, network: Network, compile_at: int | None) -> None:
        super().__init__()
        self.network = network
        self.compiled = {compile_at: Compiled(network.pyramid)} if compile_at else {}

    def forward(self, images: Tensor, targets: Targets) -> Loss:
        pyramid = self.compiled.get(images.shape[1], self.network.pyramid)
        return self.network.head.loss(pyramid(images), (images.shape[1], images.shape[2]), targets)
