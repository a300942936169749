"""The processes of one run. A lone process is a team of one, for which every meeting returns at once."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from m2det.errors import InputError
from m2det.model.hardware import Hardware

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    hardware: Hardware
    rank: int = 0
    size: int = 1
    neighbours: int = 1
    """How many of the processes are on this machine."""
    control: Any = None
    """A group on the CPU, for all but gradients. It never stalls a GPU, and it waits out the longest scoring."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def lead(self, work: Callable[[], T]) -> T:
        """The leader alone does `work`. Everyone gets its result, or raises the user's mistake that it met."""
        if self.size == 1:
            return work()
        try:
            outcome: list[Any] = [work() if self.leads else None]
        except InputError as error:
            outcome = [error]
        dist.broadcast_object_list(outcome, src=0, group=self.control)
        if isinstance(outcome[0], InputError):
            raise outcome[0]
        return outcome[0]

    def gather(self, value: T) -> list[T]:
        """Everyone's `value`, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.control)
        return values

    def highest(self, *values: float) -> list[float]:
        """The greatest of everyone's values, place by place."""
        tensor = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(tensor, dist.ReduceOp.MAX, group=self.control)
        return tensor.tolist()

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum of everyone's `tensor`, in place and on its device."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor


def launched() -> bool:
    """Whether torchrun started this process."""
    return "RANK" in os.environ and "WORLD_SIZE" in os.environ


@contextmanager
def join(hardware: Hardware) -> Iterator[Team]:
    """Join the other processes that torchrun started, if there are any."""
    if not launched() or os.environ["WORLD_SIZE"] == "1":
        yield Team(hardware)
        return
    neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    check_devices(hardware, neighbours)
    if hardware.device.type == "cuda":
        hardware = replace(hardware, device=torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))))
        torch.cuda.set_device(hardware.device)
    backend = "nccl" if hardware.device.type == "cuda" and dist.is_nccl_available() else "gloo"
    # Long enough for the slowest process to compile.
    dist.init_process_group(backend, timeout=timedelta(hours=1))
    try:
        control = dist.new_group(backend="gloo", timeout=timedelta(days=1))
        yield Team(hardware, dist.get_rank(), dist.get_world_size(), neighbours, control)
    except RuntimeError as error:
        if "by peer" not in str(error):  # gloo's errors have no class of their own
            raise
        raise InputError("another process of this run has ended; --resume goes on from the last save") from None
    finally:
        dist.destroy_process_group()


def check_devices(hardware: Hardware, processes: int) -> None:
    if hardware.device.type == "mps":
        raise InputError("MPS trains in one process only; leave out --gpus")
    if hardware.device.type == "cuda" and hardware.device.index is not None:
        raise InputError("each process takes its own GPU; leave out --device, and choose with CUDA_VISIBLE_DEVICES")
    if hardware.device.type == "cuda" and processes > torch.cuda.device_count():
        raise InputError(f"{processes} processes need as many GPUs, and this machine has {torch.cuda.device_count()}")
