from collections import Counter
from pathlib import Path

import numpy as np
from helpers import words
from hypothesis import given
from hypothesis import strategies as st
from standins import InlinePool

from nasyolo.data import Sample
from nasyolo.data.sampling import balanced


def samples_with(labels):
    return [
        Sample(Path(f"{number}.jpg"), 9, 9, np.ones((len(row), 4)), np.array(row, int), np.zeros(len(row), bool))
        for number, row in enumerate(labels)
    ]


def test_a_sample_evens_out_the_classes_and_keeps_the_share_of_background():
    chosen = balanced(samples_with([[0]] * 700 + [[1, 1]] * 190 + [[2]] * 10 + [[]] * 100), 100)
    assert Counter(tuple(sample.labels) for sample in chosen) == {(0,): 40, (1, 1): 40, (2,): 10, (): 10}


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=3), min_size=4, max_size=40), st.data())
def test_a_sample_has_its_size_its_order_and_every_class(labels, data):
    samples, count = samples_with(labels), data.draw(st.integers(4, len(labels)))
    chosen = balanced(samples, count)
    assert len(chosen) == count
    assert chosen == [sample for sample in samples if sample in chosen]
    assert {label for sample in chosen for label in sample.labels} == {label for row in labels for label in row}


def test_a_search_trains_on_the_sample_scores_on_all_and_says_so(search, nasyolo, report):
    result = search("--trials", 2, "--confirm", 2, "--proxy-images", 20, "--study", "s")
    assert {(len(job.data.train), len(job.data.val)) for job in InlinePool.jobs} == {(20, 16)}
    assert "a class-balanced 20 of the 48 training images" in words(result.stdout)
    assert report()["training_images"] == 20
    assert "--proxy-images" in search("--proxy-images", "all", "--study", "s", status=2).stderr


def test_a_limit_that_the_data_is_within_changes_nothing(search):
    search("--trials", 1, "--study", "s")
    for limit in ("all", 48):
        assert "resuming" in search("--trials", 1, "--study", "s", "--proxy-images", limit).stderr
    assert "--proxy-images" in search("--proxy-images", "some", status=2).stderr
