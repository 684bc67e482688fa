import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nasyolo.study.confirmation import verdict_of
from nasyolo.study.intervals import Paired, dunnett, pooled_half_width

TABLES = st.tuples(st.integers(2, 6), st.integers(2, 6), st.integers(0, 1000)).map(
    lambda drawn: np.random.default_rng(drawn[2]).normal(40, 2, drawn[:2])
)


def paired(table):
    return Paired(dict(enumerate(np.asarray(table).tolist())), 0)


@pytest.mark.parametrize(
    ("compared", "freedom", "published"), [(2, 5, 3.03), (3, 6, 3.10), (4, 10, 2.89), (9, 20, 2.95)]
)
def test_critical_values_match_dunnetts_table_of_1964(compared, freedom, published):
    assert dunnett(compared, freedom) == pytest.approx(published, abs=0.006)


def test_critical_values_match_scipys_unpaired_test():
    control, *others = samples = np.random.default_rng(0).normal(size=(4, 3))
    low, high = stats.dunnett(*others, control=control, random_state=0).confidence_interval()
    error = np.sqrt(samples.var(1, ddof=1).mean() * 2 / 3)
    assert (high - low) / 2 / error == pytest.approx(dunnett(3, 8), rel=0.01)


@given(TABLES)
def test_two_models_get_the_paired_t_interval(table):
    expected = stats.ttest_rel(table[1], table[0]).confidence_interval()
    assert paired(table[:2]).interval(1) == pytest.approx(tuple(expected), abs=0.002 * (expected.high - expected.low))


@given(TABLES)
def test_a_seed_effect_that_all_models_share_changes_no_interval(table):
    assert paired(table + 10 * np.arange(table.shape[1])).interval(1) == pytest.approx(paired(table).interval(1))


def test_all_intervals_hold_at_once_95_times_in_100():
    tables = np.random.default_rng(0).normal(size=(3000, 5, 3))
    held = [all(low < 0 < high for low, high in map(paired(table).interval, range(1, 5))) for table in tables]
    assert np.mean(held) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("seed_effect", [0, 1, 4])
def test_pooled_intervals_hold_every_mean_whatever_seeds_share(seed_effect):
    random = np.random.default_rng(0)
    tables = random.normal(size=(1000, 5, 3)) + random.normal(0, seed_effect, (1000, 1, 3))
    held = [np.abs(table.mean(1)).max() < pooled_half_width(table.tolist()) for table in tables]
    assert 0.93 < np.mean(held) < 0.995


def test_the_suggested_number_of_seeds_detects_the_gap_about_four_times_in_five():
    pilot = paired([[1, -1, 0], [-1, 1, 0], [0, 0, 0]])
    seeds = pilot.seeds_to_detect(1.5)
    tables = np.random.default_rng(0).normal([[0], [1.5], [0]], pilot.deviation, (1000, 3, seeds))
    assert 0.75 < np.mean([paired(table).interval(1)[0] > 0 for table in tables]) < 0.9
    assert pilot.seeds_to_detect(0.01) is None


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((0.1, 2), "better"),
        ((0, 0), "no_worse"),
        ((-0.9, -0.1), "no_worse"),
        ((-1, 3), "unclear"),
        ((-3, -0.1), "worse"),
    ],
)
def test_verdicts(interval, verdict):
    assert verdict_of(interval, 1) == verdict
