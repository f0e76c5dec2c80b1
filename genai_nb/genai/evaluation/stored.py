"""Scores the rows that a run has already stored: when it is resumed or rescored, and for whole conversations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from genai_nb.entities import keys
from genai_nb.entities.scores import APP_ERROR, PENDING
from genai_nb.genai.evaluation.engine import Case, Engine
from genai_nb.genai.evaluation.scoring import Scoring, Subject
from genai_nb.genai.evaluation.workers import Task
from genai_nb.genai.scorers.outcomes import skipped
from genai_nb.store import Store, evaluations, summaries
from genai_nb.store.evaluations import StoredRow

ROWS_AT_ONCE = 200

Wanted = Mapping[int, Sequence[Scoring]]
"""For each position, the scorers to run on it."""

_NO_SESSION = skipped("The trace has no session id. Set one with update_current_trace(session_id=...).")
_ELSEWHERE = skipped("A conversation is scored once, on its first turn.")


def lacking(store: Store, run: int, scorer: str, *, stale_only: bool = False) -> set[int]:
    """The positions at which one of a scorer's scores is stale or, without `stale_only`, missing or failed."""
    found: set[int] = set()
    for name, owner in evaluations.score_owners(store, run).items():
        if owner == scorer:
            column = summaries.column(store, run, name)
            unfinished = column.in_state(PENDING) | column.errors | column.in_state(APP_ERROR)
            stale = column["stale"] > 0
            found.update((stale if stale_only else stale | unfinished).nonzero()[0].tolist())
    return found


def row_tasks(engine: Engine, wanted: Wanted) -> Iterator[Task]:
    positions = sorted(wanted)
    for start in range(0, len(positions), ROWS_AT_ONCE):
        for row in evaluations.rows(engine.store, engine.key, positions[start : start + ROWS_AT_ONCE]):
            case, scorings = _case(row), [scoring for scoring in wanted[row.position] if not scoring.per_session]
            if row.error is not None:
                engine.settle(case, wanted[row.position])
            else:
                yield from engine.score_stored(case, scorings)


def session_tasks(engine: Engine, wanted: Mapping[str, set[int] | None]) -> Iterator[Task]:
    """`wanted` has, for each conversation scorer, the positions whose conversations it should score; None is all."""
    scorings = [scoring for scoring in engine.scorings if scoring.per_session]
    for session, positions in _sessions(engine) if scorings else ():
        due = [s for s in scorings if (among := wanted.get(s.name)) is None or not among.isdisjoint(positions)]
        turns = evaluations.rows(engine.store, engine.key, positions) if due else []
        turns.sort(key=lambda row: (row.trace.info.request_time if _ran_before(engine, row) else 0, row.position))
        cases = [_case(row, counted=False) for row in turns if row.error is None]
        if cases and session is not None:
            first = cases.pop(0)
            first.subject.session = [row.trace for row in turns]
            yield from engine.score(first, due)
        for case in cases:
            engine.settle(case, due, _NO_SESSION if session is None else _ELSEWHERE)


def _sessions(engine: Engine) -> Iterator[tuple[str | None, list[int]]]:
    sessions: dict[tuple[str | None, int], list[int]] = {}
    for position, session in evaluations.trace_metadata(engine.store, engine.key, keys.SESSION):
        group = position // ROWS_AT_ONCE if session is None else position % engine.settings.repeats
        sessions.setdefault((session, group), []).append(position)
    return ((session, positions) for (session, _), positions in sessions.items())


def _ran_before(engine: Engine, row: StoredRow) -> bool:
    """Turns made by this run started in any order, so for them the order of the data counts."""
    return row.trace.info.trace_metadata.get(keys.SOURCE_RUN) != engine.run.run_id


def _case(row: StoredRow, *, counted: bool = True) -> Case:
    subject = Subject(row.trace.inputs, row.trace.outputs, row.expectations, row.trace)
    return Case(row.position, subject, again=True, counted=counted)
