from dataclasses import replace
from pathlib import Path

import pytest
import standins
from helpers import words

from nasyolo.commands.init_space import InitSpace
from nasyolo.data import read_dataset
from nasyolo.data.statistics import Statistics
from nasyolo.space import parse_space, read_space

PHOTOS = Statistics(
    long_side=640,
    aspect=4 / 3,
    orientations={"landscape": 1.0},
    object_sizes={25: 0.2},
    object_lengths={95: 0.6},
    objects_per_image=3,
    most_objects=9,
)
SCALES = {"yolo11n": 1, "yolo11s": 3, "yolo11m": 9, "yolox-nano": 0.5, "yolox-tiny": 3, "yolox-s": 6}
SCALES |= {name.replace("11", other): scale for name, scale in SCALES.items() for other in ("26", "v8")}


def drafted(statistics=PHOTOS, budget=12, models=()):
    space = InitSpace.of(statistics, lambda arch: standins.latency(arch) * SCALES[arch.model], budget, models)
    [variant] = parse_space(space.text("A name\nwith: a break")).variants
    return variant


def test_sizes_run_from_where_stock_fits_to_where_a_slim_shape_does():
    sides = [size.width for size in drafted().sizes]
    assert (sides[0], sides[-1]) == (256, 640)  # 192x256 takes 12 ms
    assert 320 in sides  # where the other model's stock form fits
    assert drafted().rects == (True,)


def test_no_size_exceeds_the_images():
    assert max(size.width for size in drafted(replace(PHOTOS, long_side=300)).sizes) == 320


@pytest.mark.parametrize(
    ("size", "length", "levels"),
    [
        (0.2, 0.6, {"p3-p5", "p3-p4"}),
        (0.01, 0.05, {"p3-p4", "p2-p4", "p2-p3"}),
        (0.01, 0.6, {"p3-p5", "p3-p4", "p2-p4"}),
    ],
)
def test_levels_follow_the_objects(size, length, levels):
    assert (
        set(map(str, drafted(replace(PHOTOS, object_sizes={25: size}, object_lengths={95: length})).levels)) == levels
    )


def test_a_generous_budget_gets_larger_scales_and_a_named_model_stands_alone():
    assert drafted(budget=250).models == (
        *("yolo11s", "yolo11m", "yolox-tiny", "yolox-s"),
        *("yolo26s", "yolo26m", "yolov8s", "yolov8m"),
    )
    assert drafted(budget=250, models=["yolo11n"]).models == ("yolo11n",)


def test_a_hopeless_budget_is_refused(nasyolo, shapes, trained):
    message = nasyolo("init", "--data", shapes, "--budget-ms", 0.001, "--weights", "none", status=2).stderr
    assert "fits 0.001 ms" in message and "(P3-P4, width 0.25, head width 0.25) at 64 px" in message


def test_the_space_is_written_once_and_can_be_searched(nasyolo, shapes, search, report, monkeypatch):
    monkeypatch.setattr("nasyolo.latency.meters.Meter", standins.FormulaMeter)
    options = "init", "--data", shapes, "--budget-ms", 2
    assert "Next: nasyolo search spaces/shapes.yaml --data" in words(nasyolo(*options).stdout)
    assert "spaces/shapes-2.yaml" in nasyolo(*options).stdout
    assert "never overwritten" in nasyolo(*options, "--out", "spaces/shapes.yaml", status=2).stderr
    assert "inside the dataset" in nasyolo(*options, "--out", shapes / "space.yaml", status=2).stderr
    assert read_space(Path("spaces/shapes.yaml")).changes_shape
    search("--trials", 3, space=Path("spaces/shapes.yaml").read_text(), budget=2)
    assert report()["best"] is not None


@pytest.mark.parametrize(("name", "aspect"), [("bccd", 4 / 3), ("hit-uav", 5 / 4), ("aquarium", 3 / 4)])
def test_the_real_datasets_proportions(real_data, name, aspect):
    assert Statistics.of(read_dataset(real_data / name).splits["train"]).aspect == pytest.approx(aspect)
