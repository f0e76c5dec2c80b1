"""Prediction-powered inference: a mean from a scorer's verdict on every row and people's labels on a few.

The estimate is the mean of the labels, moved by `weight` times the gap between the scorer's mean on all rows and on
the labelled ones. The weight is tuned to the least variance, so a useless scorer gets 0 and leaves the labels alone.
"""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from genai_nb.stats.intervals import Floats

MIN_LABELS = 2
_Z = NormalDist().inv_cdf(0.975)
_PICKED_Z = 3
_MOSTLY = 0.9


@dataclass(frozen=True)
class Correction:
    """The interval is for rows like these, as a run's own interval is, so labelling them all does not close it."""

    verdicts: Floats
    """The scorer's value on every row that a person could label."""
    judged: Floats
    """The scorer's value on a uniform sample of those rows."""
    labels: Floats
    """People's value on the same sample."""
    bounds: tuple[float, float]
    """How low and how high a row's value may be."""
    known: Floats = field(default_factory=lambda: np.zeros(0))
    """The values of further rows that need no label, such as those on which the app crashed."""
    step: float = math.inf
    """The most by which one mistake of the scorer moves a row, if that is less than the bounds allow."""
    repeats: float = 1
    """How many entries of `verdicts` and `known` make one row. `labels` has at most one for each row."""
    these_rows: bool = False
    """Give the interval of the mean over exactly these rows, which closes as the last of them is labelled."""

    @cached_property
    def weight(self) -> float:
        spread = self.judged - self.judged.mean()
        if len(spread) <= MIN_LABELS or not np.ptp(self.judged):
            return 0.0
        return float(np.clip(spread @ self.labels / (spread @ spread), 0, 1))

    @cached_property
    def mean(self) -> float:
        return float((self._open_mean * len(self.verdicts) + self.known.sum()) / self.repeats / self._rows)

    def interval(self, n: int | None = None) -> tuple[float, float]:
        """The 95% interval or, with `n`, the one to expect from that many labels like those so far."""
        n = n or len(self.labels)
        low, high = self.mean - self._reach(n, upward=False), self.mean + self._reach(n, upward=True)
        return max(low, self.bounds[0]), min(high, self.bounds[1])

    def margin(self, n: int) -> float:
        """Half the width of `interval(n)`."""
        low, high = self.interval(n)
        return (high - low) / 2

    @property
    def labellable(self) -> int:
        return round(self._open_rows)

    def labels_for(self, margin: float) -> int | None:
        """How many labels in all bring the margin down to this. None if every row is too few."""
        sizes = range(len(self.labels), self.labellable + 1)
        index = bisect.bisect_left(sizes, True, key=lambda n: self.margin(n) <= margin)
        return sizes[index] if index < len(sizes) else None

    @cached_property
    def _rows(self) -> float:
        return (len(self.verdicts) + len(self.known)) / self.repeats

    @cached_property
    def _open_rows(self) -> float:
        return max(len(self.verdicts) / self.repeats, len(self.labels))

    @cached_property
    def _open_mean(self) -> float:
        gap = self.verdicts.mean() - self.judged.mean()
        return float(np.clip(self.labels.mean() + self.weight * gap, *self.bounds))

    @cached_property
    def _residuals(self) -> Floats:
        return self.labels - self.weight * self.judged

    @cached_property
    def _all_rows(self) -> tuple[Floats, Floats]:
        """How people's values are spread over all the rows: distances from the mean, and the rows behind each."""
        stands_for = np.full(len(self.labels), len(self.verdicts) / len(self.labels))
        values, counts = np.unique(self.known, return_counts=True)
        return np.append(self.labels, values) - self.mean, np.append(stands_for, counts) / self.repeats

    def _reach(self, n: int, *, upward: bool) -> float:
        """A score interval, as Wilson's is: the variance is that which would hold were the mean at the interval's end.

        The variance has two parts, from having only these rows and from having labels on only some of them.
        """
        sign, edge = (1, self.bounds[1]) if upward else (-1, self.bounds[0])
        seen = len(self.labels)
        open_share = len(self.verdicts) / (len(self.verdicts) + len(self.known))
        unlabelled = max(1 / n - 1 / self._open_rows, 0) * open_share**2
        # With repeats, a labelled row still has calls that nobody has read.
        unrun = 0 if self.these_rows and self.repeats == 1 else 1 / self._rows
        worst_verdict = self.verdicts.min() if upward else self.verdicts.max()
        worst_miss = min(sign * (edge - self.weight * worst_verdict - self._residuals.mean()), self.step)
        misses = sign * (self._residuals - self._residuals.mean())
        distances, counts = self._all_rows
        farthest = min(sign * (edge - self.mean), self.step)

        fitted = 2 if self.weight else 1  # a weight tuned on these same labels flatters them
        variance = float(np.average(distances**2, weights=counts)) * unrun
        variance += unlabelled * float(misses @ misses) / (seen - fitted) * (1 + 3 * (fitted - 1) / n)
        growth = _growth(sign * distances, counts, farthest) * unrun
        growth += unlabelled * _growth(misses, np.full(seen, n / seen), worst_miss) / open_share
        half = _Z**2 * growth / 2
        scale = 1 + _Z**2 * (unlabelled * (1 - self.weight) ** 2 + unrun) * self._is_two_valued
        return (half + math.sqrt(half**2 + scale * _Z**2 * variance)) / scale

    @cached_property
    def _is_two_valued(self) -> bool:
        """Only a rate's variance is sure to fall again as its mean nears the far bound."""
        return bool(np.isin(self.labels, self.bounds).all())


def fair_part(verdicts: Floats, labelled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which labels of a sample, given in the order of drawing, are still a uniform sample while others are missing.

    Someone who has reviewed the run's failures has labelled the sample's failures too. The sign is that the labelled
    rows' verdicts are unlike the sample's. Then only the start of the sample counts, as far as it is mostly labelled.
    """
    size, seen = len(labelled), int(labelled.sum())
    if seen in (0, size) or not np.ptp(verdicts):
        return labelled
    error = math.sqrt(verdicts.var(ddof=1) * (1 / seen - 1 / size))
    if abs(verdicts[labelled].mean() - verdicts.mean()) <= _PICKED_Z * error:
        return labelled
    lengths = np.arange(1, size + 1)
    return labelled & (lengths <= lengths[np.cumsum(labelled) >= _MOSTLY * lengths].max(initial=0))


def _growth(distances: Floats, counts: Floats, unseen: float) -> float:
    """How fast a variance grows as its mean is raised: the third moment over the second.

    One imagined row, `unseen` above the mean, stands for the mistakes that the sample happened to miss. It keeps the
    interval open when every label agreed with the scorer, and counts for less as real mistakes are seen.
    """
    second = float(counts @ distances**2) + unseen**2
    return (float(counts @ distances**3) + unseen**3) / second if second else 0.0
