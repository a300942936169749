from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from m2det.boxes.detections import Detections
from m2det.evaluation.analysis import confusion, errors_by_image, sweep
from m2det.evaluation.judging import judge
from m2det.evaluation.matching import Outcome, match
from m2det.evaluation.tables import tabulate


def at(x):
    return [x, 0, 100, 100]


@pytest.fixture
def one_of_each(labels):
    objects = [(0, 0, at(0), 0), (0, 1, at(200), 0), (0, 0, at(400), 0), (1, 1, at(0), 0), (2, 0, [0, 0, 900, 900], 1)]
    guesses = [
        (0, 0, at(0), 0.9),
        (0, 0, at(10), 0.8),
        (0, 2, at(200), 0.7),
        (0, 0, at(450), 0.6),  # IoU 1/3
        (0, 0, at(800), 0.5),
        (2, 0, at(0), 0.4),
    ]
    return match(*tabulate(*labels(objects, guesses[::-1])))


def test_each_detection_gets_its_kind(one_of_each):
    kinds = [Outcome(outcome).words for outcome in one_of_each.outcomes]
    assert kinds == ["correct", "duplicate", "wrong class", "loose box", "background", "ignored"]


def test_an_object_under_a_wrong_detection_is_missed_only_once_that_falls_below_the_threshold(one_of_each):
    assert errors_by_image(one_of_each, 3)["missed"].tolist() == [0, 1, 0]
    errors = {
        kind: counts.tolist() for kind, counts in errors_by_image(one_of_each.above(0.8), 3).items() if counts.any()
    }
    assert errors == {"duplicate": [1, 0, 0], "missed": [2, 1, 0]}


def test_the_confusion_matrix_is_the_one_counted_by_hand(one_of_each):
    assert confusion(one_of_each, 3).tolist() == [[1, 0, 0, 1], [0, 0, 1, 1], [0, 0, 0, 0], [3, 0, 0, 0]]


def test_the_confusion_matrix_counts_each_object_and_detection_once(random_case):
    matches = match(*tabulate(*random_case))
    counts, objects, guesses = confusion(matches, 3), matches.objects, matches.guesses
    assert counts.sum(axis=1)[:3].tolist() == np.bincount(objects.labels[~objects.crowd], minlength=3).tolist()
    assert counts.sum(axis=0)[:3].tolist() == np.bincount(guesses.labels[matches.outcomes != Outcome.IGNORED]).tolist()
    assert np.trace(counts) == np.count_nonzero(matches.outcomes == Outcome.CORRECT)


def test_correct_and_ignored_detections_are_those_of_pycocotools(random_case):
    truth, results = random_case
    matches = match(*tabulate(truth, results))

    coco = COCO()
    coco.dataset = truth
    coco.createIndex()
    plain = COCOeval(coco, coco.loadRes(results), "bbox")
    plain.params.iouThrs, plain.params.areaRng, plain.params.maxDets = np.array([0.5]), [[0, 1e10]], [1000]
    plain.evaluate()
    expected = {}
    for part in filter(None, plain.evalImgs):
        for id_, partner, ignored in zip(part["dtIds"], part["dtMatches"][0], part["dtIgnore"][0], strict=True):
            expected[id_] = "ignored" if ignored else int(partner) - 1
    found = np.where(matches.outcomes == Outcome.CORRECT, matches.targets, -1).astype(object)
    found[matches.outcomes == Outcome.IGNORED] = "ignored"
    assert found.tolist() == [expected[row["id"]] for row in sorted(results, key=lambda row: -row["score"])]


def test_no_threshold_has_a_better_f1_than_the_best(random_case):
    objects, guesses = tabulate(*random_case)

    def f1(threshold):
        outcomes = match(objects, guesses[guesses.scores >= threshold]).outcomes
        return 2 * sum(outcomes == Outcome.CORRECT) / (sum(outcomes != Outcome.IGNORED) + sum(~objects.crowd))

    assert f1(sweep(match(objects, guesses)).best()) == max(map(f1, np.unique(guesses.scores)))


def test_the_best_threshold_lies_midway_between_the_right_and_the_wrong(labels):
    truth, _ = labels([(0, 0, at(0), 0), (1, 0, at(0), 0)])
    split = SimpleNamespace(classes=("cat",), category_ids=(0,), image_ids=np.arange(3), truth=lambda: truth)
    found = [Detections(np.float32([at(0)]), np.float32([score]), np.int64([0]), ["cat"]) for score in (0.9, 0.6, 0.2)]
    assert judge(split, found).threshold == pytest.approx(0.4)


@pytest.mark.parametrize("objects", [[], [(0, 0, at(0), 0)]])
@pytest.mark.parametrize("guesses", [[], [(1, 0, at(0), 0.9)]])
def test_no_threshold_is_best_when_nothing_is_correct(labels, objects, guesses):
    assert sweep(match(*tabulate(*labels(objects, guesses)))).best() is None
