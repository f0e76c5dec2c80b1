"""Brings in an MLflow tracking database."""

from genai_nb.interop.mlflow_db.api import import_mlflow

__all__ = ["import_mlflow"]
