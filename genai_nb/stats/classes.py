"""Precision, recall and F1 from a confusion matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


class ClassScore(NamedTuple):
    precision: float
    """NaN for a class that was never predicted."""
    recall: float
    f1: float
    support: int


def class_scores(counts: Counts) -> list[ClassScore]:
    """`counts` has a line for each expected class. Its columns start with the same classes, and may go on to others."""
    right, support = counts.diagonal(), counts.sum(axis=1)
    predicted = counts.sum(axis=0)[: len(counts)]
    parts = (
        right / np.where(predicted, predicted, np.nan),
        right / support,
        2 * right / (predicted + support),
        support,
    )
    return list(map(ClassScore._make, zip(*(part.tolist() for part in parts), strict=True)))


def average(scores: list[ClassScore], *, weighted: bool) -> ClassScore:
    """A precision that is undefined counts as 0, or an app could raise the average by never naming a hard class."""
    table = np.nan_to_num(np.array(scores, dtype=float))
    precision, recall, f1 = np.average(table[:, :3], axis=0, weights=table[:, 3] if weighted else None).tolist()
    return ClassScore(precision, recall, f1, int(table[:, 3].sum()))
