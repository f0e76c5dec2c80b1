"""Agreement beyond chance: Cohen's kappa from statsmodels and Krippendorff's alpha from NLTK, both slow to load."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from genai_nb.stats.intervals import Floats

MAX_LEVELS = 200
"""Both measures take time by the square of the distinct values, so more numbers than this are rounded to a grid."""
_IMAGINED_ROWS = 2


class Kappa(NamedTuple):
    value: float
    low: float
    high: float


def kappa(first: Sequence[Any], second: Sequence[Any], weights: Floats, *, numeric: bool) -> Kappa | None:
    """Cohen's kappa with its 95% interval; for numbers, weighted by squared distance.

    None when every value is the same, as chance alone then gives perfect agreement. The usual interval has no width
    when the two always agree, so it is widened to take in that of a table with two more rows spread over its cells.
    """
    from statsmodels.stats.inter_rater import cohens_kappa

    both = [*first, *second]
    levels, codes = np.unique(_coarse(both) if numeric else both, return_inverse=True)
    if len(levels) < 2:
        return None
    table = np.zeros((len(levels), len(levels)))
    np.add.at(table, tuple(codes.reshape(2, -1)), weights)
    distances = {"weights": levels, "wt": "quadratic"} if numeric else {}
    with np.errstate(invalid="ignore", divide="ignore"):  # in the test against zero, which is not used
        seen, padded = (cohens_kappa(table + extra / table.size, **distances) for extra in (0, _IMAGINED_ROWS))
    ends = [float(end) for end in (seen.kappa, seen.kappa_low, seen.kappa_upp, padded.kappa_low, padded.kappa_upp)]
    ends = [end for end in ends if not math.isnan(end)]
    return Kappa(float(seen.kappa), max(min(ends), -1.0), min(max(ends), 1.0))


def alpha(items: Sequence[Mapping[str, Hashable]], *, numeric: bool) -> float | None:
    """Krippendorff's alpha, nominal or interval, from each item's value by rater. None when it is undefined."""
    said = [(rater, item, value) for item, by in enumerate(items) if len(by) > 1 for rater, value in by.items()]
    values = [value for _, _, value in said]
    if len(set(values)) < 2:
        return None
    from nltk.metrics import AnnotationTask, binary_distance, interval_distance

    values = _coarse(values).tolist() if numeric else values
    triples = [(rater, item, value) for (rater, item, _), value in zip(said, values, strict=True)]
    return float(AnnotationTask(triples, interval_distance if numeric else binary_distance).alpha())


def _coarse(values: Sequence[Any]) -> Floats:
    numbers = np.array(values, float)
    if len(np.unique(numbers)) <= MAX_LEVELS:
        return numbers
    step = np.ptp(numbers) / (MAX_LEVELS - 1)
    return numbers.min() + np.round((numbers - numbers.min()) / step) * step
