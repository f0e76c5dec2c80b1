"""Draws rows at random, in an order that does not depend on how many: a larger sample starts with the smaller one."""

from __future__ import annotations

import numbers
import random
from typing import TYPE_CHECKING, Any, NamedTuple

from genai_nb.entities.labeling import Item
from genai_nb.exceptions import InvalidInput
from genai_nb.genai.evaluation.result import EvaluationResult
from genai_nb.store import pairs

if TYPE_CHECKING:
    from genai_nb.genai.comparison.matchup import Matchup


class Call(NamedTuple):
    position: int
    trace: int


class Draw(NamedTuple):
    items: list[Item]
    population: int
    positions: list[list[int]]
    """For each run, the calls that were drawn. Empty unless they are a uniform sample."""


class Dice:
    """Without a seed, `subject` is the seed, so that running a cell again draws the same rows."""

    def __init__(self, sample: Any, seed: Any, subject: str) -> None:
        if sample is not None and not (is_whole(sample) and sample > 0):
            raise InvalidInput(f"`sample` must be a number of rows, 1 or more, not {sample!r}.")
        if seed is not None and not is_whole(seed):
            raise InvalidInput(f"`seed` must be a whole number, not {seed!r}.")
        self.size = None if sample is None else int(sample)
        self.random = random.Random(subject if seed is None else int(seed))

    def order(self, population: int) -> list[int]:
        indexes = list(range(population))
        self.random.shuffle(indexes)
        return indexes[: self.size]


def from_traces(keys: list[int], dice: Dice) -> Draw:
    """Someone chose these, so they stand for no run. Unless they are sampled, they keep their order."""
    order = range(len(keys)) if dice.size is None else dice.order(len(keys))
    return Draw([Item(keys[index]) for index in order], len(keys), [])


def from_run(result: EvaluationResult, dice: Dice) -> Draw:
    rows = list(_calls(result).values())
    drawn = [dice.random.choice(rows[index]) for index in dice.order(len(rows))]
    return Draw([Item(call.trace) for call in drawn], len(rows), [[call.position for call in drawn]])


def from_pairs(matchup: Matchup, dice: Dice) -> Draw:
    """Both outputs of each drawn row, one after the other in either order; or as one item, if they are the same."""
    rows = _paired_calls(matchup)
    drawn, items = [], []
    for index in dice.order(len(rows)):
        drawn.append([dice.random.choice(calls) for calls in rows[index]])
        dice.random.shuffle(both := [call.trace for call in drawn[-1]])
        items.append(both)
    same = _alike(matchup, items)
    return Draw(
        [
            item
            for (first, second), alike in zip(items, same, strict=True)
            for item in ([Item(first, None if first == second else second)] if alike else [Item(first), Item(second)])
        ],
        len(rows),
        [[pair[side].position for pair in drawn] for side in (0, 1)],
    )


def blind_pairs(matchup: Matchup, dice: Dice) -> tuple[Draw, int]:
    """Rows whose outputs differ, and how many do not. No seed decides the sides, so nobody can work them out."""
    rows = [[calls[0].trace for calls in row] for row in _paired_calls(matchup)]
    differing = [row for row, alike in zip(rows, _alike(matchup, rows), strict=True) if not alike]
    coin = random.SystemRandom()
    items = [
        Item(differing[index][0], differing[index][1], coin.random() < 0.5) for index in dice.order(len(differing))
    ]
    return Draw(items, len(differing), []), len(rows) - len(differing)


def _calls(result: EvaluationResult) -> dict[int, list[Call]]:
    """The finished calls of each row of data."""
    evaluation, rows = result.evaluation, dict[int, list[Call]]()
    stored = pairs.identities(result.store, evaluation.key)
    for call in sorted(map(Call, stored.positions, stored.traces)):
        rows.setdefault(call.position // evaluation.repeats, []).append(call)
    return rows


def _paired_calls(matchup: Matchup) -> list[tuple[list[Call], list[Call]]]:
    before, after = (_calls(side.result) for side in matchup.sides)
    return [(before[a], after[b]) for a, b in zip(*(rows.tolist() for rows in matchup.pairing.rows), strict=True)]


def _alike(matchup: Matchup, traces: list[list[int]]) -> list[bool]:
    calls = pairs.calls(matchup.baseline.store, [key for pair in traces for key in pair])
    texts = [(call.inputs, call.outputs) for call in calls]
    return [first == second for first, second in zip(texts[::2], texts[1::2], strict=True)]


def is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
