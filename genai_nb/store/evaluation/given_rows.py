"""Writes rows whose scores are known already, as those of a baseline file are, many at a time.

Most scores have only a few different outcomes. Each is bound once, and SQLite makes the cells and verdicts from it.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from genai_nb.entities import SpanType
from genai_nb.entities.scores import Cell
from genai_nb.store.db import pieces, span_values
from genai_nb.store.db.database import Store
from genai_nb.store.db.sql import insert_columns, insert_many, scalar
from genai_nb.store.scoring import cells
from genai_nb.store.tracing import assessment_rows
from genai_nb.store.tracing.assessment_rows import AssessmentRow
from genai_nb.values import keys
from genai_nb.values.ids import new_id, new_trace_id, now_ms
from genai_nb.values.json import dumps

SOURCE = "baseline"
"""Who is named as the giver of each verdict, label and expectation. It is also the name of each trace and span."""

_CELL = ", ".join(Cell._fields)
_OF_EACH_ROW = "FROM json_each(:choices) j CROSS JOIN temp.outcomes o ON o.id = j.value"
# A statement that may have to be undone by itself makes SQLite copy each page first. OR FAIL spares it that.
_ADD_CELLS = (
    f"INSERT OR FAIL INTO cells (score, position, revision, {_CELL}) SELECT :score, :start + j.key, :revision,"
    f" {', '.join(f'o.{name}' for name in Cell._fields)} {_OF_EACH_ROW}"
)
# An id is a random start and nine digits, which is a fifth quicker than drawing all of it for each row.
_ADD_ASSESSMENTS = (
    "INSERT OR FAIL INTO assessments (trace, run, position, assessment_id, kind, name, status, source_type, source_id,"
    " created_ms, updated_ms, value, passed, metadata) SELECT :first_trace + {index}, :run, :start + {index},"
    f" :id_start || (100000000 + {{number}}), '{{kind}}', {{name}}, 'valid', '{{source}}', '{SOURCE}',"
    " :now, :now, {rest}"
)
_ADD_VERDICTS = _ADD_ASSESSMENTS.format(
    index="j.key",
    number="j.key",
    kind="feedback",
    name=":name",
    source="CODE",
    rest=f"o.verdict, o.verdict_passed, NULL {_OF_EACH_ROW} WHERE o.verdict NOT NULL",
)
_ADD_EXPECTATIONS = _ADD_ASSESSMENTS.format(
    index="e.call",
    number="e.rowid",
    kind="expectation",
    name="e.name",
    source="HUMAN",
    rest="e.value, NULL, e.metadata FROM temp.expectations e ORDER BY e.rowid",
)


class Call(NamedTuple):
    """What went into one call and what came out, as masked JSON. It becomes a row, and a trace of one span."""

    inputs: str | None
    outputs: str | None
    request_preview: str | None
    response_preview: str | None
    inputs_hash: int
    tags: str | None
    """The JSON of the row's tags."""
    session: str | None
    error: str | None = None
    """What the row gives as the app's error."""
    status_message: str = ""
    attributes: Mapping[str, Any] | None = None
    """This and the one before it are the span's."""


class Outcome(NamedTuple):
    """A cell, and the scorer's verdict behind it if there is one that no label has overridden."""

    cell: Cell
    verdict: str | None = None
    """The JSON of its value."""
    passed: int | None = None


class Page(NamedTuple):
    """Rows at consecutive positions."""

    start: int
    """The first position."""
    calls: Sequence[Call]
    expectations: Sequence[tuple[int, str, str, str | None]]
    """The index of the call, the name, and the JSON of the value and of the metadata."""
    outcomes: Mapping[str, Sequence[Outcome]]
    """By a score's name, the outcome on each row."""
    labelled: Sequence[tuple[int, AssessmentRow, bool]]
    """People's labels and the verdicts that they override: the call's index, the feedback, and if it is a label."""


def add_scores(store: Store, run: int, owners: Mapping[str, str]) -> None:
    """Note the names under which the run's scorers have given feedback. `owners` has each one's scorer."""
    with store.write() as db:
        rows = [(run, name, scorer, 1) for name, scorer in owners.items()]
        tail = "ON CONFLICT (run, name) DO UPDATE SET used = 1"
        insert_many(db, "INSERT INTO run_scores (run, name, scorer, used)", rows, tail)


def add(store: Store, run: int, page: Page) -> None:
    with store.write() as db:
        # The traces get consecutive keys, so nothing that refers to one has to look it up.
        first_trace = (scalar(db, "SELECT max(id) FROM traces") or 0) + 1
        shared = {"run": run, "start": page.start, "first_trace": first_trace, "now": now_ms()}
        _add_calls(db, page.calls, shared)
        db.execute("CREATE TEMP TABLE IF NOT EXISTS expectations (call, name, value, metadata)")
        insert_many(db, "INSERT OR FAIL INTO temp.expectations", page.expectations)
        db.execute(_ADD_EXPECTATIONS, shared | {"id_start": _new_id_start()})
        db.execute("DELETE FROM temp.expectations")
        for name, outcomes in page.outcomes.items():
            _add_outcomes(db, name, outcomes, shared)
        feedback = []
        for index, item, is_label in page.labelled:
            row = (None, None) if is_label else (run, page.start + index)  # A label is about the trace, in any run.
            feedback.append(assessment_rows.with_keys(first_trace + index, item, *row))
        assessment_rows.insert(db, feedback)


def _add_calls(db: sqlite3.Connection, calls: Sequence[Call], shared: Mapping[str, int]) -> None:
    run, start, first_trace, now = shared["run"], shared["start"], shared["first_trace"], shared["now"]
    experiment = scalar(db, "SELECT experiment FROM runs WHERE id = ?", run)
    inputs, outputs, requests, responses, hashes, tags, sessions, errors, messages, attributes = zip(
        *calls, strict=True
    )
    trace_keys = range(first_trace, first_trace + len(calls))
    states = ["ERROR" if error else "OK" for error in errors]
    # In this order, the ids go to the end of their index.
    trace_ids = sorted(new_trace_id(now) for _ in calls)
    # What is the same for every call is written into the statement, since binding it takes longer than storing it.
    insert_columns(
        db,
        "INSERT OR FAIL INTO traces (id, trace_id, state, request_preview, response_preview,"
        f" experiment, run, name, start_ms, duration_ms) SELECT *, {experiment}, {run}, '{SOURCE}', {now}, 0 FROM (",
        [trace_keys, trace_ids, states, requests, responses],
        ")",
    )
    small, whole = zip(
        *(span_values.attribute_columns(own) if own else (None, None) for own in attributes), strict=True
    )
    insert_columns(
        db,
        "INSERT OR FAIL INTO spans (trace, status, status_message, attributes, all_attributes, inputs, outputs,"
        " span_id, name, type, start_ns, end_ns) SELECT *, lower(hex(randomblob(8))),"
        f" '{SOURCE}', '{SpanType.UNKNOWN}', {now * 10**6}, {now * 10**6} FROM (",
        [trace_keys, states, messages, small, *(pieces.pack(db, column) for column in (whole, inputs, outputs))],
        ")",
    )
    fields = [(key, "metadata", keys.SESSION, one) for key, one in zip(trace_keys, sessions, strict=True) if one]
    insert_many(db, "INSERT OR FAIL INTO trace_fields", fields)
    insert_columns(
        db,
        f"INSERT OR FAIL INTO run_rows (position, trace, inputs_hash, tags, error, run) SELECT *, {run} FROM (",
        [range(start, start + len(calls)), trace_keys, hashes, tags, errors],
        ")",
    )


def _add_outcomes(db: sqlite3.Connection, name: str, outcomes: Sequence[Outcome], shared: dict[str, Any]) -> None:
    numbers: dict[Outcome, int] = {}
    choices = [numbers.setdefault(outcome, len(numbers)) for outcome in outcomes]
    db.execute(f"CREATE TEMP TABLE IF NOT EXISTS outcomes (id INTEGER PRIMARY KEY, {_CELL}, verdict, verdict_passed)")
    insert_many(db, "INSERT INTO temp.outcomes", [(number, *cell, *rest) for (cell, *rest), number in numbers.items()])
    score = cells.score_key(db, shared["run"], name)
    given = shared | {"name": name, "score": score, "revision": cells.next_revision(db, score)}
    given["choices"] = dumps(choices)
    db.execute(_ADD_CELLS, given)
    db.execute(_ADD_VERDICTS, given | {"id_start": _new_id_start()})
    db.execute("DELETE FROM temp.outcomes")


def _new_id_start() -> str:
    return new_id("a-")[:-9]
