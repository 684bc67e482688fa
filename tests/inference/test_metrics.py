from pathlib import Path

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import nms

from nasyolo.data import Sample, read_dataset
from nasyolo.families.postprocess import non_max_suppression
from nasyolo.inference.bootstrap import draw_weights, resampled_ap
from nasyolo.inference.evaluator import compare, detection_limit
from nasyolo.inference.threshold import THRESHOLDS, at_threshold, best_threshold

KEYS = [
    "map",
    "map50",
    "map75",
    "map_small",
    "map_medium",
    "map_large",
    "recall",
    "recall_small",
    "recall_medium",
    "recall_large",
]


def random_samples(random):
    samples = []
    for count in random.integers(0, 12, 30):
        corners = random.uniform(0, 300, (count, 2))
        boxes = np.hstack((corners, corners + random.uniform(4, 180, (count, 1)))).astype(np.float32)
        samples.append(Sample(Path(), 480, 480, boxes, random.integers(0, 3, count), random.random(count) < 0.1))
    return samples


def noisy_detections(samples, random):
    detections = []
    for sample in samples:
        boxes, labels = np.tile(sample.boxes, (3, 1)), np.tile(sample.labels, 3)
        boxes = boxes + random.normal(0, 0.08, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        labels = np.where(random.random(len(labels)) < 0.2, 0, labels)
        rows = np.column_stack((boxes, random.random(len(boxes)).round(2), labels)).astype(np.float32)
        detections.append(rows[random.random(len(rows)) < 0.6][:100])
    return detections


def by_pycocotools(samples, detections, classes):
    def bbox(box):
        return [box[0], box[1], box[2] - box[0], box[3] - box[1]]

    objects = [
        {"image_id": i, "category_id": int(k), "bbox": bbox(box), "area": np.prod(bbox(box)[2:]), "iscrowd": int(crowd)}
        for i, s in enumerate(samples)
        for box, k, crowd in zip(s.boxes.tolist(), s.labels, s.ignored, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": i} for i in range(len(samples))],
        "categories": [{"id": k} for k in range(len(classes))],
        "annotations": [entry | {"id": n} for n, entry in enumerate(objects, 1)],
    }
    truth.createIndex()
    found = [
        {"image_id": i, "category_id": int(row[5]), "bbox": bbox(row), "score": row[4]}
        for i, rows in enumerate(detections)
        for row in rows.tolist()
    ]
    evaluator = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


def assert_equals_pycocotools(samples, classes, random):
    detections = noisy_detections(samples, random)
    metrics = compare(samples, detections, classes, detection_limit(samples)).metrics
    reference = by_pycocotools(samples, detections, classes)
    assert 5 < metrics["map"] < 95
    expected = [None if value < 0 else 100 * value for value in [*reference.stats[:6], *reference.stats[8:]]]
    assert [metrics[key] for key in KEYS] == pytest.approx(expected, abs=1e-6)
    assert metrics["per_class"][classes[1]] == pytest.approx(100 * reference.eval["precision"][:, :, 1, 0, -1].mean())


@pytest.mark.parametrize("seed", range(5))
def test_equals_pycocotools(seed):
    random = np.random.default_rng(seed)
    assert_equals_pycocotools(random_samples(random), ["a", "b", "c", "absent"], random)


@pytest.mark.parametrize("folder", ["bccd", "aquarium", "hit-uav"])
def test_equals_pycocotools_on_real_labels(real_data, folder):
    dataset = read_dataset(real_data / folder)
    assert_equals_pycocotools(dataset.splits["val"], dataset.classes, np.random.default_rng(0))


def test_perfect_is_100_and_nothing_is_0():
    samples, classes = random_samples(np.random.default_rng(0)), ["a", "b", "c", "absent"]
    perfect = compare(samples, [np.c_[s.boxes, np.ones(len(s.labels)), s.labels] for s in samples], classes).metrics
    assert (perfect["map"], perfect["per_class"]["absent"]) == (pytest.approx(100), None)
    assert compare(samples, [np.zeros((0, 6))] * len(samples), classes).metrics["map"] == 0


def test_suppression_works_within_a_class():
    cells = [[20, 20, 10, 10, 0.9, 0], [20, 21, 10, 10, 0.8, 0.7], [50, 50, 10, 20, 0.6, 0]]
    expected = [[15, 15, 25, 25, 0.9, 0], [15, 16, 25, 26, 0.7, 1], [45, 40, 55, 60, 0.6, 0]]
    torch.testing.assert_close(non_max_suppression(np.array(cells).T, 0.001, 100), np.float32(expected))


@pytest.mark.parametrize("spread", [4, 40, 400])
def test_suppression_is_that_of_all_candidates(spread):
    """With a small spread NMS must try more than its first few candidates; with a large one it stops early."""
    centres, scores = spread * torch.rand(2, 2000), torch.rand(1, 2000)
    boxes = torch.cat((centres - 15, centres + 15)).T
    expected = boxes[nms(boxes, scores[0], 0.7)[:100]]
    output = torch.cat((centres, torch.full_like(centres, 30), scores)).numpy()
    np.testing.assert_allclose(non_max_suppression(output, 0.001, 100)[:, :4], expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_resample_scores_as_pycocotools_does_on_the_repeated_images(seed):
    random = np.random.default_rng(seed)
    samples = random_samples(random)
    detections, source_of = noisy_detections(samples, random), np.arange(len(samples)) // 2
    for rows in detections:
        rows[:, 4] = random.random(len(rows))  # the order of equal scores depends on that of the images
    weights = draw_weights(len(samples) // 2, 2)
    ours = resampled_ap(compare(samples, detections, "abc").match(), source_of, weights, 3)
    for scores, drawn in zip(ours, weights, strict=True):
        repeated = np.repeat(np.arange(len(samples)), drawn[source_of])
        theirs = by_pycocotools([samples[i] for i in repeated], [detections[i] for i in repeated], "abc")
        assert scores.mean() == pytest.approx(100 * theirs.stats[0], abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_precision_and_recall_count_the_matches_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    samples = random_samples(random)
    detections = noisy_detections(samples, random)
    cells = [cell for cell in by_pycocotools(samples, detections, "abc").evalImgs if cell and cell["aRng"] == [0, 1e10]]
    scores, found, ignored = (
        np.hstack([np.atleast_2d(cell[key])[0] for cell in cells]) for key in ("dtScores", "dtMatches", "dtIgnore")
    )
    objects, matches = sum((~sample.ignored).sum() for sample in samples), compare(samples, detections, "abc").match()

    def counts(conf):
        kept = (scores.astype(np.float32) > np.float32(conf)) & (ignored == 0)
        return (found[kept] > 0).sum(), kept.sum()

    result = at_threshold(matches, conf := best_threshold(matches), "abc")
    (right, kept), confusion = counts(conf), np.array(result["confusion"])
    assert [result["precision"], result["recall"]] == pytest.approx([100 * right / kept, 100 * right / objects])
    assert result["f1"] == pytest.approx(max(200 * a / (b + objects) for a, b in map(counts, THRESHOLDS)))
    assert (confusion.trace(), confusion[:, :3].sum(), confusion[:3].sum()) == (right, kept, objects)
    assert matches.errors_by_image(conf, len(samples)).sum() == kept + objects - 2 * right


def test_a_box_of_the_wrong_class_is_one_confusion():
    boxes = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], np.float32)
    sample = Sample(Path(), 99, 99, boxes, np.array([0, 0, 1]), np.zeros(3, bool))
    rows = np.array([[*boxes[0], 0.9, 0], [*boxes[1], 0.8, 1], [60, 60, 70, 70, 0.7, 0], [*boxes[2], 0.1, 1]])
    assert at_threshold(compare([sample], [rows], "ab").match(), 0.5, "ab")["confusion"] == [
        [1, 1, 0],
        [0, 0, 1],
        [1, 0, 0],
    ]
