"""Where a trace goes, at MLflow's import path."""

from genai_nb.entities.trace import ExperimentLocation as MlflowExperimentLocation
from genai_nb.entities.trace import TraceLocation

__all__ = ["MlflowExperimentLocation", "TraceLocation"]
