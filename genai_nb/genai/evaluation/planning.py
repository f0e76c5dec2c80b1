"""Turns `evaluate`'s arguments into a job: everything is checked first, and only then is a run made or reopened."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from genai_nb import store as stores
from genai_nb.entities import keys
from genai_nb.entities.encoding import clean_text
from genai_nb.entities.scores import Evaluation
from genai_nb.exceptions import InvalidInput
from genai_nb.genai.evaluation import criteria, data, resuming, stored, subject
from genai_nb.genai.evaluation.data import Row
from genai_nb.genai.evaluation.engine import Engine, Settings
from genai_nb.genai.evaluation.job import EvaluationJob, Plan
from genai_nb.genai.evaluation.prediction import App
from genai_nb.genai.evaluation.result import EvaluationResult, load_result
from genai_nb.genai.evaluation.scoring import Scoring, checked
from genai_nb.genai.evaluation.values import own_copy
from genai_nb.genai.evaluation.workers import Task
from genai_nb.genai.scorers.base import Scorer
from genai_nb.llm.prices import require_price
from genai_nb.llm.scope import Budget
from genai_nb.store import Store, evaluations, runs, summaries, traces
from genai_nb.tracing.settings import context
from genai_nb.tracking.runs import ActiveRun, create_run, started_here

MAX_WORKERS_VARIABLE = "MLFLOW_GENAI_EVAL_MAX_WORKERS"
MAX_REPEATS = 1000


@dataclass
class Request:
    """The arguments of `evaluate`, which describes them."""

    data: Any
    scorers: Sequence[Scorer]
    predict_fn: Callable[..., Any] | None = None
    model_id: str | None = None
    quality_criteria: str | None = None
    name: str | None = None
    repeats: int = 1
    max_workers: int | None = None
    max_cost: float | None = None
    cache: bool = True
    limit: int | None = None
    resume: Any = None


def plan(request: Request, *, background: bool = False) -> EvaluationJob:
    store = stores.current()
    scorers = checked(request.scorers)
    app = None if request.predict_fn is None else App(request.predict_fn)
    repeats, limit = _count("repeats", request.repeats, MAX_REPEATS) or 1, _count("limit", request.limit)
    criteria.check(request.quality_criteria, scorers)
    given, dataset = _frozen(request)
    rows = data.read(given, store, direct=app is not None)
    for row in rows if background else ():  # the caller goes on meanwhile, and may change its data
        row.inputs, row.outputs, row.expectations = own_copy([row.inputs, row.outputs, row.expectations])
    if app:
        app.check(rows)
    earlier = None if request.resume is None else resuming.reopen(store, request.resume, scorers, app, repeats)
    tested = subject.identify(request.model_id, request.predict_fn, rows, earlier)
    settings = run_settings(scorers, request.max_workers, request.max_cost, request.cache)
    settings.repeats = earlier.repeats if earlier else repeats
    owners = evaluations.score_owners(store, earlier.key) if earlier else {}
    scorings = [Scoring(scorer, owners, earlier.scorers.get(scorer.name) if earlier else None) for scorer in scorers]
    finished = resuming.align(store, earlier, rows) if earlier else {}
    size = max(min(limit or len(rows), len(rows)) * settings.repeats, earlier.size if earlier else 0)

    outer = None if earlier else started_here()
    run = resuming.restart(store, earlier) if earlier else _new_run(store, outer, request)
    details = _details(request, app, len(rows), earlier) | tested.record(store, run.run_id)
    details |= {"dataset": dataset} if dataset and not earlier else {}
    key = evaluations.save(store, run.run_id, size, settings.repeats, details)
    rescored = resuming.unscored(store, earlier, scorings, finished, app is not None) if earlier else {}
    register(store, key, scorings)
    _file_foreign_traces(store, rows, run)
    with context(metadata={keys.MODEL_ID: details["model_id"]} if details["model_id"] else None):
        engine = Engine(run, key, app, scorings, settings)
    if earlier and settings.budget:
        settings.budget.spent = EvaluationResult(store, run.run_id).known_cost()

    redone = {position for position, error in finished.items() if error is not None and app}
    resuming.keep_edited_expectations(store, key, rows, redone, settings.repeats)
    due = [p for p in range(size) if p not in finished or p in redone]
    phases: list[Iterator[Task]] = [
        itertools.chain(stored.row_tasks(engine, rescored), _answers(engine, rows, due, redone))
    ]
    if any(scoring.per_session for scoring in scorings):
        phases.append(_conversations(engine, earlier))
    nested = outer is not None and run is not outer
    afterwards = (lambda result: runs.log_metrics(store, outer.run_id, result.metrics, 0)) if nested and outer else None
    return EvaluationJob(
        engine,
        Plan(phases, len(due) + len(rescored), ends_run=run is not outer, resumes=bool(earlier), afterwards=afterwards),
    )


def run_settings(scorers: Sequence[Scorer], max_workers: int | None, max_cost: float | None, cache: bool) -> Settings:
    """Also has each scorer check that it can run, so that a missing key or price is found before any call."""
    from_environment = os.environ.get(MAX_WORKERS_VARIABLE, "").strip()
    if max_workers is None and from_environment:
        max_workers = _count(
            MAX_WORKERS_VARIABLE, int(from_environment) if from_environment.isdecimal() else from_environment
        )
    settings = Settings(_count("max_workers", max_workers), bool(cache), None if max_cost is None else Budget(max_cost))
    for scorer in scorers:
        scorer.prepare()
        for model in scorer.judge_models() if settings.budget else ():
            require_price(model)
    return settings


def register(store: Store, run: int, scorings: Sequence[Scoring]) -> None:
    """Record the scorers on the run, and keep their code at hand for this process's later edits and rescores."""
    evaluations.save_scorers(store, run, [scoring.info() for scoring in scorings])
    for scoring in scorings:
        store.memo["scorer", run, scoring.name] = scoring.scorer
        summaries.remember_aggregations(store, run, scoring.name, scoring.own_aggregations)


def _frozen(request: Request) -> tuple[Any, dict[str, Any] | None]:
    """The data and, if it is a dataset, its name and version. A resumed run keeps the version that it began with."""
    if not hasattr(type(request.data), "at") or not hasattr(request.data, "evaluation_records"):
        return request.data, None
    run = None if request.resume is None else load_result(getattr(request.resume, "run_id", request.resume))
    began = (run and run.evaluation.details.get("dataset")) or {}
    dataset = request.data.at(began["version"] if began.get("dataset_id") == request.data.dataset_id else None)
    return dataset, {"name": dataset.name, "dataset_id": dataset.dataset_id, "version": dataset.version}


def _count(name: str, value: Any, most: int = 10**9) -> int | None:
    if value is not None and (isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= value <= most):
        raise InvalidInput(f"`{name}` must be a whole number from 1 to {most:,}, not {value!r}.")
    return None if value is None else int(value)


def _new_run(store: Store, outer: ActiveRun | None, request: Request) -> ActiveRun:
    """The active run; or, as a run holds one evaluation, a child of it when it already has one."""
    tags = {keys.RUN_TYPE: keys.EVALUATION_RUN} | ({keys.RUN_NAME: clean_text(request.name)} if request.name else {})
    if outer is None:
        return create_run(None, request.name, tags)
    if evaluations.find(store, outer.run_id):
        return create_run(outer.experiment_id, request.name, tags | {keys.RUN_PARENT: outer.run_id})
    runs.set_tags(store, outer.run_id, tags)
    return outer


def _details(request: Request, app: App | None, data_rows: int, earlier: Evaluation | None) -> dict[str, Any]:
    given = {"quality_criteria": request.quality_criteria, "app": app and app.name}
    kept = {name: value for name, value in given.items() if value is not None or earlier is None}
    return kept | {"data_rows": data_rows, "stop_reason": None}


def _file_foreign_traces(store: Store, rows: Sequence[Row], run: ActiveRun) -> None:
    given = {row.trace.trace_id: row.trace for row in rows if row.trace is not None}
    for trace_id in traces.missing(store, given) if given else ():
        trace = given[trace_id]
        trace.info.experiment_id = run.experiment_id
        store.enqueue(
            traces.TraceWrite(trace.info, sorted(trace.data.spans, key=lambda span: span.parent_id is not None))
        )


def _answers(engine: Engine, rows: Sequence[Row], positions: Sequence[int], redone: set[int]) -> Iterator[Task]:
    for position in positions:
        yield engine.answer(rows[position // engine.settings.repeats], position, retried=position in redone)


def _conversations(engine: Engine, earlier: Evaluation | None) -> Iterator[Task]:
    """A generator, so that it looks at the rows only once they are all there."""
    wanted = {
        scoring.name: stored.lacking(engine.store, engine.key, scoring.name)
        for scoring in engine.scorings
        if scoring.per_session and earlier and resuming.is_unchanged(earlier, scoring)
    }
    yield from stored.session_tasks(engine, wanted)
