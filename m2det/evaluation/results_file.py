"""Reading a results file that any detector may have written."""

import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from m2det.errors import InputError
from m2det.evaluation.tables import Result, Truth
from m2det.evaluation.wording import some

FORM = '{"image_id": ..., "category_id": ..., "bbox": [x, y, width, height], "score": ...}'


def read_results(path: Path, truth: Truth) -> list[Result]:
    """The detections in a COCO results file, with ids spelt as `truth` spells them. An empty file holds none."""
    try:
        rows = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give --results a JSON file of detections") from error
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and not error.doc.strip():
            return []
        raise InputError(f"{path}: not valid JSON ({error}); write the results again") from error
    if not isinstance(rows, list):
        raise InputError(f"{path}: not a list of detections; COCO's results format is [{FORM}, ...]")

    image_ids, category_ids = ([entry["id"] for entry in truth[key]] for key in ("images", "categories"))
    image_of, category_of = _finder(image_ids), _finder(category_ids)
    results = []
    strange_images: Counter[Any] = Counter()
    strange_categories: Counter[Any] = Counter()
    for number, row in enumerate(rows, start=1):
        try:
            image, category = image_of(row["image_id"]), category_of(row["category_id"])
            x, y, width, height = row["bbox"]
            *box, score = map(_finite, (x, y, width, height, row["score"]))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"has no {error}" if isinstance(error, KeyError) else f"is {json.dumps(row)[:120]}"
            raise InputError(f"{path}: detection {number} {cause}; each must be {FORM}, with finite numbers") from error
        if image is None:
            strange_images[row["image_id"]] += 1
        elif category is None:
            strange_categories[row["category_id"]] += 1
        else:
            results.append({"image_id": image, "category_id": category, "bbox": box, "score": score})

    if strange_images:
        raise InputError(
            f"{path}: image ids {some(strange_images, 3)} are not in the labels, which have {some(image_ids, 3)}; "
            "give the data set and --split that the results were made on"
        )
    if strange_categories:
        cause = (
            f"{path}: category ids {some(strange_categories)} are not in the labels, which have {some(category_ids)}"
        )
        if not results:
            raise InputError(f"{cause}; write the results with the label file's own ids")
        logging.getLogger(__name__).warning(
            "%s; %d of its detections are not scored", cause, strange_categories.total()
        )
    return results


def _finder(ids: Iterable[Any]) -> Callable[[Any], Any]:
    """Look an id up, or give None. Tools differ on whether 42 is written 42, 42.0, "42" or "000042"."""

    def plain(id_: Any) -> Any:
        return int(id_) if isinstance(id_, str) and id_.isdecimal() else id_

    exact = {id_: id_ for id_ in ids}
    close = {plain(id_): id_ for id_ in exact}
    return lambda id_: exact[id_] if id_ in exact else close.get(plain(id_))


def _finite(value: Any) -> float:
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(value)
    return number
