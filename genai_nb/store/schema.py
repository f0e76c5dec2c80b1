"""The tables. To change them, append a migration and raise `opening.FORMAT_VERSION`; never edit a released one.

Tables refer to each other by small integer keys; the ids that users see are columns of their own.
"""

from __future__ import annotations

from sqlite_utils import Database
from sqlite_utils.migrations import Migrations

migrations = Migrations("genai_nb")


def _run(db: Database, script: str) -> None:
    """`executescript` would commit the transaction that the migration runs in."""
    for statement in script.split(";\n"):
        db.execute(statement)


@migrations()
def create_tables(db: Database) -> None:
    _run(db, _EXPERIMENTS + _TRACES + _EVALUATIONS)


_EXPERIMENTS = """
CREATE TABLE experiments (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    created_ms INTEGER NOT NULL,
    tags TEXT NOT NULL DEFAULT '{}',
    artifact_location TEXT
);
INSERT INTO experiments (id, name, created_ms) VALUES (0, 'Default', strftime('%s', 'now') * 1000);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE,
    experiment INTEGER NOT NULL REFERENCES experiments,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER,
    deleted INTEGER NOT NULL DEFAULT 0,
    owner TEXT -- JSON: the host, id and start time of the process, while it is running
);
CREATE INDEX runs_by_time ON runs (experiment, start_ms);
CREATE TABLE run_fields (
    run INTEGER NOT NULL REFERENCES runs,
    kind TEXT NOT NULL, -- tag, param, metric, or derived (a metric computed from the run's scores)
    key TEXT NOT NULL,
    value,
    PRIMARY KEY (run, kind, key)
) WITHOUT ROWID;
CREATE TABLE metric_history (
    run INTEGER NOT NULL REFERENCES runs,
    key TEXT NOT NULL,
    step INTEGER NOT NULL,
    value REAL,
    time_ms INTEGER NOT NULL
);
CREATE INDEX metric_history_by_step ON metric_history (run, key, step);
"""

_TRACES = """
CREATE TABLE traces (
    id INTEGER PRIMARY KEY,
    trace_id TEXT NOT NULL UNIQUE,
    experiment INTEGER NOT NULL REFERENCES experiments,
    run INTEGER REFERENCES runs, -- the run during which it was recorded
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    duration_ms INTEGER,
    client_request_id TEXT,
    usage TEXT, -- JSON
    cost TEXT, -- JSON
    request_preview TEXT,
    response_preview TEXT
);
CREATE INDEX traces_by_time ON traces (experiment, start_ms);
CREATE INDEX traces_by_state ON traces (experiment, state, start_ms);
CREATE INDEX traces_by_run ON traces (run) WHERE run IS NOT NULL;
CREATE TABLE trace_fields (
    trace INTEGER NOT NULL REFERENCES traces,
    kind TEXT NOT NULL, -- tag or metadata
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (trace, kind, key)
) WITHOUT ROWID;
CREATE INDEX trace_fields_by_value ON trace_fields (kind, key, value);
CREATE TABLE spans (
    id INTEGER PRIMARY KEY,
    trace INTEGER NOT NULL REFERENCES traces,
    span_id TEXT NOT NULL,
    parent_id TEXT,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER,
    status TEXT NOT NULL,
    status_message TEXT NOT NULL,
    attributes TEXT, -- JSON, like the three columns after it
    events TEXT,
    inputs TEXT,
    outputs TEXT,
    UNIQUE (trace, span_id)
);
CREATE TABLE assessments (
    id INTEGER PRIMARY KEY,
    trace INTEGER NOT NULL REFERENCES traces,
    assessment_id TEXT NOT NULL,
    kind TEXT NOT NULL, -- feedback or expectation
    name TEXT NOT NULL,
    -- valid, overridden (by a later one), replaced (a scorer's verdict, by a newer verdict), deleted,
    -- or edited (an earlier version of one that was updated in place)
    status TEXT NOT NULL,
    run INTEGER REFERENCES runs, -- with position: the row of the evaluation that wrote it
    position INTEGER,
    passed INTEGER, -- what the scorer's pass_if made of the value
    source_type TEXT NOT NULL,
    source_id TEXT NOT NULL,
    span_id TEXT,
    overrides TEXT,
    created_ms INTEGER NOT NULL,
    updated_ms INTEGER NOT NULL,
    value TEXT NOT NULL, -- JSON
    rationale TEXT,
    error TEXT, -- JSON
    metadata TEXT -- JSON
);
CREATE INDEX assessments_by_trace ON assessments (trace);
"""

_EVALUATIONS = """
CREATE TABLE evaluations (
    run INTEGER PRIMARY KEY REFERENCES runs,
    size INTEGER NOT NULL, -- rows of data, times repeats
    repeats INTEGER NOT NULL,
    details TEXT NOT NULL -- JSON
);
CREATE TABLE run_rows (
    run INTEGER NOT NULL REFERENCES runs,
    position INTEGER NOT NULL, -- index in the data * repeats + repeat
    trace INTEGER NOT NULL REFERENCES traces,
    inputs_hash INTEGER NOT NULL,
    record_id TEXT,
    tags TEXT, -- JSON
    error TEXT, -- what the app raised
    PRIMARY KEY (run, position)
) WITHOUT ROWID;
CREATE INDEX run_rows_by_trace ON run_rows (trace);
CREATE INDEX run_rows_that_crashed ON run_rows (run, position) WHERE error NOT NULL;
CREATE TABLE run_scorers (
    run INTEGER NOT NULL REFERENCES runs,
    name TEXT NOT NULL,
    settings TEXT NOT NULL, -- JSON: entities.scores.ScorerInfo
    PRIMARY KEY (run, name)
);
CREATE TABLE run_scores ( -- one for each name that a scorer gave its feedback
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs,
    name TEXT NOT NULL,
    scorer TEXT NOT NULL,
    used INTEGER NOT NULL DEFAULT 0, -- 0 until feedback has come under this name
    revision INTEGER NOT NULL DEFAULT 1, -- raised by every change to its cells
    summarized INTEGER NOT NULL DEFAULT 0, -- the revision that summary describes
    summary TEXT, -- JSON: entities.scores.ScoreSummary
    UNIQUE (run, name)
);
CREATE INDEX run_scores_to_summarize ON run_scores (run) WHERE summarized < revision;
CREATE TABLE cells ( -- each row's value of each score, derived from the assessments
    score INTEGER NOT NULL REFERENCES run_scores,
    position INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    state TEXT NOT NULL, -- scored, error, skipped, app_error or pending
    value TEXT, -- JSON
    number REAL,
    passed REAL,
    weight INTEGER NOT NULL,
    human INTEGER NOT NULL,
    disputed INTEGER NOT NULL,
    note TEXT,
    stale TEXT, -- JSON: the expectations it was scored against, once they have been edited
    PRIMARY KEY (score, position)
) WITHOUT ROWID;
CREATE TABLE judge_cache (key TEXT PRIMARY KEY, reply TEXT NOT NULL, created_ms INTEGER NOT NULL);
"""
