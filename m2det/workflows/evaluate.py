"""Scoring weights or a results file on a data set: `m2det eval` and `m2det.evaluate`."""

import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from m2det.config import Precision
from m2det.data.dataset import Split
from m2det.data.reading import read_dataset, read_split, read_truth
from m2det.errors import InputError
from m2det.evaluation.caveats import binding_caps, unmatched_classes
from m2det.evaluation.metrics import accumulate
from m2det.evaluation.proposals import proposal_recall
from m2det.evaluation.results import match_classes, to_results
from m2det.evaluation.results_file import read_results
from m2det.evaluation.tables import Result, tabulate
from m2det.evaluation.wording import some
from m2det.files import unused, writable, write_text

if TYPE_CHECKING:
    from m2det.inference.detector import Detector

log = logging.getLogger(__name__)

T = TypeVar("T")


def evaluate(
    data: str | Path,
    *,
    weights: str | Path | None = None,
    results: str | Path | None = None,
    split: str | None = None,
    multi_scale: bool = False,
    out: str | Path | None = None,
    threshold: float | None = None,
    max_detections: int | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> dict[str, Any]:
    """Score `weights` (by default the shipped model) or a COCO `results` file, with COCO's metrics.

    Returns AP, AP50, AP75, APs, APm, APl, AR1, AR10, AR100, ARs, ARm, ARl and `per_class`: each from 0 to 1, or None
    where it is undefined, as all are on a split with no labels. A network that proposes regions adds RPN_AR100 and
    RPN_AR1000, their average recall. The arguments are the flags of `m2det eval`.
    """
    data = Path(data)
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold}; give a score from 0 to 1")
    if results is not None and (weights is not None or multi_scale or max_detections is not None):
        raise InputError("--results runs no network; leave out --weights, --multi-scale and --max-detections")

    folder = None if out is None else writable(out)
    if results is None:
        from m2det.inference.detector import Detector  # Here and below, so that a results file does not wait for torch.

        chosen = _read(read_split, data, split)
        if not chosen.labelled and out is None:
            raise InputError(f"{data}: the {chosen.name} split has no labels to score; add --out DIR to write results")
        detector = Detector.load(
            weights,
            device=device,
            precision=precision,
            threshold=threshold,
            max_detections=max_detections,
            multi_scale=multi_scale,
            scoring=True,
        )
        source, truth, splits = str(weights or "the shipped model"), chosen.truth(), [chosen]
        if (match_classes(detector.classes, chosen.classes) < 0).all():
            raise InputError(
                f"{source}: none of its classes ({some(detector.classes, 5)}) is in {data} "
                f"({some(chosen.classes, 5)}); give --weights that were trained on these classes"
            )
        notices = _announce(unmatched_classes(detector.classes, chosen.classes))
        found, cap = _detect(detector, chosen), detector.max_detections
        recalls = _proposal_recalls(detector, chosen)
    else:
        source, truth, notices, cap = str(results), _read(read_truth, data, split), [], None
        if not truth["annotations"]:
            raise InputError(f"{data}: no labels to score {results} against; choose a labelled split with --split")
        found = [row for row in read_results(Path(results), truth) if threshold is None or row["score"] >= threshold]
        splits, recalls = _any_splits(data) if folder else [], {}

    if folder:
        _write_results(folder, found)
    objects, guesses = tabulate(truth, found)
    if not found:
        notices += _announce([f"{source}: there are no detections to score"])
    notices += _announce(binding_caps(objects, cap))
    curves = accumulate(truth, objects, guesses, progress=True)
    if folder and len(objects):
        from m2det.reports.eval_page import write_eval_page  # Only a page is worth the wait for matplotlib.

        page = unused(folder / "eval.html")
        title = data.resolve().name
        write_eval_page(page, title, source, truth, objects, guesses, curves, splits=splits, notices=notices)
        log.info("wrote %s", page)
    return curves.figures() | recalls


def _read(reader: Callable[[Path, str], T], data: Path, split: str | None) -> T:
    """Read the named split alone. With no name that is val, or the only split there is."""
    try:
        return reader(data, split or "val")
    except InputError:
        names = [] if split else [other.name for other in _any_splits(data)]
        if len(names) != 1:
            raise
        return reader(data, names[0])


def _detect(detector: "Detector", split: Split) -> list[Result]:
    from m2det.inference.scoring import detect_split

    return to_results(split, detect_split(detector, split))


def _proposal_recalls(detector: "Detector", split: Split) -> dict[str, float]:
    from m2det.inference.proposals import Proposer
    from m2det.inference.scoring import detect_split

    proposer = Proposer.of(detector.runtime)
    if proposer is None or split.scored.crowd.all():
        return {}
    boxes = [found.boxes for found in detect_split(proposer, split)]
    return {f"RPN_AR{most}": float(proposal_recall(split, boxes, most).mean()) for most in (100, 1000)}


def _any_splits(data: Path) -> list[Split]:
    """Every split, or none if they cannot be read: a results file is scored just as well without the images."""
    try:
        return list(read_dataset(data, quiet=True).splits.values())
    except InputError:
        return []


def _announce(notices: Iterable[str]) -> list[str]:
    said = list(notices)
    for notice in said:
        log.warning("%s", notice)
    return said


def _write_results(folder: Path, results: list[Result]) -> None:
    path = unused(folder / "results.json")
    write_text(path, json.dumps(results, separators=(",", ":")))
    log.info("wrote %s", path)
