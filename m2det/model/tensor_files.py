"""Reading named tensors without running anything that a file holds."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from m2det.errors import InputError

PICKLE_SUFFIXES = (".pth", ".pt", ".bin")


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata of a safetensors file, or of a state dict that PyTorch saved."""
    if not path.is_file():
        raise InputError(f"{path}: no such weights file; check the path")
    if path.suffix.lower() in PICKLE_SUFFIXES:
        tensors = read_pickle(path)
        if not isinstance(tensors, dict) or not all(isinstance(value, Tensor) for value in tensors.values()):
            raise InputError(f"{path}: not a plain set of weights; from a run's folder, use best.safetensors")
        return {str(key): value for key, value in tensors.items()}, {}
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        if path.suffix.lower() == ".safetensors":
            raise InputError(f"{path}: truncated, or not a safetensors file ({error}); copy it again") from None
        raise InputError(f"{path}: not weights; give a .safetensors or .pth file, or an export") from None


def read_pickle(path: Path) -> object:
    """What `torch.save` wrote, provided that it is only tensors and plain values."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path}: holds pickled code or is damaged, so it is refused; nothing in it was run") from None
    except Exception as error:  # a cut file fails in whatever way the byte at the cut leads to
        raise InputError(
            f"{path}: truncated, or not saved by PyTorch ({type(error).__name__}); copy it again"
        ) from None
