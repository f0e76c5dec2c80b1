import numpy as np
import pytest
from scipy import stats

from genai_nb.stats.intervals import mean_interval, t_quantile, wilson


def test_wilson_agrees_with_scipy():
    dice = np.random.default_rng(0)
    for n in (1, 2, 7, 40, 1319, *dice.integers(1, 5000, 40)):
        for k in (0, int(dice.integers(0, n + 1)), n):
            expected = stats.binomtest(int(k), int(n)).proportion_ci(method="wilson")
            assert wilson(k / n, n) == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("p", [0.9, 0.975, 0.9995])
def test_t_quantiles_agree_with_scipy(p):
    for df in (*range(1, 40), 99, 500, 1000, 1001, 10**6):
        assert t_quantile(p, df) == pytest.approx(stats.t.ppf(p, df), rel=1e-7)


@pytest.mark.parametrize("n", [5, 20, 500])
def test_the_interval_of_a_mean_covers_it_95_times_in_100(n):
    samples = np.random.default_rng(n).normal(3, 2, (2000, n))
    covered = [low <= 3 <= high for low, high in map(mean_interval, samples)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_equal_values_give_a_width_that_shrinks_with_more_rows():
    widths = [np.ptp(mean_interval(np.full(n, 4.0))) for n in (1, 10, 1000)]
    assert widths[0] > widths[1] > widths[2] > 0
    low, high = mean_interval(np.full(10, 5.0), bounds=(1, 5))
    assert 1 < low < high == 5
