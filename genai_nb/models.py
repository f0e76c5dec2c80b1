"""The two names that a script passed to `pyfunc.log_model` uses, at their place in MLflow."""

from genai_nb.pyfunc.model import ModelConfig, set_model

__all__ = ["ModelConfig", "set_model"]
