"""One pass over a run: each row is answered, stored, and handed to its scorers while other rows are being answered."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from genai_nb import store as stores
from genai_nb.entities import Expectation, Trace, keys
from genai_nb.entities.encoding import snapshot
from genai_nb.entities.ids import new_id, now_ms
from genai_nb.entities.masking import MASK
from genai_nb.entities.scores import APP_ERROR, Cell
from genai_nb.exceptions import StopRun
from genai_nb.genai.evaluation.data import Row
from genai_nb.genai.evaluation.prediction import Answer, App, written_down
from genai_nb.genai.evaluation.scoring import Scoring, Subject
from genai_nb.genai.evaluation.workers import Task, Workers
from genai_nb.genai.scorers.outcomes import Outcome, skipped
from genai_nb.llm.scope import Budget, CallScope, Stopped
from genai_nb.runtime.loops import Home, current_home
from genai_nb.runtime.threads import follow_into_threads
from genai_nb.store.assessment_rows import Sealed
from genai_nb.store.scoring import RowWrite, ScorerWrite, ScoreWrite
from genai_nb.tracing.recording import current_span
from genai_nb.tracing.settings import Scope, current_scope
from genai_nb.tracking.runs import ActiveRun, inherited_run

FATAL_IN_A_ROW = 3
"""A wrong key fails every row, where a model named in one row's inputs fails only that row."""

_CRASHED = Outcome(otherwise=Cell(APP_ERROR))
_MASKED = skipped("The stored output is masked, so it is not what the app answered. Evaluate the app again.")


@dataclass(slots=True)
class Settings:
    max_workers: int | None = None
    cache: bool = True
    budget: Budget | None = None
    repeats: int = 1


@dataclass(slots=True)
class Case:
    """One position of the run that has its trace, and is being scored."""

    position: int
    subject: Subject
    again: bool = False
    """The run may hold earlier verdicts on it."""
    pending: int = 0
    failed: bool = False
    counted: bool = True
    """Whether it is one of the rows that progress is measured in."""


class Engine:
    """Makes and records the calls of one run. It is set up in the caller's thread, and then run from another."""

    def __init__(self, run: ActiveRun, key: int, app: App | None, scorings: Sequence[Scoring], settings: Settings):
        self.run = replace(run)
        """A handle of its own, which ends with the job, whenever the user's `start_run` block does."""
        self.key, self.app, self.scorings, self.settings = key, app, scorings, settings
        self.store, self.home = run.store, Home()
        self.stopped = threading.Event()
        self.cause: BaseException | None = None
        """What stopped the run early."""
        self.workers = Workers(settings.max_workers, self.stopped, self.stop)
        self.done = self.errors = 0
        self._per_row = [scoring for scoring in scorings if not scoring.per_session]
        self._shows_trace = any("trace" in scoring.parameters for scoring in scorings)
        self._written = {scoring.name: (len(scoring.expectations_read), scoring.spent) for scoring in scorings}
        self._fatal_streak = 0
        self._app_context, self._scorer_context = self._contexts()
        follow_into_threads()

    def stop(self, cause: BaseException) -> None:
        """Start no more calls. After an interrupt, those in flight are not waited for either."""
        if self.cause is None or isinstance(self.cause, Stopped):
            self.cause = cause
        self.stopped.set()
        if isinstance(cause, KeyboardInterrupt):
            self.workers.abandon_soon()
            self.home.cancel()

    def answer(self, row: Row, position: int, *, retried: bool = False) -> Task:
        return _AnswerTask(self, row, position, retried)

    def score(self, case: Case, scorings: Sequence[Scoring]) -> list[Task]:
        case.pending = len(scorings)
        if not scorings:
            self._count(case)
        return [_ScoreTask(self, case, scoring) for scoring in scorings]

    def score_stored(self, case: Case, scorings: Sequence[Scoring]) -> list[Task]:
        """Score a trace read from the store, unless masking has made its output differ from the app's."""
        root = case.subject.trace.data.root
        if root is None or not (MASK in (root.outputs_json or "") or keys.SPAN_MASKED in root.own_attributes):
            return self.score(case, scorings)
        self.settle(case, scorings, _MASKED)
        return []

    def settle(self, case: Case, scorings: Iterable[Scoring], outcome: Outcome = _CRASHED) -> None:
        """Record an outcome that needs no call."""
        for scoring in scorings:
            self._write(case, scoring, outcome)
        self._count(case)

    def _contexts(self) -> tuple[contextvars.Context, contextvars.Context]:
        """The caller's context, with this run as the active one. What scorers call is no part of the app's traces."""
        with stores.using(self.store):
            for_app = contextvars.copy_context()
        scope = replace(current_scope.get() or Scope(), run=self.run)
        values: list[tuple[Any, Any]] = [(current_home, self.home), (inherited_run, self.run), (current_span, None)]
        for variable, value in [*values, (current_scope, scope)]:
            for_app.run(variable.set, value)
        for_scorers = for_app.copy()
        for_scorers.run(current_scope.set, replace(scope, enabled=False))
        return for_app, for_scorers

    def _answered(self, task: _AnswerTask, answer: Answer) -> Iterable[Task]:
        row, trace = task.row, answer.trace
        expectations = list(_new_expectations(row))
        self.store.enqueue(
            RowWrite(
                self.key,
                task.position,
                trace.info.trace_id,
                row.inputs_hash,
                row.record_id,
                row.tags,
                answer.error,
                expectations,
                existing_trace=row.trace is not None,
                retried=task.retried,
            )
        )
        if self._shows_trace and expectations:
            trace = _with_expectations(trace, row)
        case = Case(task.position, Subject(row.inputs, answer.outputs, row.expectations, trace), task.retried)
        self._fatal_streak = self._fatal_streak + 1 if answer.fatal else 0
        if self._fatal_streak >= FATAL_IN_A_ROW:
            self.stop(StopRun(f"The app cannot reach its model. {answer.fatal}"))
        if answer.unpriced:
            cure = "Give it in US dollars per million tokens with genai_nb.set_price, or leave out max_cost."
            self.stop(StopRun(f"max_cost cannot be kept: the app's price for {answer.unpriced} is unknown. {cure}"))
        if answer.error is None:
            return (self.score if row.trace is None else self.score_stored)(case, self._per_row)
        case.failed = True
        self.settle(case, self.scorings)
        return ()

    def _scored(self, case: Case, scoring: Scoring, outcome: Outcome) -> None:
        self._write(case, scoring, outcome)
        case.failed = case.failed or outcome.failed
        case.pending -= 1
        if not case.pending:
            self._count(case)

    def _write(self, case: Case, scoring: Scoring, outcome: Outcome) -> None:
        if (so_far := (len(scoring.expectations_read), scoring.spent)) != self._written[scoring.name]:
            self._written[scoring.name] = so_far
            self.store.enqueue(ScorerWrite(self.key, scoring.info()))
        subject = case.subject
        self.store.enqueue(
            ScoreWrite(
                self.key,
                case.position,
                subject.trace.info.trace_id,
                scoring.name,
                outcome.feedback,
                outcome.named,
                outcome.otherwise,
                subject.expectations,
                case.again,
            )
        )

    def _count(self, case: Case) -> None:
        self.done += case.counted
        self.errors += case.failed
        if self.store.failure:
            self.stop(self.store.failure)  # further calls would be paid for and lost


@dataclass(slots=True)
class _AnswerTask:
    engine: Engine
    row: Row
    position: int
    retried: bool
    lane: str = "app"
    timeout: float = 0

    def call(self) -> Answer:
        engine = self.engine
        run = engine._app_context.copy().run
        if engine.app is None:
            return run(written_down, self.row)
        return run(engine.app.answer, self.row, engine.stopped, engine.settings.budget)

    def timed_out(self) -> None:
        """An app has no time limit."""

    def finish(self, result: Answer) -> Iterable[Task]:
        return self.engine._answered(self, result)


@dataclass(slots=True)
class _ScoreTask:
    engine: Engine
    case: Case
    scoring: Scoring

    @property
    def lane(self) -> str:
        return f"scorer {self.scoring.name}"

    @property
    def timeout(self) -> float:
        return self.scoring.timeout

    def call(self) -> Outcome:
        engine, settings = self.engine, self.engine.settings
        scope = CallScope(settings.cache, self.case.position % settings.repeats, engine.stopped, settings.budget)
        return engine._scorer_context.copy().run(self.scoring.score, self.case.subject, scope)

    def timed_out(self) -> Outcome:
        return self.scoring.timed_out(self.case.subject)

    def finish(self, result: Outcome) -> Iterable[Task]:
        self.engine._scored(self.case, self.scoring, result)
        return ()


def _new_expectations(row: Row) -> Iterator[Sealed]:
    """The row's expectations that its trace does not have yet."""
    known = {item.name: item for item in row.trace.search_assessments(type="expectation")} if row.trace else {}
    for name, value in row.expectations.items():
        old, text, now = known.get(name), snapshot(value), now_ms()
        if old is None or snapshot(old.value) != text:
            overrides = old.assessment_id if old else None
            yield Sealed(
                new_id("a-"), "expectation", name, "valid", "HUMAN", "default", None, overrides, now, now, text
            )


def _with_expectations(trace: Trace, row: Row) -> Trace:
    others = [item for item in trace.info.assessments if item.kind == "feedback"]
    given = [Expectation(name, value, trace_id=trace.trace_id) for name, value in row.expectations.items()]
    return Trace(replace(trace.info, assessments=[*others, *given]), trace.data)
