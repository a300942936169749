import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from m2det.boxes.detections import Detections
from m2det.data.reading import read_split
from m2det.evaluation.judging import judge
from m2det.evaluation.results import to_results


@pytest.mark.parametrize("step", [1, 3], ids=["all", "every third"])
def test_the_figures_are_pycocotools_on_the_written_results_though_an_image_is_missing(random_case, tmp_path, step):
    truth, results = random_case
    for image in truth["images"]:
        image |= {"file_name": f"{image['id']}.png", "width": 256, "height": 256}
    for image in truth["images"][1:]:
        Image.new("RGB", (256, 256)).save(tmp_path / image["file_name"])
    for name in ("train", "val"):
        (tmp_path / f"{name}.json").write_text(json.dumps(truth))
    split, found = read_split(tmp_path, "val"), []
    for image_id in split.image_ids:
        rows = [[*row["bbox"], row["score"], row["category_id"]] for row in results if row["image_id"] == image_id]
        table = np.float32(rows).reshape(-1, 6)
        table[:, 2:4] += table[:, :2]
        found.append(Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), split.classes))

    real = COCO(tmp_path / "val.json")
    evaluation = COCOeval(real, real.loadRes(to_results(split, found)), "bbox")
    if step > 1:
        evaluation.params.imgIds = split.image_ids[::step].tolist()
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    *figures, _ = judge(split, found[::step], range(0, len(split), step)).figures.values()
    assert len(split) == len(truth["images"]) - 1
    assert [-1 if each is None else each for each in figures] == pytest.approx(evaluation.stats, abs=1e-9)
