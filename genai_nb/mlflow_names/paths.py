"""Where the things at MLflow's import paths are here. Every path is relative to the package.

A key is one of MLflow's modules. Its value says which module of ours has which of its names: `Theirs=Ours` is a name
that differs, and `*` stands for the whole of that module's `__all__`. A key that has no file becomes a module. A key
that has one must call `mlflow_names.extend` to get these names, and is listed even with none so that it is an attribute
of its parent without an import.
"""

_PROMPTS = {"entities": "Prompt PromptVersion", "entities.model_config": "PromptModelConfig"}

PATHS: dict[str, dict[str, str]] = {
    "": {
        "tracing": "context",
        "tracing.destination": "flush_async_logging=flush_trace_async_logging",
        "tracking.runs": "ActiveRun",
        "tracking.versions": "ActiveModel",
    },
    "client": {},
    "entities": {
        "entities.dataset": "DatasetRecord",
        "entities.trace": "MlflowExperimentLocation=ExperimentLocation TraceLocation",
    },
    "entities.assessment": {},
    "entities.assessment_error": {"entities": "AssessmentError"},
    "entities.assessment_source": {"entities": "AssessmentSource AssessmentSourceType"},
    "entities.dataset_record": {"entities.dataset": "DatasetRecord"},
    "entities.experiment": {"entities": "Experiment"},
    "entities.issue": {},
    "entities.logged_model": {"entities": "LoggedModel"},
    "entities.metric": {"entities": "Metric"},
    "entities.model_registry": _PROMPTS,
    "entities.model_registry.prompt": {"entities": "Prompt"},
    "entities.model_registry.prompt_version": {
        "entities": "PromptVersion",
        "entities.model_config": "PromptModelConfig",
    },
    "entities.param": {"entities": "Param"},
    "entities.run_data": {"entities": "RunData"},
    "entities.run_info": {"entities": "RunInfo"},
    "entities.run_status": {"entities": "RunStatus"},
    "entities.run_tag": {"entities": "RunTag"},
    "entities.span_event": {"entities": "SpanEvent"},
    "entities.span_log_level": {"entities": "SpanLogLevel"},
    "entities.span_status": {"entities": "SpanStatus SpanStatusCode"},
    "entities.trace_data": {"entities": "TraceData"},
    "entities.trace_info": {"entities": "TraceInfo"},
    "entities.trace_location": {"entities.trace": "MlflowExperimentLocation=ExperimentLocation TraceLocation"},
    "entities.trace_state": {"entities": "TraceState"},
    "entities.trace_status": {"entities": "TraceStatus=TraceState"},
    "entities.view_type": {"entities": "ViewType"},
    "genai.datasets.evaluation_dataset": {"genai.datasets": "EvaluationDataset"},
    "genai.evaluation": {"genai": "compare_evaluations evaluate to_predict_fn"},
    "genai.evaluation.base": {"genai": "evaluate to_predict_fn"},
    "genai.evaluation.entities": {"genai": "EvaluationResult"},
    "genai.issues": {},
    "genai.judges.base": {},
    "genai.judges.builtin": {
        "genai.judges": "CategoricalRating is_context_relevant is_context_sufficient is_correct is_grounded is_safe"
        " is_tool_call_correct is_tool_call_efficient meets_guidelines"
    },
    "genai.judges.instructions_judge": {"genai.judges.instructions": "InstructionsJudge"},
    "genai.judges.optimizers": {},
    "genai.judges.utils": {"genai.judges": "CategoricalRating", "llm.defaults": "get_default_model=default_model"},
    "genai.optimize": {},
    "genai.optimize.optimizers": {},
    "genai.optimize.types": {},
    "genai.prompts": _PROMPTS,
    "genai.scheduled_scorers": {"genai": "ScorerScheduleConfig"},
    "genai.scorers.base": {
        "genai.scorers": "ScorerSamplingConfig ScorerStatus make_scorer_ensemble",
        "genai.scorers.ensemble": "EnsembleScorer",
        "genai.scoring.scorer": "ScorerKind",
    },
    "genai.scorers.builtin_scorers": {"genai.scorers": "*", "genai.scoring.builtin": "BuiltInScorer=BuiltinScorer"},
    "genai.scorers.deepeval": {},
    "genai.scorers.ragas": {},
    "genai.scorers.registry": {},
    "pytest": {},
    "tracing.assessment": {
        "": "delete_assessment get_assessment log_assessment log_expectation log_feedback log_issue"
        " override_feedback update_assessment"
    },
    "tracing.constant": {},
    "tracing.destination": {"entities.trace": "MlflowExperiment=ExperimentLocation"},
    "tracing.fluent": {
        "": "add_trace delete_trace_tag get_active_trace_id get_current_active_span get_last_active_trace_id get_trace"
        " log_trace search_sessions search_traces set_trace_tag start_span start_span_no_context trace"
        " update_current_trace"
    },
    "tracing.provider": {
        "tracing": "disable enable reset set_destination",
        "tracing.settings": "is_tracing_enabled=is_enabled",
    },
    "tracing.utils": {"tracing": "set_span_chat_tools"},
    "tracking": {"": "MlflowClient get_tracking_uri is_tracking_uri_set set_tracking_uri"},
    "tracking.client": {"": "MlflowClient"},
    "tracking.fluent": {"": "*", "tracking.runs": "ActiveRun"},
    "types": {},
    "types.llm": {"entities.chat": "*"},
}
