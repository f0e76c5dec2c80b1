"""Which run's outputs people prefer: the result of a blind A/B session."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from genai_nb.entities.labeling import SessionInfo
from genai_nb.genai.labeling import sides
from genai_nb.stats import paired
from genai_nb.store import Store, label_responses, runs


@dataclass(frozen=True, repr=False)
class HumanPreference:
    """Wins and losses are the candidate's. A pair counts once, for the side that more of its reviewers chose."""

    baseline: str
    candidate: str
    wins: int
    ties: int
    losses: int
    identical: int
    """Pairs whose outputs are the same. Nobody is asked about them, and they are in none of the other figures."""
    more_app_errors: bool
    """Whether the candidate crashed more often, in which case it never comes out as better."""

    def __repr__(self) -> str:
        counts = f"{self.wins:,} won, {self.ties:,} tied, {self.losses:,} lost"
        if self.interval is None:
            return f"{self.candidate} against {self.baseline}: no pair has been labelled yet"
        rate = f"win rate {self.win_rate:.0%}, 95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%}"
        return f"{self.candidate} against {self.baseline}: {counts} ({rate}): {self.verdict}"

    @property
    def n(self) -> int:
        return self.wins + self.ties + self.losses

    @property
    def win_rate(self) -> float | None:
        """The share of the pairs that the candidate won, with a tie as half a win. Equal runs have 0.5."""
        return (self.wins + self.ties / 2) / self.n if self.n else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `win_rate`, worked out as it is for a judge's choices."""
        if not self.n:
            return None
        low, high = paired.rate_interval(np.repeat([1.0, 0.0, -1.0], [self.wins, self.ties, self.losses]))
        return (1 + low) / 2, (1 + high) / 2

    @property
    def p_value(self) -> float:
        """Of the exact sign test on wins and losses."""
        return paired.mcnemar(self.losses, self.wins)

    @property
    def verdict(self) -> str:
        """The candidate is "better", "worse", or "unclear" when chance could explain the difference."""
        if self.p_value >= paired.ALPHA:
            return "unclear"
        return "worse" if self.losses > self.wins else "unclear" if self.more_app_errors else "better"


def count(store: Store, info: SessionInfo, reviewer: str | None = None) -> HumanPreference:
    """Of one reviewer's choices, or of everyone's."""
    leads: Counter[int] = Counter()
    for position, _, answers in label_responses.submitted(store, info.key, reviewer):
        leads[position] += sides.LEADS[answers.values[sides.QUESTION]]
    signs = Counter((lead > 0) - (lead < 0) for lead in leads.values())
    baseline, candidate = (runs.info(store, run_id).run_name for run_id in info.settings["pairs"])
    about = (info.settings["identical"], info.settings["more_app_errors"])
    return HumanPreference(baseline, candidate, signs[1], signs[0], signs[-1], *about)
