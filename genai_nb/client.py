"""`MlflowClient`, for programs that name their run, trace or store in each call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from genai_nb import store
from genai_nb.entities import (
    Link,
    LiveSpan,
    Metric,
    Param,
    Prompt,
    PromptVersion,
    Run,
    RunTag,
    SpanType,
    Trace,
    TraceList,
    ViewType,
)
from genai_nb.entities.prompt import add_links, read_links
from genai_nb.exceptions import InvalidInput, NotFound
from genai_nb.genai.datasets import catalog
from genai_nb.genai.prompts import registry
from genai_nb.mlflow_names.left_out import explain, explains_arguments
from genai_nb.store.tracking import metric_history
from genai_nb.store.tracking import runs as stored_runs
from genai_nb.store.versions import lineage
from genai_nb.tracing import recording, spans, traces
from genai_nb.tracking import experiments, run_logging, runs, search, versions
from genai_nb.tracking.arguments import checked_limit
from genai_nb.values import keys, references
from genai_nb.values.json import clean_strings


class Page(list[Any]):
    """Some of a search's results. `token` is the `page_token` for the next ones, and None after the last."""

    token: str | None = None

    def to_list(self) -> list[Any]:
        """The results as a plain list."""
        return list(self)


class TracePage(Page, TraceList):
    """A page of traces, which a notebook shows as a table."""


def _page(find: Callable[[int | None], Any], size: int | None, token: str | None, kind: type[Page] = Page) -> Page:
    """One page of what `find` gives for a limit. A token counts the results that came before it."""
    if token and not str(token).isdecimal():
        raise InvalidInput(f"`page_token` must be the `token` of an earlier page, not {token!r}.")
    start, size = int(token or 0), checked_limit(size)
    if size is None:
        return kind(find(None)[start:])
    found = find(start + size + 1)
    page = kind(found[start : start + size])
    if size and len(found) > start + size:
        page.token = str(start + size)
    return page


def _on_own_store(function: Callable[..., Any], *, is_method: bool = False) -> Callable[..., Any]:
    """Make a method that calls `function` with the client's store as the current one."""

    @functools.wraps(function)
    def method(client: MlflowClient, *args: Any, **kwargs: Any) -> Any:
        with store.using(client.store):
            return function(client, *args, **kwargs) if is_method else function(*args, **kwargs)

    return method


_method = functools.partial(_on_own_store, is_method=True)


class MlflowClient:
    """The top-level functions as methods, bound to one store. Searches give lists, a page at a time if you ask."""

    @explains_arguments
    def __init__(self, tracking_uri: str | None = None) -> None:
        self.store = store.at(experiments.path_of(tracking_uri)) if tracking_uri else store.current()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(explain(f"MlflowClient.{name}") or f"'MlflowClient' object has no attribute {name!r}")

    @property
    def tracking_uri(self) -> str:
        """The address of its file, as `get_tracking_uri` gives it."""
        with store.using(self.store):
            return experiments.get_tracking_uri()

    # Experiments

    create_experiment = _on_own_store(experiments.create_experiment)
    get_experiment = _on_own_store(experiments.get_experiment)
    get_experiment_by_name = _on_own_store(experiments.get_experiment_by_name)
    rename_experiment = _on_own_store(experiments.rename_experiment)

    @_method
    def search_experiments(
        self,
        view_type: ViewType | int = ViewType.ACTIVE_ONLY,
        max_results: int | None = None,
        filter_string: str | None = None,
        order_by: Sequence[str] | None = None,
        page_token: str | None = None,
    ) -> Page:
        """Like `genai_nb.search_experiments`."""
        find = functools.partial(experiments.search_experiments, view_type, filter_string=filter_string)
        return _page(lambda limit: find(limit, order_by=order_by), max_results, page_token)

    @_method
    def set_experiment_tag(self, experiment_id: str, key: str, value: Any) -> None:
        """Set or replace a tag of the experiment with this id."""
        experiments.change_tags(experiment_id, clean_strings({key: value}))

    @_method
    def delete_experiment_tag(self, experiment_id: str, key: str) -> None:
        """Remove a tag from an experiment, if it has it."""
        experiments.change_tags(experiment_id, {key: None})

    # Runs

    get_run = _on_own_store(runs.get_run)
    get_parent_run = _on_own_store(runs.get_parent_run)
    delete_run = _on_own_store(runs.delete_run)
    restore_run = _on_own_store(runs.restore_run)

    @_method
    def search_runs(
        self,
        experiment_ids: Sequence[str],
        filter_string: str = "",
        run_view_type: ViewType | int | str = ViewType.ACTIVE_ONLY,
        max_results: int | None = None,
        order_by: Sequence[str] | None = None,
        page_token: str | None = None,
        **options: Any,
    ) -> Page:
        """Like `genai_nb.search_runs`, as a list of `Run`."""
        find = functools.partial(
            search.search_runs, experiment_ids, filter_string, run_view_type, output_format="list", **options
        )
        return _page(lambda limit: find(max_results=limit, order_by=order_by), max_results, page_token)

    @_method
    def create_run(
        self,
        experiment_id: str,
        tags: Mapping[str, Any] | None = None,
        run_name: str | None = None,
        *,
        start_time: int | None = None,
    ) -> Run:
        """Start a run without making it the active one. `set_terminated` ends it. `start_time` is in milliseconds."""
        run_id = runs.create_run(experiment_id, run_name, clean_strings(tags or {})).run_id
        stored_runs.set_times(self.store, run_id, start_ms=start_time)
        return runs.get_run(run_id)

    def set_terminated(self, run_id: str, status: str | None = None, end_time: int | None = None) -> None:
        """End a run as "FINISHED", which is the default, "FAILED" or "KILLED". `end_time` is in milliseconds."""
        stored_runs.set_status(self.store, run_id, runs.checked_status(status or "FINISHED"))
        stored_runs.set_times(self.store, run_id, end_ms=end_time)

    @_method
    def update_run(self, run_id: str, status: str | None = None, name: str | None = None) -> None:
        """Change a run's status, its name or both."""
        if status is not None:
            self.set_terminated(run_id, status)
        if name is not None:
            runs.rename_run(run_id, name)

    @_method
    def log_param(self, run_id: str, key: str, value: Any, synchronous: bool | None = None) -> None:
        """Like `genai_nb.log_param`, for the run with this id. It is always synchronous."""
        run_logging.log_params({key: value}, run_id=run_id)

    @_method
    @explains_arguments
    def log_metric(
        self,
        run_id: str,
        key: str,
        value: float,
        timestamp: int | None = None,
        step: int | None = None,
        synchronous: bool | None = None,
        *,
        model_id: str | None = None,
    ) -> None:
        """Like `genai_nb.log_metric`, for the run with this id. `timestamp` is in milliseconds."""
        run_logging.log_metric(key, value, step, timestamp=timestamp, run_id=run_id, model_id=model_id)

    @_method
    def log_batch(
        self,
        run_id: str,
        metrics: Iterable[Metric] = (),
        params: Iterable[Param] = (),
        tags: Iterable[RunTag] = (),
        synchronous: bool | None = None,
    ) -> None:
        """Log metrics, parameters and tags together: all of them, or none if one is refused."""
        with self.store.write():
            for param in params:
                self.log_param(run_id, param.key, param.value)
            for tag in tags:
                self.set_tag(run_id, tag.key, tag.value)
            for metric in metrics:
                self.log_metric(
                    run_id, metric.key, metric.value, metric.timestamp, metric.step, model_id=metric.model_id
                )

    def get_metric_history(self, run_id: str, key: str) -> list[Metric]:
        """Every value that `log_metric` gave this key, oldest first."""
        return metric_history.read(self.store, run_id, key)

    def set_tag(self, run_id: str, key: str, value: Any, synchronous: bool | None = None) -> None:
        """Set or replace a tag of the run with this id. It is always synchronous."""
        stored_runs.set_tags(self.store, run_id, clean_strings(run_logging.with_checked_keys({key: value})))

    def delete_tag(self, run_id: str, key: str) -> None:
        """Remove a tag from a run, if it has it."""
        stored_runs.set_tags(self.store, run_id, {key: None})

    # Traces

    set_trace_tag = _on_own_store(traces.set_trace_tag)
    delete_trace_tag = _on_own_store(traces.delete_trace_tag)

    @_method
    def get_trace(
        self, trace_id: str, display: bool = True, flush: bool = False, *, silent: bool = False
    ) -> Trace | None:
        """Like `genai_nb.get_trace`. A trace shows only as the last value of a cell, whatever `display` says."""
        return traces.get_trace(trace_id, silent)

    @_method
    def search_traces(
        self,
        experiment_ids: Sequence[str] | None = None,
        filter_string: str | None = None,
        max_results: int | None = None,
        order_by: Sequence[str] | None = None,
        page_token: str | None = None,
        **options: Any,
    ) -> Page:
        """Like `genai_nb.search_traces`, as a list of `Trace`."""
        find = functools.partial(traces.search_traces, experiment_ids, filter_string, return_type="list", **options)
        return _page(lambda limit: find(max_results=limit, order_by=order_by), max_results, page_token, TracePage)

    @_method
    @explains_arguments
    def start_trace(
        self,
        name: str,
        span_type: str = SpanType.UNKNOWN,
        inputs: Any = None,
        attributes: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        experiment_id: str | None = None,
        start_time_ns: int | None = None,
        *,
        links: Sequence[Link] | None = None,
    ) -> LiveSpan:
        """Open the root span of a new trace, which does not become the current span. `end_trace` closes it."""
        return spans.start_span_no_context(
            name, span_type, None, inputs, attributes, tags, None, experiment_id, start_time_ns, links=links
        )

    def start_span(
        self,
        name: str,
        trace_id: str,
        parent_id: str,
        span_type: str = SpanType.UNKNOWN,
        inputs: Any = None,
        attributes: Mapping[str, Any] | None = None,
        start_time_ns: int | None = None,
        links: Sequence[Link] | None = None,
    ) -> LiveSpan:
        """Open a span under `parent_id`, in a trace that this process has open. `end_span` closes it."""
        parent = _open_span(trace_id, parent_id)
        if not isinstance(parent, recording.RecordedSpan):
            return recording.unrecorded(name, span_type)
        return spans.start_span_no_context(
            name, span_type, parent, inputs, attributes, start_time_ns=start_time_ns, links=links
        )

    def end_span(
        self,
        trace_id: str,
        span_id: str | None,
        outputs: Any = None,
        attributes: Mapping[str, Any] | None = None,
        status: str = "OK",
        end_time_ns: int | None = None,
    ) -> None:
        """Close a span from `start_span`."""
        _open_span(trace_id, span_id).end(outputs, attributes, status, end_time_ns)

    def end_trace(
        self,
        trace_id: str,
        outputs: Any = None,
        attributes: Mapping[str, Any] | None = None,
        status: str = "OK",
        end_time_ns: int | None = None,
    ) -> None:
        """Close the root span of a trace from `start_trace`, and so store the trace."""
        self.end_span(trace_id, None, outputs, attributes, status, end_time_ns)

    # Prompts

    register_prompt = _on_own_store(registry.register_prompt)
    load_prompt = _on_own_store(registry.load_prompt)
    delete_prompt = _on_own_store(registry.delete_prompt)
    delete_prompt_version = _on_own_store(registry.delete_prompt_version)
    set_prompt_alias = _on_own_store(registry.set_prompt_alias)
    delete_prompt_alias = _on_own_store(registry.delete_prompt_alias)
    set_prompt_tag = _on_own_store(registry.set_prompt_tag)
    delete_prompt_tag = _on_own_store(registry.delete_prompt_tag)
    set_prompt_version_tag = _on_own_store(registry.set_prompt_version_tag)
    delete_prompt_version_tag = _on_own_store(registry.delete_prompt_version_tag)

    def create_prompt_version(
        self,
        name: str,
        template: Any,
        description: str | None = None,
        tags: Mapping[str, Any] | None = None,
        response_format: Any = None,
        model_config: Any = None,
    ) -> PromptVersion:
        """`register_prompt`, with `description` as the commit message."""
        return self.register_prompt(name, template, description, tags, response_format, model_config)

    def get_prompt(self, name: str) -> Prompt | None:
        """The prompt of this name, with its tags and aliases, or None."""
        return next((prompt for prompt in self.search_prompts() if prompt.name == name), None)

    @_method
    def get_prompt_version(self, name: str, version: int | str) -> PromptVersion:
        """One version of a prompt. Unlike `load_prompt`, reading it links it to no trace or run."""
        return registry.read_version(references.parse(name, registry.SCHEME, version))

    @_method
    def get_prompt_version_by_alias(self, name: str, alias: str) -> PromptVersion:
        """Like `get_prompt_version`, for the version that an alias points to."""
        return registry.read_version(references.parse(f"{name}@{alias}", registry.SCHEME))

    @_method
    def parse_prompt_uri(self, uri: str) -> tuple[str, str]:
        """The name and the number of the version that an address such as "prompts:/qa@prod" means now."""
        found = registry.read_version(references.parse(uri, registry.SCHEME))
        return found.name, str(found.version)

    @_method
    def search_prompts(
        self,
        filter_string: str | None = None,
        max_results: int | None = None,
        page_token: str | None = None,
        order_by: Sequence[str] | None = None,
    ) -> Page:
        """Like `genai_nb.search_prompts`."""
        return _page(lambda limit: registry.search_prompts(filter_string, limit, order_by), max_results, page_token)

    @_method
    def search_prompt_versions(self, name: str, max_results: int | None = None, page_token: str | None = None) -> Page:
        """Every version of a prompt, highest first."""
        return _page(lambda _: registry.search_prompt_versions(name), max_results, page_token)

    def link_prompt_version_to_run(self, run_id: str, prompt: str | PromptVersion) -> None:
        """Note that a run used a prompt, which is a version or its address."""
        name, version = self.parse_prompt_uri(getattr(prompt, "uri", prompt))
        lineage.link_run(self.store, self.get_run(run_id).info.run_id, [(name, int(version))])

    def link_prompt_version_to_model(self, name: str, version: int | str, model_id: str) -> None:
        """Note that an app version uses a prompt."""
        used = (name, self.get_prompt_version(name, version).version)
        tag = add_links(self.get_logged_model(model_id).tags.get(keys.LINKED_PROMPTS), [used])
        self.set_logged_model_tags(model_id, {keys.LINKED_PROMPTS: tag})

    def link_prompt_versions_to_trace(self, prompt_versions: Iterable[PromptVersion], trace_id: str) -> None:
        """Note that a trace used these prompts."""
        if (trace := self.get_trace(trace_id, silent=True)) is None:
            raise NotFound(f"There is no trace {trace_id!r} in {self.store.path}.")
        used = [(prompt.name, prompt.version) for prompt in prompt_versions]
        self.set_trace_tag(trace_id, keys.LINKED_PROMPTS, add_links(trace.info.tags.get(keys.LINKED_PROMPTS), used))

    def list_logged_prompts(self, run_id: str) -> list[PromptVersion]:
        """The prompt versions that a run used."""
        links = read_links(self.get_run(run_id).data.tags.get(keys.LINKED_PROMPTS))
        return [self.get_prompt_version(name, version) for name, version in links]

    # Datasets

    create_dataset = _on_own_store(catalog.create_dataset)
    set_dataset_tags = _on_own_store(catalog.set_dataset_tags)
    delete_dataset_tag = _on_own_store(catalog.delete_dataset_tag)
    add_dataset_to_experiments = _on_own_store(catalog.add_dataset_to_experiments)
    remove_dataset_from_experiments = _on_own_store(catalog.remove_dataset_from_experiments)

    @_method
    def get_dataset(self, dataset_id: str) -> Any:
        """The `EvaluationDataset` with this id."""
        return catalog.get_dataset(dataset_id=dataset_id)

    @_method
    def delete_dataset(self, dataset_id: str) -> None:
        """Like `genai_nb.delete_dataset`, for the dataset with this id."""
        catalog.delete_dataset(dataset_id=dataset_id)

    @_method
    def search_datasets(
        self,
        experiment_ids: Sequence[str] | None = None,
        filter_string: str | None = None,
        max_results: int | None = None,
        order_by: Sequence[str] | None = None,
        page_token: str | None = None,
    ) -> Page:
        """Like `genai_nb.search_datasets`."""
        find = functools.partial(catalog.search_datasets, experiment_ids, filter_string)
        return _page(lambda limit: find(limit, order_by), max_results, page_token)

    # App versions

    get_logged_model = _on_own_store(versions.get_logged_model)
    set_logged_model_tags = _on_own_store(versions.set_logged_model_tags)
    delete_logged_model_tag = _on_own_store(versions.delete_logged_model_tag)

    @_method
    def create_logged_model(
        self,
        experiment_id: str,
        name: str | None = None,
        source_run_id: str | None = None,
        tags: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        model_type: str | None = None,
    ) -> Any:
        """Like `genai_nb.create_external_model`, in the experiment with this id."""
        return versions.create_external_model(name, source_run_id, tags, params, model_type, experiment_id)

    @_method
    def log_model_params(self, model_id: str, params: Mapping[str, Any]) -> None:
        """Like `genai_nb.log_model_params`, for the app version with this id."""
        versions.log_model_params(params, model_id)

    @_method
    @explains_arguments
    def search_logged_models(
        self,
        experiment_ids: Sequence[str],
        filter_string: str | None = None,
        *,
        max_results: int | None = None,
        order_by: Sequence[Any] | None = None,
        page_token: str | None = None,
    ) -> Page:
        """Like `genai_nb.search_logged_models`, as a list of `LoggedModel`."""
        find = functools.partial(versions.search_logged_models, experiment_ids, filter_string)
        return _page(lambda limit: find(limit, order_by, "list"), max_results, page_token)


def _open_span(trace_id: str, span_id: str | None) -> LiveSpan:
    """A span of a trace in progress, or with None its root. While tracing is off, one that is never stored."""
    if recording.is_unrecorded(trace_id):
        return recording.unrecorded("span", SpanType.UNKNOWN)
    if (trace := recording.in_progress.get(trace_id)) is None:
        raise NotFound(f"This process has no open trace {trace_id!r}. It may have ended already.")
    for span in trace.spans:
        if span_id in (None, span.span_id):
            return span
    raise NotFound(f"The trace {trace_id} has no span {span_id!r}.")
