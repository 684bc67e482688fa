"""VisDrone datasets as tools export them and people move them."""

import json

import numpy as np
import pytest
from datasets import SET, TRUTH, contents, written
from helpers import write

from nasyolo.data import read_dataset
from nasyolo.inference.evaluator import compare
from nasyolo.utils.errors import InputError

VISDRONE_LABELS = SET / "VisDrone2019-DET-val/annotations/c.txt"


def test_visdrone_trains_and_is_scored_with_its_regions(nasyolo, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # further threads would only wait
    for file in written("visdrone").rglob("*.txt"):
        write(file, file.read_text() + "0,0,18,40,0,0,0,0")
    options = "--data", SET, "--weights", "none", "--epochs", 1, "--out", "m", "--json"
    trained = json.loads(nasyolo("train", write("a.yaml", "model: yolo11n\nimgsz: 64\nwidth: 0.25"), *options).stdout)
    assert json.loads(nasyolo("val", "m", "--json").stdout)["per_class"] == trained["per_class"]
    assert [name for name, value in trained["per_class"].items() if value is not None] == ["pedestrian"]


@pytest.mark.parametrize("separator", [";", '","', ", "])
def test_rows_as_a_spreadsheet_saves_them(separator):
    for file in written("visdrone").rglob("*.txt"):
        quote = '"' * ('"' in separator)
        rows = [*file.read_text().splitlines(), ",,,,,,,"]
        write(file, "".join(f"{quote}{row.replace(',', separator)}{quote}\n" for row in rows))
    assert contents(read_dataset(SET)) == TRUTH


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1,1,5,5,1,12,0,0", "run from 0 to 11"),
        ("1,1,5,5,1", "5 columns"),
        ("1,,5,5,1,,1,1", "expected a number, found ''"),
        ("1,5;1,5;5;5;1;1", "expected a number, found '1,5'"),
    ],
)
def test_a_wrong_visdrone_row_is_named(row, expected):
    written("visdrone")
    write(VISDRONE_LABELS, f"20,10,40,20,1,4,0,0\n{row}")
    with pytest.raises(InputError, match=rf"c\.txt, line 2: .*{expected}"):
        read_dataset(SET)


@pytest.mark.parametrize("row", ["0,0,18,40,0,0,0,0", "0,0,18,40,1,11,0,0,"])
def test_visdrones_regions_excuse_a_detection_of_any_class(row):
    written("visdrone")
    write(VISDRONE_LABELS, f"20,10,40,20,1,4,0,0\n{row}")
    dataset = read_dataset(SET)

    def score(stray):
        rows = np.array([[*stray, 0.9, 3], [20, 10, 60, 30, 0.5, 3]])
        return compare(dataset.splits["val"], [rows], dataset.classes).metrics["map"]

    assert (dataset.classes[3], dataset.val_boxes["car"], sum(dataset.val_boxes.values())) == ("car", 1, 1)
    assert (score([2, 2, 12, 12]), score([62, 2, 72, 12])) == pytest.approx((100, 50))
