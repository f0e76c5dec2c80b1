"""MLflow's choice of the API through which a judge calls its model."""

from __future__ import annotations

from enum import StrEnum

from genai_nb.exceptions import InvalidInput


class ModelAPI(StrEnum):
    """The values of `model_api`. Judges here always use Chat Completions, so DECISIONS is refused."""

    DEFAULT = "default"
    CHAT_COMPLETIONS = "chat_completions"
    DECISIONS = "decisions"


def require_chat(model_api: str | None) -> None:
    if model_api not in (None, ModelAPI.DEFAULT, ModelAPI.CHAT_COMPLETIONS):
        raise InvalidInput(
            f"Judges call Chat Completions only, so model_api cannot be '{model_api}'. Leave it out, with a chat model."
        )
