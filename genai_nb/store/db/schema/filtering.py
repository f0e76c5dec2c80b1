"""Format 3: indexes for filters on a trace's duration and a span's type, and for a trace's expectations."""

# The duration rides in the two indexes that give the order of a page. An index of its own would cost each trace one
# more write, at a random place, and would not help where many old traces match and no new one does.
# `valid_expectations` finds the one that a new expectation overrides. `expectations_by_trace` gives those of each row
# of a run in order, without reading the row's feedback.
SCRIPT = """
DROP INDEX traces_by_time;
CREATE INDEX traces_by_time ON traces (experiment, start_ms, id, duration_ms);
DROP INDEX traces_by_state;
CREATE INDEX traces_by_state ON traces (experiment, state, start_ms, id, duration_ms);
CREATE INDEX spans_by_type ON spans (type, trace);
CREATE INDEX valid_expectations ON assessments (trace, name, span_id) WHERE kind = 'expectation' AND status = 'valid';
CREATE INDEX expectations_by_trace ON assessments (trace) WHERE kind = 'expectation';
INSERT INTO sqlite_stat1 VALUES
    ('traces', 'traces_by_time', '1000000 500000 2'),
    ('traces', 'traces_by_state', '1000000 500000 100000 2'),
    ('spans', 'spans_by_type', '1000000 200000 2');
ANALYZE sqlite_master;
"""
