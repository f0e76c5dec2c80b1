"""Times several processes tracing into one store as fast as they can: python -m tests.benchmarks.writers [TRACES]"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb import store
from tests.benchmarks.wide.tracing import app

QUESTION = "Order 4711: the parcel arrived late and broken, so when will the refund reach my card?"


def write(path, traces, ready):
    gn.set_tracking_uri(path)
    app(QUESTION, 0)
    ready.wait()
    for number in range(traces):
        app(QUESTION, number)
    gn.flush_trace_async_logging()
    ready.wait()


def measure(path, processes, traces):
    gn.set_tracking_uri(path)
    gn.search_traces()
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(processes + 1)
    writers = [context.Process(target=write, args=(path, traces // processes, ready)) for _ in range(processes)]
    for writer in writers:
        writer.start()
    ready.wait()
    started = time.perf_counter()
    ready.wait()
    seconds = time.perf_counter() - started
    for writer in writers:
        writer.join()
    with store.current().read() as db:
        stored = db.execute("SELECT count(*) FROM traces").fetchone()[0] - processes
    store.current().close()
    assert stored == traces // processes * processes
    each = path.stat().st_size / stored
    print(f"{processes:3} processes: {stored / seconds:8,.0f} traces of three spans a second, {each:,.0f} bytes each")


if __name__ == "__main__":
    for count in (1, 2, 8, 32):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder, "store.db"), count, int(sys.argv[1]) if sys.argv[1:] else 96_000)
