"""Seeded simulations of the corrected mean and of kappa's interval."""

import numpy as np
import pytest

from genai_nb.stats.agreement import alpha, kappa
from genai_nb.stats.corrected import Correction
from genai_nb.stats.intervals import wilson


def judged(random, size, rate, lenient, strict):
    truth, luck = random.random(size) < rate, random.random(size)
    return np.where(truth, luck > strict, luck < lenient).astype(float), truth.astype(float)


@pytest.mark.parametrize("labels", [10, 30, 100])
@pytest.mark.parametrize("judge", [(0.5, 0.1, 0.1), (0.9, 0.3, 0.02), (0.5, 0, 0.08), (0.97, 0.5, 0), (0.5, 0.5, 0.5)])
def test_a_rate_is_covered_for_few_labels_and_any_judge(judge, labels):
    random, hits = np.random.default_rng(labels), 0
    for _ in range(600):
        verdicts, truth = judged(random, 400, *judge)
        low, high = Correction(verdicts, verdicts[:labels], truth[:labels], (0, 1)).interval()
        hits += low <= judge[0] <= high
    assert hits / 600 >= 0.92


@pytest.mark.parametrize("labels", [10, 40])
def test_a_scale_with_crashes_and_a_change_are_covered(labels):
    random, scale, change = np.random.default_rng(0), 0, 0
    for _ in range(600):
        crashes = random.binomial(300, 0.2)
        truth = random.integers(1, 6, 300 - crashes).astype(float)
        verdicts = np.clip(truth + random.integers(-1, 3, len(truth)), 1, 5)
        low, high = Correction(verdicts, verdicts[:labels], truth[:labels], (1, 5), np.ones(crashes)).interval()
        scale += low <= 0.8 * 3 + 0.2 <= high
        verdicts, truth = np.subtract(judged(random, 300, 0.8, 0.1, 0.1), judged(random, 300, 0.7, 0.1, 0.1))
        low, high = Correction(verdicts, verdicts[:labels], truth[:labels], (-1, 1), step=1).interval()
        change += low <= 0.1 <= high
    assert scale / 600 >= 0.92 and change / 600 >= 0.92


def test_labels_that_all_agree_leave_room_for_mistakes_they_missed():
    verdicts = np.resize([1.0, 0.0], 100_000)
    found = Correction(verdicts, verdicts[:40], verdicts[:40], (0, 1))
    assert (found.weight, found.mean) == (1, 0.5)
    assert found.interval()[0] < 0.5 - 3 / 40 and found.interval()[1] > 0.5 + 3 / 40


def test_a_judge_that_says_nothing_leaves_wilsons_interval():
    found = Correction(np.ones(500), np.ones(30), np.ones(30), (0, 1))
    assert found.weight == 0 and found.interval() == pytest.approx(wilson(1, 30))
    contrary = np.resize([1.0, 0.0], 500)
    assert Correction(contrary, contrary[:30], 1 - contrary[:30], (0, 1)).weight == 0


def test_the_labels_said_to_be_needed_are_about_enough():
    random, margins = np.random.default_rng(0), []
    for _ in range(60):
        verdicts, truth = judged(random, 5000, 0.6, 0.2, 0.2)
        needed = Correction(verdicts, verdicts[:60], truth[:60], (0, 1)).labels_for(0.05)
        margins.append(np.ptp(Correction(verdicts, verdicts[:needed], truth[:needed], (0, 1)).interval()) / 2)
    assert np.median(margins) == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("rows", [15, 60])
@pytest.mark.parametrize(("rate", "slip"), [(0.5, 0.2), (0.5, 0.05), (0.85, 0.1)])
def test_kappas_interval_covers(rows, rate, slip):
    said = rate * (1 - slip) + (1 - rate) * slip
    chance = rate * said + (1 - rate) * (1 - said)
    random = np.random.default_rng(0)
    found = [kappa(*judged(random, rows, rate, slip, slip), np.ones(rows), numeric=False) for _ in range(400)]
    assert np.mean([one.low <= (1 - slip - chance) / (1 - chance) <= one.high for one in found if one]) >= 0.92


@pytest.mark.parametrize("rows", [50, 2000])
def test_for_numbers_the_measures_match_their_definitions(rows):
    random = np.random.default_rng(rows)
    first = random.normal(size=rows)
    second = first + random.normal(0.3, 0.6, rows)
    squared, both = np.mean((first - second) ** 2), np.append(first, second)
    by_chance = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    assert kappa(first, second, np.ones(rows), numeric=True).value == pytest.approx(1 - squared / by_chance, abs=1e-3)
    items = [{"a": a, "b": b} for a, b in zip(first, second, strict=True)]
    assert alpha(items, numeric=True) == pytest.approx(1 - squared / (2 * both.var(ddof=1)), abs=1e-3)
