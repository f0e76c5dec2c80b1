"""Scores an app's live traces with the scorers of its evaluations, and alerts when a score crosses a threshold."""
