"""Pascal VOC datasets as tools export them and people move them."""

import shutil

from datasets import SET, TRUTH, contents, edit, image, written
from helpers import write

from nasyolo.data import read_dataset


def test_a_folder_of_test_tubes_is_no_test_split():
    shutil.rmtree(written("voc") / "ImageSets")
    (SET / "test_tube").mkdir()
    (SET / "Annotations/c.xml").rename(SET / "test_tube/c.xml")
    write(SET / "notes.xml", "")
    assert list(read_dataset(SET, to_train=False).splits) == ["train"]


def test_a_listed_voc_image_with_no_xml_is_background():
    (written("voc") / "Annotations/empty.xml").unlink()
    assert contents(read_dataset(SET)) == TRUTH


def test_voc_decimals_and_no_image_sets():
    shutil.rmtree(written("voc") / "ImageSets")
    edit(SET / "Annotations/a.xml", "<xmin>10<", "<xmin> 10.25\n<")
    image(SET / "JPEGImages/undescribed.jpg")
    dataset = read_dataset(SET, to_train=False)
    assert contents(dataset) == {"train": TRUTH["train"] | TRUTH["val"]}
    assert dataset.splits["train"][0].boxes[0, 0] == 10.25
    assert dataset.problems[0].startswith("Images with no XML file, left out: 1")
