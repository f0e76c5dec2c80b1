"""What MLflow has and genai_nb leaves out on purpose, and what to use in its place."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Feature(NamedTuple):
    """One of MLflow's features that is left out."""

    subject: str
    instead: str
    names: str
    """Dotted paths from the package, in which `*` stands for any text. A parameter is written `function(name)`."""


FEATURES = (
    Feature(
        "Databricks, Unity Catalog and tracking servers",
        "Everything is in one SQLite file, which set_tracking_uri chooses. Other machines report over OpenTelemetry.",
        """login doctor *_workspace *_workspaces *_workspace_store_uri get_registry_uri set_registry_uri
        tracking.*_registry_uri genai.databricks tracing.*_trace_location tracing.*databricks* *.Databricks
        entities.*UnityCatalog entities.*UCSchemaLocation entities.*InferenceTableLocation entities.Workspace*
        entities.TraceArchivalConfig set_experiment(trace_location) create_experiment(trace_location)
        set_agent(trace_location) search_traces(sql_warehouse_id) MlflowClient(*_uri)""",
    ),
    Feature(
        "classic models and their registry",
        "Evaluate any function with evaluate(data, scorers, predict_fn), and package it with pyfunc.log_model.",
        """catboost diffusers h2o johnsnowlabs keras lightgbm onnx paddle pmdarima prophet pyspark pytorch rfunc
        sentence_transformers shap sklearn spacy spark statsmodels tensorflow transformers xgboost metrics projects run
        register_model import_checkpoints validate_evaluation_results models.evaluate models.evaluation
        *_model_version *_model_versions *_model_version_* *_registered_model* MlflowClient.get_latest_versions
        entities.model_registry.RegisteredModel* entities.model_registry.ModelVersion*
        anthropic.*_model dspy.*_model langchain.*_model llama_index.*_model openai.*_model
        evaluate(model) evaluate(model_type) evaluate(targets) evaluate(predictions) evaluate(dataset_path)
        evaluate(feature_names) evaluate(evaluator*) evaluate(extra_metrics) evaluate(custom_artifacts)
        evaluate(env_manager) evaluate(model_config) evaluate(inference_params)""",
    ),
    Feature(
        "the MCP and skill registries",
        "Keep those in your repository. register_prompt versions text, and set_active_model an app.",
        """genai.*mcp_* genai.*skill* genai.pull genai.Skill* genai.*Source entities.MCP* entities.Skill*
        entities.ConnectOptionSettings entities.GitSource entities.MlflowSource entities.OCISource entities.ZipSource
        MlflowClient.*_mcp_* MlflowClient.*_skill*""",
    ),
    Feature(
        "the AI gateway and deployments",
        "Name a provider's model, such as 'openai:/gpt-4.1-mini', with base_url= for a proxy. max_cost is the budget.",
        """gateway deployments entities.Gateway* entities.Budget* entities.Fallback* entities.Guardrail*
        entities.RoutingStrategy""",
    ),
    Feature(
        "artifacts",
        "Use log_params or set_tag for small values, and result.export(path) for an evaluation's rows.",
        """artifacts Image entities.FileInfo get_artifact_uri flush_artifact_async_logging *_artifact *_artifacts
        *log_dict *log_figure *log_image *log_stream *log_table *log_text *load_table""",
    ),
    Feature(
        "the inputs and outputs of runs",
        "Pass a dataset from create_dataset to evaluate, which records its name and version.",
        """data log_input *log_inputs *log_outputs entities.Dataset entities.DatasetInput entities.InputTag
        entities.RunInputs entities.RunOutputs entities.LoggedModelInput entities.LoggedModelOutput
        log_metric(dataset*) log_metrics(dataset) search_logged_models(datasets)""",
    ),
    Feature("system metrics", "Every trace records its time, tokens and cost.", "*system_metrics*"),
    Feature(
        "webhooks of the registry",
        "A registered scorer's add_alert can call a webhook.",
        "entities.Webhook* MlflowClient.*_webhook*",
    ),
    Feature(
        "autolog for other libraries",
        "Use the library's OpenTelemetry instrumentation, and give its tracer provider a genai_nb.SpanProcessor.",
        """ag2 agno autogen bedrock crewai groq haystack mistral otel semantic_kernel smolagents strands txtai
        tracing.get_bridged_tracer_provider""",
    ),
    Feature(
        "the agent classes and their server",
        "Package a function or a PythonModel with pyfunc.log_model, and serve it with the genai-nb command.",
        """pyfunc.ChatModel pyfunc.ChatAgent pyfunc.ResponsesAgent types.agent types.chat types.responses
        genai.agent_server""",
    ),
    Feature(
        "scorers from other libraries than ragas and DeepEval",
        "Call the library's metric inside a function with @scorer.",
        "genai.scorers.google_adk genai.scorers.guardrails genai.scorers.phoenix genai.scorers.trulens",
    ),
    Feature(
        "the optimizers of judges",
        "Call judge.align(traces) with no optimizer, or subclass AlignmentOptimizer.",
        "genai.judges.optimizers.GEPA* genai.judges.optimizers.MemAlign* genai.judges.optimizers.SIMBA*",
    ),
    Feature(
        "the prompt optimizer that MLflow has retired",
        "Call genai.optimize_prompts with a GepaPromptOptimizer or a MetaPromptOptimizer.",
        "*.optimize_prompt genai.optimize.LLMParams genai.optimize.OptimizerConfig",
    ),
    Feature("review queues", "Use create_labeling_session, or label(result).", "genai.review_queues"),
    Feature("the agent tester", "Pass a ConversationSimulator to evaluate.", "genai.test_agent genai.agent_tester"),
    Feature(
        "session hierarchies",
        "A conversation is the traces that share a session id, and evaluate(group_by=) groups rows further.",
        "genai.set_session_hierarchy",
    ),
    Feature(
        "the deletion of experiments, traces and app versions",
        "delete_run hides a run, and prune_traces removes the old traces that nothing needs.",
        """delete_experiment restore_experiment MlflowClient.delete_experiment MlflowClient.restore_experiment
        MlflowClient.delete_traces MlflowClient.delete_logged_model""",
    ),
    Feature(
        "app versions and prompts that are not ready yet",
        "create_external_model and register_prompt each make a whole one in one call.",
        """initialize_logged_model *finalize_logged_model entities.LoggedModelStatus MlflowClient.create_prompt""",
    ),
    Feature(
        "the editing of what a run has used",
        "A trace belongs to the run in which it starts, and to each evaluation that gets it as data.",
        """MlflowClient.link_traces_to_run MlflowClient.unlink_traces_from_run MlflowClient.detach_prompt_from_run
        start_span(run_id) start_trace(run_id)""",
    ),
    Feature(
        "the display of every new trace",
        "Put a trace, or search_traces(return_type='list'), last in a cell to show it.",
        "tracing.enable_notebook_display",
    ),
)


def explain(path: str) -> str | None:
    """Why there is nothing at this path, or None if it is no feature that is left out."""
    from fnmatch import fnmatchcase

    if path.rpartition(".")[2].startswith("_"):
        return None
    for feature in FEATURES:
        if any(fnmatchcase(path, pattern) for pattern in feature.names.split()):
            return f"genai_nb has no {path}, as it leaves out {feature.subject}. {feature.instead}"
    return None


def explains_arguments(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function say why it lacks one of MLflow's parameters. None, which is their default, is accepted."""
    code = function.__code__
    own = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    name = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        if own.issuperset(kwargs):
            return function(*args, **kwargs)
        for parameter in kwargs.keys() - own:
            explanation = explain(f"{name}({parameter})")
            if explanation and kwargs.pop(parameter) is not None:
                raise TypeError(explanation)
        return function(*args, **kwargs)

    return checked
