"""The shipped model through the commands and through Python, beside the bare decoder and the bare network."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import av
import cv2
import torch

import m2det
from benchmarks.inputs import write_coco, write_photos, write_video
from benchmarks.trial import Row, Trial, import_torch, once, python
from m2det import Detector
from m2det.inference.multi_scale import views
from m2det.media.recording import ENCODER
from m2det.workflows.bench import median_ms

# A floor's decoding and encoding may use every core, as the network does.
CORES = os.cpu_count() or 1
BARE_EXPORT = """
import torch
from m2det.inference.export_libraries import hushed
from m2det.model.weights import load_model, shipped_weights
network, images = load_model(shipped_weights()).network, torch.zeros(1, 320, 320, 3, dtype=torch.uint8)
with hushed():
    torch.onnx.export(network, (images,), dynamo=True).model_proto.SerializeToString()
"""


def start(trial: Trial) -> Iterator[Row]:
    (photo,) = write_photos(trial.scratch / "photos", 1)
    tasks: dict[str, Callable[[], object]] = {
        "python": partial(python, "-c", "pass"),
        "help": partial(python, "-m", "m2det", "--help"),
        "import": import_torch,
        "command": partial(trial.command, "detect", photo),
        "Python": partial(python, "-c", "import m2det, sys; m2det.Detector.load()(sys.argv[1])", photo),
    }
    times = median_ms(tasks, trial.hardware.device, trial.seconds)
    yield Row("m2det --help", times["help"], "Python's start", times["python"])
    for way in ("command", "Python"):
        yield Row(f"one photo from a cold start, {way}", times[way], "importing torch", times["import"])


def photos(trial: Trial) -> Iterator[Row]:
    yield from _stills(trial, trial.count(2000), 640, 480)


def large_photo(trial: Trial) -> Iterator[Row]:
    yield from _stills(trial, 1, 8000, 6000)


def video(trial: Trial) -> Iterator[Row]:
    frames, detector = trial.count(300), _detector(trial)
    path, what = write_video(trial.scratch / "clip.mp4", frames), f"{frames} frames of 1080p"

    def decode(encode: bool) -> None:
        with av.open(path) as source, av.open(trial.scratch / "copy.mp4", "w") as copy:
            source.streams.video[0].thread_type = "AUTO"
            stream = copy.add_stream("libx264", 30, ENCODER, width=1920, height=1080)
            for frame in source.decode(video=0):
                if encode:
                    copy.mux(stream.encode(frame))

    network = frames * _network_ms(trial, detector, detector.batch_size)
    floor, with_output = (network + once(partial(decode, encode)) for encode in (False, True))
    yield Row(f"{what}, Python", once(lambda: deque(detector.stream(path), 0)), "decoder and network", floor)
    yield from _commands(trial, what, ["detect", path], floor, with_output)


def scoring(trial: Trial) -> Iterator[Row]:
    detector = _detector(trial)
    side, batch = detector.input_size, detector.batch_size
    every_view = sum(2 * _network_ms(trial, detector, batch, view[:2]) for view in views(side, 640, 480))
    cases = [(False, trial.count(500), _network_ms(trial, detector, batch)), (True, trial.count(12), every_view)]
    for multi_scale, count, network in cases:
        data = write_coco(trial.scratch / str(multi_scale), {"train": 1, "val": count}, detector.classes)
        floor = count * (network + trial.median(partial(cv2.imread, str(data / "val2017/000000.jpg"))) / CORES)
        what = f"{'multi' if multi_scale else 'single'}-scale eval of {count} images"
        settings = {"device": str(trial.hardware.device), "precision": trial.hardware.precision}
        ms = once(partial(m2det.evaluate, data, multi_scale=multi_scale, **settings))  # type: ignore[arg-type]
        yield Row(f"{what}, Python", ms, "decoder and network", floor)
        yield from _commands(trial, what, ["eval", data, *["--multi-scale"] * multi_scale], floor)


def exporting(trial: Trial) -> Iterator[Row]:
    floor = once(partial(python, "-c", BARE_EXPORT))
    for format in ("onnx", "openvino"):
        ms = once(partial(python, "-m", "m2det", "export", "--format", format, "--out", trial.scratch / format))
        yield Row(f"export to {format}, command", ms, "a script that calls torch.onnx.export", floor)


def _stills(trial: Trial, count: int, width: int, height: int) -> Iterator[Row]:
    paths, detector = write_photos(trial.scratch / "photos", count, width, height), _detector(trial)
    what, first, cores = f"{count:,} x a photo of {width} x {height}", str(paths[0]), min(count, CORES)
    network = _network_ms(trial, detector, min(count, detector.batch_size))
    floor = count * (network + trial.median(partial(cv2.imread, first)) / cores)
    encoding = count * trial.median(partial(cv2.imencode, ".jpg", cv2.imread(first))) / cores
    yield Row(f"{what}, Python", trial.steady(lambda: detector(paths)), "decoder and network", floor)
    yield from _commands(trial, what, ["detect", paths[0].parent], floor, floor + encoding)


def _commands(trial: Trial, what: str, words: list[object], floor: float, with_output: float = 0) -> Iterator[Row]:
    imports = trial.steady(import_torch)
    ms = trial.steady(partial(trial.command, *words, "--json"))
    yield Row(f"{what}, command", ms, "import, decoder and network", imports + floor)
    if with_output:
        ms = trial.steady(partial(trial.command, *words, "--out", trial.scratch / "drawn"))
        yield Row(f"{what}, command with --out", ms, "those and the encoder", imports + with_output)


def _detector(trial: Trial) -> Detector:
    return Detector.load(device=str(trial.hardware.device), precision=trial.hardware.precision)  # type: ignore[arg-type]


def _network_ms(trial: Trial, detector: Detector, batch: int, size: tuple[int, int] | None = None) -> float:
    """For one image of a batch."""
    width, height = size or (detector.input_size,) * 2
    images = torch.randint(256, (batch, height, width, 3), dtype=torch.uint8)
    return trial.median(partial(detector.runtime, images)) / batch
