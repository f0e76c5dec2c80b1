"""A run's scores for each value of a row tag or an input field."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genai_nb.entities.scores import ScoreSummary
from genai_nb.exceptions import InvalidInput
from genai_nb.store import Store, summaries

MAX_SLICES = 40


@dataclass(slots=True)
class Slice:
    value: str | None
    rows: int
    scores: dict[str, ScoreSummary]


def field_named(by: str, fields: Sequence[str]) -> str:
    for field in (by, f"tags.{by}", f"inputs.{by}"):
        if field in fields:
            return field
    raise InvalidInput(f"No row tag or input field is called {by!r}. This run has {', '.join(fields) or 'none'}.")


def worst_first(store: Store, run: int, groups: dict[str | None, list[int]], names: Sequence[str]) -> list[Slice]:
    """The largest groups, ordered by the first of the scores in `names`."""
    columns = [summaries.column(store, run, name) for name in names]
    repeats = columns[0].repeats if columns else 1
    found = []
    for value, positions in heapq.nlargest(MAX_SLICES, groups.items(), key=lambda group: len(group[1])):
        rows = np.unique(np.array(positions) // repeats)
        calls = (rows[:, None] * repeats + np.arange(repeats)).ravel()
        found.append(Slice(value, len(rows), {column.name: column.take(calls).summarize() for column in columns}))
    return sorted(found, key=lambda one: _goodness(one.scores[names[0]])) if names else found


def _goodness(score: ScoreSummary) -> float:
    if score.mean is None:
        return np.inf
    return -score.mean if score.greater_is_better is False else score.mean
