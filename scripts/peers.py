"""The shipped model beside other projects' detectors, on this CPU: python scripts/peers.py VOC.

Ultralytics and DETR join in where `ultralytics` and `transformers` are installed. Ultralytics is under the AGPL, so
give it an environment that you throw away.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
import tyro
from benchmarks.detr import Detr
from benchmarks.peers import peers
from matplotlib.ticker import LogLocator, NullLocator

from m2det import Detector
from m2det.cli.main import plainly
from m2det.data.augmentation import Augmentation
from m2det.data.loading import Batches, Order
from m2det.data.reading import read_dataset
from m2det.data.shapes import sample_picture
from m2det.evaluation.judging import judge
from m2det.files import unused, write_text
from m2det.inference.scoring import detect_split
from m2det.inference.streaming import Detects
from m2det.model.hardware import Hardware
from m2det.model.network import Network
from m2det.presets import preset
from m2det.reports.plots import INK, plotting
from m2det.training.stepper import Stepper
from m2det.training.team import Team
from m2det.workflows.bench import median_ms


def main(data: Path, /, exports: tuple[Path, ...] = (), detr_side: int = 480, out: Path = Path("peers.svg")) -> None:
    """Print each detector's latency, training speed and AP, and plot AP against milliseconds.

    Args:
        data: a data set of VOC's classes
        exports: exports of the shipped model, to time and score as well
        detr_side: the shorter side of DETR's input; it was trained from 480 to 800
        out: the plot
    """
    dataset, config, cpu = read_dataset(data), preset("small"), Hardware.choose("cpu")
    train, val, images = dataset.split("train"), dataset.split("val"), config.recipe.batch
    order = Order(0, config.network.input_size, [[(n, n) for n in range(images)]])
    (batch,) = Batches(train, Augmentation("none", False, config.network.pixel_mean), seed=0)[order]
    network = Network(config.network, len(train.classes))
    network.backbone.freeze(config.recipe.frozen_stages)
    others = list(peers(batch, len(train.classes)))

    ours = {"small": None} | {path.name: path for path in exports}
    scored: dict[str, Detects] = {name: Detector.load(path, device="cpu", scoring=True) for name, path in ours.items()}
    timed: dict[str, Detects] = {name: Detector.load(path, device="cpu") for name, path in ours.items()}
    if find_spec("transformers"):
        scored["DETR"] = timed["DETR"] = Detr(detr_side)
    frame = sample_picture()

    def detect(detector: Detects) -> None:
        detector.detect([detector.prepare(frame)])

    detecting = {name: partial(detect, each) for name, each in timed.items()}
    ms = _timed(detecting | {peer.name: peer.detect for peer in others})
    step = partial(Stepper(network, config.recipe, Team(cpu)).step, [batch], 1e-9)
    steps = _timed({"small": step} | {peer.name: peer.train for peer in others})
    figures = {name: judge(val, detect_split(each, val)).figures for name, each in scored.items()}

    print("| detector | ms | images a second in training | AP | AP50 |\n|---|---:|---:|---:|---:|")
    for name in sorted(ms, key=ms.__getitem__):
        rate = f"{1000 * images / steps[name]:.1f}" if name in steps else ""
        ap = [f"{figures[name][key]:.3f}" if name in figures else "" for key in ("AP", "AP50")]
        print(f"| {' | '.join([name, f'{ms[name]:.0f}', rate, *ap])} |")
    write_text(unused(out), _plot(ms, {name: each["AP"] for name, each in figures.items()}))


def _timed(tasks: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    return median_ms(tasks, torch.device("cpu"), seconds=15)


def _plot(ms: Mapping[str, float], ap: Mapping[str, float]) -> str:
    """A dot for each detector with trained weights, and a line at the time of each without."""
    with plotting(6.4, 4.2) as drawing:
        axes = drawing.axes
        sides = itertools.cycle([-11, 3])  # so that the names of two near lines do not meet
        for name in sorted(ms, key=ms.__getitem__):
            time = ms[name]
            if name in ap:
                axes.plot(time, ap[name], "o")
                axes.annotate(name, (time, ap[name]), (0, 7), textcoords="offset points", ha="center")
            else:
                axes.axvline(time, color=INK, linewidth=0.6, linestyle=":")
                axes.annotate(name, (time, 0), (next(sides), 4), textcoords="offset points", rotation=90)
        axes.set(xlabel="milliseconds an image", ylabel="AP", xscale="log", ylim=(0, 1.15 * max(ap.values())))
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(x=0.1)
    return str(drawing.svg)


if __name__ == "__main__":
    raise SystemExit(plainly(lambda: tyro.cli(main)))
