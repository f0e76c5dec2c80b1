"""Times tracing, searching and evaluating on inputs of several shapes: python -m tests.benchmarks.core [ROWS ...]"""

import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb import store

ENGLISH = "Refunds reach your card within five business days of the request. " * 6
CHAT = [
    {"role": role, "content": "退款会在五个工作日内退回银行卡，请耐心等待。" * 10}
    for role in ("user", "assistant") * 10
]


@gn.trace(span_type="TOOL")
def step(text):
    return text


@gn.trace
def app(i, text, steps=2):
    return [step(text) for _ in range(steps)][-1]


def scorers(count):
    return [gn.scorer(lambda outputs, k=k: len(outputs) % (k + 2) == 0, name=f"s{k}") for k in range(count)]


def rows(n, text=ENGLISH, **inputs):
    return [
        {"inputs": {"i": i, "text": text, **inputs}, "expectations": {"expected_response": "five"}} for i in range(n)
    ]


def timed(label, work):
    started = time.perf_counter()
    result = work()
    store.current().flush()
    print(f"  {label:<46}{time.perf_counter() - started:8.3f} s", flush=True)
    return result


def measure(n):
    gn.set_tracking_uri(Path(tempfile.mkdtemp(), "store.db"))
    gn.evaluate(rows(1), scorers(1), app)  # creates the store and loads what is imported on first use
    print(f"{n:,} rows")
    started = time.thread_time()
    timed("trace, 3 spans each", lambda: [app(i, ENGLISH) for i in range(n)])
    print(f"  {'  on the calling thread, for each span':<46}{(time.thread_time() - started) / n / 3 * 1e6:8.1f} µs")
    timed("search_traces as a DataFrame", gn.search_traces)
    timed("search_traces, first 50 by status", lambda: gn.search_traces(None, "status = 'OK'", 50))
    timed(
        "evaluate answers, 3 scorers", lambda: gn.evaluate([row | {"outputs": ENGLISH} for row in rows(n)], scorers(3))
    )
    result = timed("evaluate an app, 3 scorers", lambda: gn.evaluate(rows(n), scorers(3), app))
    timed("result_df", lambda: result.result_df)
    timed("rescore with 1 scorer", lambda: result.rescore(scorers(1)))
    timed("evaluate an app, 20 scorers", lambda: gn.evaluate(rows(n), scorers(20), app))
    timed("a tenth of the rows, 20-turn Chinese chats", lambda: gn.evaluate(rows(n // 10, CHAT), scorers(3), app))
    timed("a hundredth, 200-span traces", lambda: gn.evaluate(rows(n // 100, steps=199), scorers(3), app))


if __name__ == "__main__":
    for size in sys.argv[1:] or (1000, 10_000):
        measure(int(size))
