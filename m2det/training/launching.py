"""`--gpus N`: starting a run's processes."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from m2det.errors import InputError
from m2det.training.interrupts import deferred_interrupts
from m2det.training.run_folder import RunFolder


def launch(processes: int, data: Path, folder: RunFolder, device: str, precision: str) -> dict[str, Any]:
    """Have torchrun carry out the run whose config.json is in `folder`, and return its best figures."""
    # --standalone picks a free port, so that jobs on one machine do not clash.
    torchrun = [sys.executable, "-m", "m2det.training.supervisor", "--standalone", f"--nproc-per-node={processes}"]
    flags = [f"--out={folder.path}", "--resume", f"--device={device}", f"--precision={precision}"]
    command = [*torchrun, "-m", "m2det", "train", str(data.absolute()), *flags]
    environment = os.environ | {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // processes))}
    with (
        deferred_interrupts() as interrupt,
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as child,
    ):
        while child.poll() is None:
            if interrupt.wait(0.2):
                child.terminate()
                child.wait()
                raise KeyboardInterrupt
    saved = folder.read_checkpoint()
    if child.returncode or not saved:
        raise InputError(f"{folder.path}: a process failed, as told above; --resume goes on from the last save")
    return saved["state"]["best"]
