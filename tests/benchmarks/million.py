"""Times opening and filtering a store of a million traces: python -m tests.benchmarks.million [TRACES [FILE]]

Given a FILE, the store is built there once and used again by later calls.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb import store
from genai_nb.entities import AssessmentSource, Feedback, Span, TraceInfo, TraceState
from genai_nb.entities.span import OK
from genai_nb.store.tracing.traces import TraceWrite
from genai_nb.values import keys
from genai_nb.values.ids import new_span_id, now_ms
from genai_nb.values.json import dumps
from genai_nb.views.tracking.browser import ExperimentBrowser
from tests.views.screen import Screen

DAY_MS = 86_400_000
JUDGE = AssessmentSource("LLM_JUDGE", "openai:/judge")
OPEN = """
import sys, time
import genai_nb as gn
gn.ui
started = time.perf_counter()
gn.set_tracking_uri(sys.argv[1])
gn.ui(sys.argv[2])._repr_mimebundle_()
print(time.perf_counter() - started)
"""


def fill(traces):
    """Thirty days of traffic. Of tags, span types and verdicts, some are rare, common, or common only long ago."""
    dice, first = random.Random(0), now_ms() - 30 * DAY_MS
    with gn.start_run(run_name="load test") as run:
        pass
    for n in range(traces):
        start = first + n * 30 * DAY_MS // traces
        trace_id = "tr-" + (start << 80 | dice.getrandbits(80)).to_bytes(16).hex()
        tags = {keys.TRACE_NAME: "answer", "release": "old" if n < traces // 2 else "new", "region": f"r{n % 4}"}
        metadata = {keys.USER: f"user {dice.randrange(traces // 10)}"}
        if traces // 10 <= n < traces // 5:
            metadata[keys.SOURCE_RUN] = run.info.run_id
        feedback = [
            Feedback("safe", "no" if dice.random() < 0.0001 else "yes", source=JUDGE),
            Feedback("relevance", round(dice.random(), 4), source=JUDGE),
        ]
        state = TraceState.ERROR if dice.random() < 0.01 else TraceState.OK
        info = TraceInfo(trace_id, "0", start, dice.randrange(5000), state, None, None, None, metadata, tags, feedback)
        values = dumps({"question": f"Where is order {n}?"}), dumps(f"Order {n} left our warehouse this morning.")
        kind = "TOOL" if n % 10_000 == 0 else "AGENT" if n < traces // 2 else "CHAIN"
        root = Span(trace_id, new_span_id(), None, "answer", kind, start * 10**6, start * 10**6 + 1, OK, *values)
        store.current().enqueue(TraceWrite(info, [root]))
    store.current().flush()


def filters():
    now, run_id = now_ms(), gn.search_runs(output_format="list")[0].info.run_id
    return [
        "status = 'OK'",
        "status = 'ERROR'",
        "status = 'IN_PROGRESS'",
        f"timestamp_ms > {now - DAY_MS}",
        f"timestamp_ms < {now - 20 * DAY_MS}",
        "tags.region = 'r1'",
        "tags.release = 'old'",
        "tags.release = 'none'",
        "metadata.`mlflow.trace.user` = 'user 7'",
        f"run_id = '{run_id}'",
        "feedback.safe = 'yes'",
        "feedback.safe = 'no'",
        "feedback.safe != 'yes'",
        "feedback.relevance < 0.001",
        "feedback.relevance > 0.5",
        "feedback.absent = 'no'",
        "status = 'ERROR' AND tags.release = 'old' AND feedback.relevance < 0.5",
        "tags.region = 'r1' AND feedback.safe = 'no'",
        "status = 'ERROR' OR feedback.safe = 'no'",
        "execution_time_ms > 9000",
        "execution_time_ms > 4998",
        "execution_time_ms > 1000",
        "status = 'OK' AND execution_time_ms > 9000",
        "span.type = 'CHAIN'",
        "span.type = 'AGENT'",
        "span.type = 'TOOL'",
        "span.type = 'RETRIEVER'",
        "span.type NOT IN ('CHAIN', 'AGENT', 'TOOL')",
        "span.type = 'TOOL' AND span.status = 'ERROR'",
        # No index serves these. The first three match nothing, so they read the whole store.
        "trace.text LIKE '%absent%'",
        "trace.text LIKE '%北京%'",
        "status = 'OK' AND trace.text LIKE '%absent%'",
        "trace.text LIKE '%warehouse%'",
        "trace.text LIKE '%777 left%'",
        "trace.text LIKE '%Order 5000%'",
    ]


def milliseconds(work):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def measure(path):
    for tab in ("Runs", "Traces"):
        command = [sys.executable, "-c", OPEN, path, tab]
        seconds = statistics.median(float(subprocess.check_output(command, text=True)) for _ in range(3))
        print(f"Open the store and gn.ui({tab!r}) in a new process: {seconds * 1000:.0f} ms")
    screen = Screen(ExperimentBrowser(tab="Traces"))
    table = screen.view.shown

    def in_widget(text):
        table.filters = {}
        screen.do(table, "set_filter", text=text)

    print(f"{'First page, in ms':72}Python  Widget")
    for text in filters():
        python = milliseconds(lambda text=text: gn.search_traces(filter_string=text, max_results=20))
        print(f"{text:72}{python:6.0f}  {milliseconds(lambda text=text: in_widget(text)):6.0f}", flush=True)


def main(traces=1_000_000, path=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(path or f"{folder}/store.db")
        gn.set_tracking_uri(path)
        if not path.exists():
            fill(int(traces))
        print(f"The file has {path.stat().st_size / 1e6:,.0f} MB")
        measure(str(path))
        store.current().close()


if __name__ == "__main__":
    main(*sys.argv[1:])
