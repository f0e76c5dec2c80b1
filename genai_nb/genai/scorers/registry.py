"""Monitoring's names at MLflow's import path."""

from genai_nb.entities.monitoring import ScorerSamplingConfig, ScorerStatus
from genai_nb.genai.monitoring.registry import delete_scorer, get_scorer, list_scorer_versions, list_scorers

__all__ = [
    "ScorerSamplingConfig",
    "ScorerStatus",
    "delete_scorer",
    "get_scorer",
    "list_scorer_versions",
    "list_scorers",
]
