"""One page of a run's rows or of an experiment's traces. SQLite does the filtering, searching and sorting."""

from __future__ import annotations

import itertools
import re
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass

from genai_nb.entities.scores import ScoreSummary
from genai_nb.store.db.database import Store
from genai_nb.store.db.sql import IN_LIST, scalar
from genai_nb.store.query import span_scan
from genai_nb.store.query.filters import Sql, join
from genai_nb.store.query.text_search import in_values
from genai_nb.values.json import dumps

_TRACES = "traces t"
_OF_SCORE = "c.score = (SELECT id FROM run_scores WHERE run = ? AND name = ?)"
_CELL = f"FROM cells c WHERE {_OF_SCORE}"

TRACE_ORDERS = {
    "request": Sql("t.request_preview COLLATE NOCASE"),
    "response": Sql("t.response_preview COLLATE NOCASE"),
    "time": Sql("t.start_ms"),
    "duration": Sql("t.duration_ms"),
}
FAILED = Sql("t.state = 'ERROR'")
CRASHED = Sql("r.error NOT NULL")


@dataclass(frozen=True, slots=True)
class Listing:
    """The rows that a table pages through, each known by an integer."""

    key: str
    source: str
    conditions: Sequence[Sql]
    order: Sql
    traces: str = ""
    """The join that brings in the traces `t`, made only by a statement that reads them."""

    def count(self, store: Store) -> int:
        with store.read() as db:
            return self._count(db)

    def count_within(self, store: Store, seconds: float) -> int | None:
        """The count, or None if it takes longer than this. That of a small table is never cut short."""
        with store.read() as db:
            deadline = time.monotonic() + seconds
            checks = itertools.count()
            # The first check may come at once, since SQLite adds up a statement's steps over all of its calls.
            db.set_progress_handler(lambda: next(checks) > 0 and time.monotonic() > deadline, 50_000)
            try:
                return self._count(db)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                    raise
                return None
            finally:
                db.set_progress_handler(None, 0)

    def first(self, store: Store, limit: int) -> list[int]:
        """The keys of the first `limit` rows, in order."""
        with store.read() as db:
            where = self._where(db, None if limit < 0 else limit)
            sql = f"SELECT {self.key} {self._from(f'WHERE {where.text} ORDER BY {self.order.text}')} LIMIT ?"
            return [key for (key,) in db.execute(sql, (*where.parameters, *self.order.parameters, limit))]

    def _count(self, db: sqlite3.Connection) -> int:
        where = join("AND", self.conditions)
        return scalar(db, f"SELECT count(*) {self._from(f'WHERE {where.text}')}", *where.parameters)

    def _where(self, db: sqlite3.Connection, limit: int | None) -> Sql:
        if self.source == _TRACES:
            return span_scan.quickest(db, self.conditions, limit)
        return join("AND", self.conditions)

    def _from(self, clauses: str) -> str:
        joined = self.traces if re.search(r"\bt\.", clauses) else ""
        return f"FROM {self.source} {joined} {clauses}"


def searched(store: Store, text: str) -> Sql:
    """The traces `t` that a search finds: those whose ids it lists, or else those whose request or response has it."""
    if ids := _listed_ids(store, text):
        return among(ids)
    return span_scan.SomeSpan.where(in_values(("s.inputs", "s.outputs"), text, [Sql("s.parent_id IS NULL")]))


def _listed_ids(store: Store, text: str) -> list[str]:
    """The stored traces that the text names. OpenTelemetry's tools show an id without its "tr-"."""
    words = re.findall(r"""[^\s,'"]+""", text)
    spellings = among([*words, *(f"tr-{word.lower().removeprefix('tr-')}" for word in words)])
    with store.read() as db:
        rows = db.execute(f"SELECT trace_id FROM traces t WHERE {spellings.text}", spellings.parameters)
        return [trace_id for (trace_id,) in rows]


def with_outcome(run: int, score: ScoreSummary, outcome: str) -> Sql:
    """Rows `r` by one score: pass, fail, error, skipped, app_error, human, disputed or stale.

    The rows found are those that the summary counts; `fail` includes app errors.
    """
    grade = "coalesce(c.passed, c.number)"
    best = 0 if score.greater_is_better is False else 1
    has_no_grade = f"c.state IN ('error', 'scored') AND {grade} IS NULL"
    test = {
        "pass": f"{grade} = {best}",
        "fail": f"({grade} != {best} OR c.state = 'app_error')",
        "error": "c.state = 'error'" if score.kind == "label" else has_no_grade,
        "skipped": "c.state = 'skipped'",
        "app_error": "c.state = 'app_error'",
        "human": "c.human",
        "disputed": "c.disputed",
        "stale": "c.stale NOT NULL",
    }[outcome]
    return Sql(f"r.position IN (SELECT c.position {_CELL} AND {test})", [run, score.name])


def by_score(run: int, name: str) -> Sql:
    """The value of a score on row `r`, to sort by."""
    return Sql(f"(SELECT coalesce(c.number, c.value) {_CELL} AND c.position = r.position)", [run, name])


def flaky(run: int, score: ScoreSummary, repeats: int) -> Sql:
    """Every call of the rows whose repeats disagree on a score."""
    grade = "c.number" if score.kind == "number" else "coalesce(c.passed, c.number)"
    if score.counts_app_errors and score.kind == "pass_fail":
        worst = 1 if score.greater_is_better is False else 0
        grade = f"iif(c.state = 'app_error', {worst}, {grade})"
    rows = f"SELECT c.position / {int(repeats)} {_CELL} GROUP BY 1 HAVING min({grade}) < max({grade})"
    return Sql(f"r.position / {int(repeats)} IN ({rows})", [run, score.name])


def with_label(run: int, name: str, label: str) -> Sql:
    """Rows `r` on which a score has this text, or this JSON, as its value."""
    return Sql(f"r.position IN (SELECT c.position {_CELL} AND c.value IN (?, ?))", [run, name, dumps(label), label])


def known_outcome(store: Store, run: int, name: str, value: object) -> bool | None:
    """What the scorer's `pass_if` made of this value on any row; None if no row has it."""
    with store.read() as db:
        passed = scalar(db, f"SELECT c.passed {_CELL} AND c.value = ?", run, name, dumps(value))
    return None if passed is None else bool(passed)


def at(positions: Sequence[int]) -> Sql:
    """Rows `r` at these positions."""
    return at_positions(positions, "r.position")


def at_positions(positions: Sequence[int] | None, column: str = "position") -> Sql:
    """The condition that `column` is one of these positions. With None it is always true."""
    return Sql("1") if positions is None else Sql(f"{column} {IN_LIST}", [dumps(positions)])


def among(trace_ids: Sequence[str]) -> Sql:
    """Traces `t` with these ids."""
    return Sql(f"t.trace_id {IN_LIST}", [dumps(trace_ids)])


def of_run(run: int, conditions: Sequence[Sql], sort: Sql | None, descending: bool) -> Listing:
    """The positions of the rows `r`, with their traces `t`, that meet the conditions."""
    where = [Sql("r.run = ?", [run]), *conditions]
    order = _order(sort, descending, "r.position")
    return Listing("r.position", "run_rows r", where, order, "CROSS JOIN traces t ON t.id = r.trace")


def of_score(run: int, name: str, descending: bool) -> Listing:
    """The positions that have a cell of a score, by its value. It reads one table, where `of_run` would join two."""
    where = [Sql(_OF_SCORE, [run, name])]
    return Listing("c.position", "cells c", where, _order(Sql("coalesce(c.number, c.value)"), descending, "c.position"))


def of_traces(conditions: Sequence[Sql], sort: Sql | None, descending: bool) -> Listing:
    """The keys of the traces `t` that meet the conditions, newest first unless sorted otherwise."""
    return Listing("t.id", _TRACES, conditions, _order(sort, descending, "t.start_ms DESC, t.id DESC"))


def trace_ids(store: Store, keys: Sequence[int], run: int | None = None) -> list[str]:
    """The ids of the traces with these keys or, given a run, at these positions of it."""
    key = "value" if run is None else f"(SELECT trace FROM run_rows WHERE run = {int(run)} AND position = value)"
    with store.read() as db:
        sql = f"SELECT trace_id FROM json_each(?) AS k CROSS JOIN traces t ON t.id = {key}"
        return [trace_id for (trace_id,) in db.execute(sql, [dumps(keys)])]


def _order(sort: Sql | None, descending: bool, ties: str) -> Sql:
    if sort is None:
        return Sql(ties)
    return Sql(f"{sort.text} {'DESC' if descending else 'ASC'} NULLS LAST, {ties}", sort.parameters)
