"""Training several networks on one budget, and setting their AP against their speed: scripts/compare.py."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from m2det.config import Precision
from m2det.data.shapes import sample_picture
from m2det.errors import InputError
from m2det.files import unused, write_text
from m2det.inference.detector import Detector
from m2det.presets import preset
from m2det.reports.comparison import Entry, plot, table
from m2det.workflows.bench import median_ms
from m2det.workflows.info import measure
from m2det.workflows.train import Trained, train

log = logging.getLogger(__name__)

DEFAULT_EPOCHS = 20
TIMING_SECONDS = 2.0
"""For each network."""


class Variant(NamedTuple):
    preset: str
    settings: Mapping[str, Any]


def _mlfpn(tums: int, simple: bool = False, base: bool = False, sfam: bool = False) -> Variant:
    return Variant("small", {"tums": tums, "simple_tums": simple, "base_feature": base, "sfam": sfam})


ABLATION = {
    "small-ssd": Variant("small-ssd", {}),
    "1-s-tum": _mlfpn(1, simple=True),
    "8-s-tums": _mlfpn(8, simple=True),
    "8-tums": _mlfpn(8),
    "8-tums-base": _mlfpn(8, base=True),
    "8-tums-base-sfam": _mlfpn(8, base=True, sfam=True),
}
"""The paper's, at the width of `small`: each row adds one thing to the row before."""


def compare(
    data: Path,
    presets: Sequence[str],
    out: Path,
    *,
    ablation: bool = False,
    seeds: Sequence[int] = (0, 1),
    device: str = "auto",
    precision: Precision = "auto",
    **settings: Any,
) -> list[Entry]:
    """Train each network with each seed in a folder under `out`, and write the table and the plot there.

    `settings` go to every run. A run that is there already is resumed, or only read if it has finished.
    """
    variants = {name: Variant(name, {}) for name in presets} | (ABLATION if ablation else {})
    seeds = list(dict.fromkeys(seeds))
    if not variants or not seeds:
        raise InputError("nothing to compare; give --presets or --ablation, and one or more --seeds")
    budget = {} if "minutes" in settings else {"epochs": DEFAULT_EPOCHS}
    settings = {"backbone_weights": "imagenet", **budget, **settings}
    flags = {name: settings | dict(variant.settings) for name, variant in variants.items()}
    for name, variant in variants.items():  # whatever cannot work is refused now, and not hours from now
        measure(preset(variant.preset).override(flags[name] | {"seed": min(seeds)}).network, classes=1)

    runs: dict[str, list[Trained]] = {name: [] for name in variants}
    fit = partial(train, data, resume=True, device=device, precision=precision)
    for seed in seeds:  # so that a comparison that is cut short has seen every network
        for name, variant in variants.items():
            log.info("%s, seed %d", name, seed)
            runs[name].append(fit(preset=variant.preset, out=out / f"{name}-seed{seed}", seed=seed, **flags[name]))
            if runs[name][-1].metrics["AP"] is None:
                raise InputError(f"{data}: the validation split has no objects to compare by; label some")

    entries = _entries(runs, device, precision)
    for path, text in (("comparison.md", table(entries)), ("comparison.svg", plot(entries))):
        write_text(written := unused(out / path), text + "\n")
        log.info("wrote %s", written)
    return entries


def _entries(runs: Mapping[str, Sequence[Trained]], device: str, precision: Precision) -> list[Entry]:
    """The networks are timed together, and as `m2det bench` times one."""
    detectors = {name: Detector.load(each[0], device=device, precision=precision) for name, each in runs.items()}
    tasks = {name: partial(detector, sample_picture()) for name, detector in detectors.items()}
    times = median_ms(tasks, next(iter(detectors.values())).runtime.device, TIMING_SECONDS * len(tasks))
    entries = []
    for name, detector in detectors.items():
        size = measure(detector.runtime.description.network, len(detector.classes))
        ap, ap50 = (tuple(run.metrics[figure] for run in runs[name]) for figure in ("AP", "AP50"))
        entries.append(Entry(name, size["input_size"], size["parameters"], size["gflops"], times[name], ap, ap50))
    return entries
