"""Stores traces that come from elsewhere. Of one that is here already, only what is new is taken."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from genai_nb.entities import Assessment, Span, Trace, TraceState
from genai_nb.entities.arrival import Arrival
from genai_nb.entities.encoding import dumps
from genai_nb.store import arrivals, arrivals_feedback, assessment_rows, cells
from genai_nb.store.assessment_rows import Sealed
from genai_nb.store.database import Store
from genai_nb.store.sql import IN_LIST, scalar, trace_keys
from genai_nb.store.traces import TraceWrite

KNOWN = "known traces"
CHANGED = "changed assessments"
OUTDATED = "outdated expectations"


def add_traces(store: Store, given: Sequence[Trace]) -> Counter[str]:
    """In one transaction. Counts the "traces", "spans" and "assessments" added, and `KNOWN`, `CHANGED`, `OUTDATED`."""
    counts: Counter[str] = Counter()
    with store.write() as db:
        stored = trace_keys(db, (trace.trace_id for trace in given))
        new: dict[str, Trace] = {}
        known = []
        for trace in given:
            if trace.trace_id in stored or trace.trace_id in new:
                known.append(trace)
            else:
                new[trace.trace_id] = trace
                counts.update(traces=1, spans=len(trace.data.spans), assessments=len(trace.info.assessments))
        TraceWrite.apply(db, [TraceWrite(trace.info, _root_first(trace)) for trace in new.values()])
        arrivals_feedback.attach(db, new)
        if known:
            _add_to_known(db, known, counts)
    return counts


def add_spans(store: Store, spans: Sequence[Arrival], experiment_id: str) -> Counter[str]:
    """`add_traces` for OTLP, in which a trace may be spread over many calls and its record travels on one span."""
    with store.write() as db:
        stored = trace_keys(db, {item.span.trace_id for item in spans})
        stated = {item.span.trace_id: item.stated for item in spans if item.stated}
        later = {}
        for trace_id in stated.keys() & stored.keys():
            later[trace_id], stated[trace_id].assessments = stated[trace_id].assessments, []
        added = arrivals.add(store, spans, experiment_id)
        counts = Counter(traces=len(added.new_traces), spans=len(added.spans))
        counts["assessments"] = sum(len(info.assessments) for info in stated.values())
        counts[KNOWN] = len(set(added.known_traces) - {item.span.trace_id for item in added.spans})
        for trace_id, assessments in later.items():
            _add_assessments(db, stored[trace_id], assessments, counts)
    return counts


def _root_first(trace: Trace) -> list[Span]:
    return sorted(trace.data.spans, key=lambda span: span.parent_id is not None)


def _add_to_known(db: sqlite3.Connection, known: Sequence[Trace], counts: Counter[str]) -> None:
    sql = f"SELECT trace_id, id, state, experiment FROM traces WHERE trace_id {IN_LIST}"
    stored = {row[0]: row[1:] for row in db.execute(sql, [dumps([trace.trace_id for trace in known])])}
    counts[KNOWN] += len(known)
    for trace in known:
        key, state, experiment = stored[trace.trace_id]
        counts["spans"] += _complete(db, key, state, str(experiment), trace)
        if trace.info.assessments:
            _add_assessments(db, key, trace.info.assessments, counts)


def _complete(db: sqlite3.Connection, key: int, state: str, experiment_id: str, trace: Trace) -> int:
    """Take the spans that an earlier copy lacked, and the end of a trace that was still running. Stored tags stay."""
    have = {span_id for (span_id,) in db.execute("SELECT span_id FROM spans WHERE trace = ?", [key])}
    lacking = [span for span in _root_first(trace) if span.span_id not in have]
    was_running, is_running = state == TraceState.IN_PROGRESS, trace.info.state is TraceState.IN_PROGRESS
    has_ended = was_running and not is_running
    if has_ended or (lacking and was_running == is_running):
        tags = trace.info.tags if has_ended else {}
        edited = dict(db.execute("SELECT key, value FROM trace_fields WHERE trace = ? AND kind = 'tag'", [key]))
        info = replace(trace.info, experiment_id=experiment_id, tags=tags | edited, assessments=[])
        TraceWrite.apply(db, [TraceWrite(info, _root_first(trace) if has_ended else lacking)])
        return len(lacking)
    return 0


def _add_assessments(db: sqlite3.Connection, key: int, given: Sequence[Assessment], counts: Counter[str]) -> None:
    """Deleted and edited versions keep their ids, so an assessment that was changed here does not come back."""
    sql = "SELECT assessment_id, max(updated_ms) FROM assessments WHERE trace = ? GROUP BY 1"
    updated = dict(db.execute(sql, [key]))
    counts[CHANGED] += sum(
        a.last_update_time_ms > updated[a.assessment_id] for a in given if a.assessment_id in updated
    )
    new = [assessment_rows.sealed(item) for item in given if item.assessment_id not in updated]
    current = [item for item in new if not _is_outdated(db, key, item)]
    counts[OUTDATED] += len(new) - len(current)
    if current:
        with cells.following_edits(db, key):
            for item in current:
                _add(db, key, item)
        counts["assessments"] += len(current)


def _is_outdated(db: sqlite3.Connection, key: int, item: Sealed) -> bool:
    """The expectation stored last is the one that counts, so an older one must not follow a newer."""
    newer = "trace = ? AND kind = 'expectation' AND name = ? AND status = 'valid' AND updated_ms > ?"
    return item.kind == "expectation" and bool(
        scalar(db, f"SELECT 1 FROM assessments WHERE {newer}", key, item.name, item.updated_ms)
    )


def _add(db: sqlite3.Connection, key: int, item: Sealed) -> None:
    run = position = None
    sql = "SELECT id, run, position FROM assessments WHERE trace = ? AND assessment_id = ? AND status = 'valid'"
    if item.overrides and (old := db.execute(sql, (key, item.overrides)).fetchone()):
        if item.kind == "feedback" and item.source_type != "HUMAN":
            run, position = old[1:]  # it becomes the scorer's verdict in that run
        db.execute("UPDATE assessments SET status = ? WHERE id = ?", ("replaced" if run else "overridden", old[0]))
    if item.status != "valid" and run:
        item = item._replace(status="valid")  # until what overrides it, which follows, has been added
    assessment_rows.insert(db, [assessment_rows.to_row(key, item, run, position)])
