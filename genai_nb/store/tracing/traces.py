"""Writes and reads traces with their spans, tags and metadata."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from genai_nb.entities import Span, SpanStatus, Trace, TraceData, TraceInfo, TraceState
from genai_nb.entities.sharing_span import SharingSpan, held_values, joint_footprint
from genai_nb.entities.span import OK
from genai_nb.exceptions import NotFound
from genai_nb.store.db import edit_times, pieces, span_values
from genai_nb.store.db.database import Store
from genai_nb.store.db.sql import IN_LIST, insert_many, scalar, trace_keys
from genai_nb.store.query.assessment_conditions import VISIBLE
from genai_nb.store.tracing import assessment_rows
from genai_nb.values import keys
from genai_nb.values.content import request_preview, response_preview
from genai_nb.values.json import dumps, loads

# These keys get no row in `trace_fields`: they are kept in columns, or worked out again when the trace is read.
_NOT_FIELDS = frozenset(
    (keys.TRACE_NAME, keys.TRACE_SCHEMA, keys.TRACE_INPUTS, keys.TRACE_OUTPUTS, keys.TRACE_USAGE, keys.TRACE_COST)
)
_UPDATED_COLUMNS = ("state", "duration_ms", "client_request_id", "usage", "cost", "request_preview", "response_preview")
_STATES = {str(state): state for state in TraceState}


@dataclass(slots=True)
class TraceWrite:
    """A new trace, or the final state and further spans of one that is stored. The root span, if any, is first."""

    order: ClassVar[int] = 0
    info: TraceInfo
    spans: Sequence[Span]

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds while it waits."""
        return joint_footprint(self.spans)

    @staticmethod
    def apply(db: sqlite3.Connection, batch: Sequence[TraceWrite]) -> None:
        run_ids = {write.info.trace_metadata.get(keys.SOURCE_RUN) for write in batch}
        runs = dict(db.execute(f"SELECT run_id, id FROM runs WHERE run_id {IN_LIST}", [dumps(run_ids)]))
        last_key = scalar(db, "SELECT max(id) FROM traces") or 0
        insert_many(
            db,
            "INSERT INTO traces (trace_id, experiment, run, name, state, start_ms, duration_ms, client_request_id,"
            " usage, cost, request_preview, response_preview)",
            [_trace_row(write, runs) for write in batch],
            "ON CONFLICT (trace_id) DO UPDATE SET "
            + ", ".join(f"{name} = excluded.{name}" for name in _UPDATED_COLUMNS),
        )
        key_of = trace_keys(db, (write.info.trace_id for write in batch))
        spans: list[tuple[Any, ...]] = []
        fields: list[tuple[Any, ...]] = []
        assessments: list[tuple[Any, ...]] = []
        for write in batch:
            info = write.info
            key = key_of[info.trace_id]
            spans += [_span_row(key, span) for span in write.spans]
            for kind, pairs in (("tag", info.tags), ("metadata", info.trace_metadata)):
                for name, value in pairs.items():
                    if name not in _NOT_FIELDS and not (name == keys.SOURCE_RUN and value in runs):
                        fields.append((key, kind, name, value))
            if info.assessments:
                assessments += [
                    assessment_rows.with_keys(key, assessment_rows.as_row(item)) for item in info.assessments
                ]
        _write_spans(db, spans, last_key)
        insert_many(db, "INSERT OR REPLACE INTO trace_fields", fields)
        assessment_rows.insert(db, assessments)


def root_first(trace: Trace) -> list[Span]:
    """A trace's spans in the order that a `TraceWrite` needs."""
    return sorted(trace.data.spans, key=lambda span: span.parent_id is not None)


def get(store: Store, trace_ids: Iterable[str], *, spans: bool = True) -> dict[str, Trace]:
    """Those of these traces that are stored, by id."""
    with store.read() as db:
        found = load(db, list(trace_keys(db, trace_ids).values()), spans=spans)
    return {trace.info.trace_id: trace for trace in found}


def root_values(store: Store, trace_id: str) -> tuple[str | None, str | None, bool]:
    """The JSON of the inputs and of the outputs of a trace's root span, and whether that span has ended."""
    with store.read() as db:
        row = db.execute(
            f"SELECT {pieces.whole('inputs')}, {pieces.whole('outputs')}, end_ns"
            " FROM traces t JOIN spans s ON s.trace = t.id"
            " WHERE trace_id = ? AND parent_id IS NULL ORDER BY s.id LIMIT 1",
            [trace_id],
        ).fetchone()
    return (row[0], row[1], row[2] is not None) if row else (None, None, False)


def missing(store: Store, trace_ids: Collection[str]) -> list[str]:
    """Those of these trace ids that are not stored."""
    with store.read() as db:
        stored = trace_keys(db, trace_ids)
    return [trace_id for trace_id in trace_ids if trace_id not in stored]


def load(db: sqlite3.Connection, wanted: Sequence[int], *, spans: bool = True) -> list[Trace]:
    """The traces with these keys, in this order."""
    traces = {key: Trace(info, TraceData([])) for key, info in zip(wanted, load_infos(db, wanted), strict=True)}
    for key, assessment in assessment_rows.select(db, f"a.trace {IN_LIST} AND {VISIBLE}", [dumps(wanted)]):
        traces[key].info.assessments.append(assessment)
    if spans:
        _load_spans(db, traces)
    return [traces[key] for key in wanted]


def load_infos(db: sqlite3.Connection, wanted: Sequence[int]) -> list[TraceInfo]:
    """As `load`, with neither spans nor assessments."""
    listed = [dumps(wanted)]
    infos = {
        key: _info(*row)
        for key, *row in db.execute(
            "SELECT t.id, trace_id, t.experiment, r.run_id, t.name, state, t.start_ms, duration_ms, client_request_id,"
            " usage, cost, request_preview, response_preview"
            f" FROM traces t LEFT JOIN runs r ON r.id = t.run WHERE t.id {IN_LIST}",
            listed,
        )
    }
    for key, kind, name, value in db.execute(f"SELECT * FROM trace_fields WHERE trace {IN_LIST}", listed):
        info = infos[key]
        fields = info.tags if kind == "tag" else info.trace_metadata
        fields[name] = value
    return [infos[key] for key in wanted]


def note_root_values(info: TraceInfo, inputs_json: str | None, outputs_json: str | None) -> None:
    """MLflow repeats the start of the root's values in the metadata."""
    info.trace_metadata[keys.TRACE_INPUTS] = (inputs_json or "")[:250]
    info.trace_metadata[keys.TRACE_OUTPUTS] = (outputs_json or "")[:250]


def require_key(db: sqlite3.Connection, trace_id: str) -> int:
    key = scalar(db, "SELECT id FROM traces WHERE trace_id = ?", str(trace_id))
    if key is None:
        raise NotFound(f"There is no trace {trace_id!r} in this store. search_traces() lists those that exist.")
    return key


def set_tags(store: Store, trace_ids: Iterable[str], tags: Mapping[str, str | None]) -> None:
    """Set these tags on each trace. A value of None removes the tag."""
    with store.edit() as db:
        for trace_id in trace_ids:
            write_tags(db, require_key(db, trace_id), tags)


def read_tags(db: sqlite3.Connection, key: int) -> dict[str, str]:
    """A trace's tags, apart from its name."""
    return dict(db.execute("SELECT key, value FROM trace_fields WHERE trace = ? AND kind = 'tag'", [key]))


def write_tags(db: sqlite3.Connection, key: int, tags: Mapping[str, str | None]) -> None:
    edit_times.note(db, "trace", key, (edit_times.TAG + name for name in tags))
    for name, value in tags.items():
        if name == keys.TRACE_NAME:
            db.execute("UPDATE traces SET name = ? WHERE id = ?", (value or "", key))
        elif value is None:
            db.execute("DELETE FROM trace_fields WHERE trace = ? AND kind = 'tag' AND key = ?", (key, name))
        else:
            db.execute("INSERT OR REPLACE INTO trace_fields VALUES (?, 'tag', ?, ?)", (key, name, value))


def _trace_row(write: TraceWrite, runs: Mapping[str | None, int]) -> tuple[Any, ...]:
    info = write.info
    metadata = info.trace_metadata
    request, response = info.request_preview, info.response_preview
    if write.spans and write.spans[0].parent_id is None:
        root = write.spans[0]
        request = request or request_preview(root.inputs_json)
        response = response or response_preview(root.outputs_json)
    return (
        info.trace_id,
        int(info.experiment_id),
        runs.get(metadata.get(keys.SOURCE_RUN)),
        info.tags.get(keys.TRACE_NAME, ""),
        str(info.state),
        info.request_time,
        info.execution_duration,
        info.client_request_id,
        metadata.get(keys.TRACE_USAGE),
        metadata.get(keys.TRACE_COST),
        request,
        response,
    )


def _write_spans(db: sqlite3.Connection, rows: list[tuple[Any, ...]], last_key: int) -> None:
    """Store spans in place of any earlier forms of them. The traces with keys above `last_key` are new."""
    latest = {row[:2]: row for row in rows}
    replaced = []
    if known := [place for place in latest if place[0] <= last_key]:
        among = (
            "id IN (SELECT s.id FROM json_each(?) j CROSS JOIN spans s"
            " ON s.trace = json_extract(j.value, '$[0]') AND s.span_id = json_extract(j.value, '$[1]'))"
        )
        replaced = pieces.held_by(db, "spans", among, dumps(known))
    insert_many(
        db,
        "INSERT OR REPLACE INTO spans (trace, span_id, parent_id, name, type, start_ns, end_ns, status,"
        " status_message, attributes, all_attributes, events, inputs, outputs)",
        pieces.pack_rows(db, list(latest.values()), start=10, count=4),
    )
    pieces.release(db, replaced)


def _span_row(key: int, span: Span) -> tuple[Any, ...]:
    attributes = span_values.attribute_columns(span.own_attributes) if span.own_attributes else (None, None)
    return (
        key,
        span.span_id,
        span.parent_id,
        span.name,
        span.span_type,
        span.start_time_ns,
        span.end_time_ns,
        str(span.status.status_code),
        span.status.description,
        *attributes,
        span_values.events_column(span.events, span.outputs_json) if span.events else None,
        *held_values(span),
    )


def _info(*row: Any) -> TraceInfo:
    trace_id, experiment, run_id, name, state, start, duration, request_id, usage, cost, request, response = row
    metadata = {keys.TRACE_SCHEMA: "3"}
    for field, value in ((keys.SOURCE_RUN, run_id), (keys.TRACE_USAGE, usage), (keys.TRACE_COST, cost)):
        if value is not None:
            metadata[field] = value
    tags = {keys.TRACE_NAME: name}
    return TraceInfo(
        trace_id, str(experiment), start, duration, _STATES[state], request, response, request_id, metadata, tags, []
    )


def _load_spans(db: sqlite3.Connection, traces: Mapping[int, Trace]) -> None:
    rows = db.execute(
        "SELECT trace, status, status_message, coalesce(all_attributes, attributes), events, inputs, outputs,"
        f" span_id, parent_id, name, type, start_ns, end_ns FROM spans WHERE trace {IN_LIST}"
        " ORDER BY trace, start_ns, parent_id NOT NULL, id",
        [dumps(list(traces))],
    ).fetchall()
    rows = pieces.unpack_rows(db, rows, start=3, count=2)
    unjoined = pieces.read_unjoined(db, [value for row in rows for value in row[5:7]])
    for key, code, message, attributes, events, inputs, outputs, span_id, parent_id, name, kind, start, end in rows:
        trace = traces[key]
        status = OK if code == "OK" and not message else SpanStatus(code, message)
        own = loads(attributes) if attributes else {}
        make = Span
        if type(inputs) is bytes or type(outputs) is bytes:  # Joining each step's history would take most of the time.
            make, inputs, outputs = SharingSpan, unjoined.get(inputs, inputs), unjoined.get(outputs, outputs)
        span = make(trace.info.trace_id, span_id, parent_id, name, kind, start, end, status, inputs, outputs, own)
        if events:
            span.events = span_values.read_events(events, span.outputs_json)
        trace.data.spans.append(span)
        if parent_id is None:
            note_root_values(trace.info, span.inputs_json, span.outputs_json)
