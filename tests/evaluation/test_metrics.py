import copy
import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from m2det.evaluation.metrics import accumulate
from m2det.evaluation.tables import tabulate

TWELVE = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
BOX = [10, 10, 50, 50]
either_scorer = pytest.mark.parametrize("fast", [False, True], ids=["pycocotools", "hotcoco"])


def score(truth, results, fast=False):
    return accumulate(truth, *tabulate(truth, results), fast=fast).figures()


@either_scorer
def test_figures_equal_plain_pycocotools(random_case, fast):
    truth, results = random_case
    figures = score(truth, results, fast=fast)

    coco = COCO()
    coco.dataset = truth
    coco.createIndex()
    plain = COCOeval(coco, coco.loadRes(results), "bbox")
    plain.evaluate(), plain.accumulate(), plain.summarize()
    assert list(figures) == [*TWELVE, "per_class"]
    assert [figures[name] for name in TWELVE] == pytest.approx([None if x < 0 else x for x in plain.stats], abs=1e-12)
    by_class = plain.eval["precision"][..., 0, -1].mean(axis=(0, 1))
    assert list(figures["per_class"].values()) == pytest.approx([*by_class[:2], None], abs=1e-12)


@either_scorer
def test_the_coco_api_demo_gives_its_published_figures(real_data, fast):
    files = ("instances_val2014_100.json", "instances_val2014_fakebbox100_results.json")
    figures = score(*(json.loads((real_data / "cocoapi-demo" / name).read_bytes()) for name in files), fast=fast)
    published = [0.505, 0.697, 0.573, 0.586, 0.519, 0.501, 0.387, 0.594, 0.595, 0.640, 0.566, 0.564]
    assert [round(figures[name], 3) for name in TWELVE] == published


@either_scorer
@pytest.mark.parametrize("spell", [str, "frame_{:03}".format])
def test_string_ids_score_as_numbers_do(random_case, fast, spell):
    truth, results = random_case
    expected = score(truth, results, fast=True)
    for image in truth["images"]:
        image["id"] = spell(image["id"])
    for row in truth["annotations"] + results:
        row["image_id"] = spell(row["image_id"])
    assert score(truth, results, fast=fast)["AP"] == pytest.approx(expected["AP"], abs=1e-12)


@either_scorer
def test_no_results_score_zero_and_sizes_with_no_objects_are_undefined(labels, fast):
    figures = score(*labels([(0, 0, BOX, 0)]), fast=fast)
    assert (figures["AP"], figures["APm"], figures["APs"], figures["APl"]) == (0, 0, None, None)
    assert figures["per_class"] == {"class 0": 0, "class 1": None, "class 2": None}


@either_scorer
def test_no_objects_leave_every_figure_undefined(labels, fast):
    figures = score(*labels([], [(0, 0, BOX, 0.9)]), fast=fast)
    assert {figures[name] for name in TWELVE} == {None}


@either_scorer
def test_a_crowd_is_neither_rewarded_nor_punished(labels, fast):
    objects = [(0, 0, BOX, 0), (1, 0, [0, 0, 300, 300], 1), (2, 0, BOX, 1)]
    assert score(*labels(objects, [(1, 0, BOX, 0.9), (0, 0, BOX, 0.5)]), fast=fast)["AP"] == pytest.approx(1)
    assert score(*labels(objects, [(1, 0, BOX, 0.9)]), fast=fast)["AP"] == 0


@either_scorer
def test_scoring_prints_nothing_and_changes_nothing(random_case, fast, capfd):
    before = copy.deepcopy(random_case)
    score(*random_case, fast=fast)
    assert random_case == before
    assert capfd.readouterr() == ("", "")


def test_an_empty_parent_category_does_not_hide_the_class_of_its_name(labels):
    for label in (0, 1):
        truth, results = labels([(0, label, BOX, 0)], [(0, label, BOX, 0.9)])
        truth["categories"][0]["name"] = truth["categories"][1]["name"] = "fish"
        assert np.isclose(score(truth, results)["per_class"]["fish"], 1)
