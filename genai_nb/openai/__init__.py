"""Traces the calls that an app makes through the `openai` SDK."""

from genai_nb.openai.patches import autolog

__all__ = ["autolog"]
