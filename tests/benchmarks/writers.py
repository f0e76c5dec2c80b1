"""Times several processes tracing into one store as fast as they can: python -m tests.benchmarks.writers [TRACES]

A worker of `multiprocessing` or a fork, as in most web servers, commits each trace as it ends. Others write in batches.
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb import store
from tests.benchmarks.wide.tracing import app

QUESTION = "Order 4711: the parcel arrived late and broken, so when will the refund reach my card?"


def write(path, traces, start_at):
    gn.set_tracking_uri(path)
    time.sleep(max(float(start_at) - time.time(), 0))
    for number in range(int(traces)):
        app(QUESTION, number)
    gn.flush_trace_async_logging()


def as_programs(count, arguments):
    program = "import sys; from tests.benchmarks.writers import write; write(*sys.argv[1:])"
    for process in [subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)]) for _ in range(count)]:
        process.wait()


def as_workers(count, arguments):
    workers = [multiprocessing.get_context("spawn").Process(target=write, args=arguments) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def measure(path, run, count, traces):
    gn.set_tracking_uri(path)
    gn.search_traces()
    start_at = time.time() + 1 + count / 2  # once they have all started
    run(count, (path, traces // count, start_at))
    seconds = time.time() - start_at
    with store.current().read() as db:
        stored = db.execute("SELECT count(*) FROM traces").fetchone()[0]
    store.current().close()
    assert stored == traces // count * count
    figures = f"{stored / seconds:7,.0f} traces of three spans a second, {path.stat().st_size / stored:,.0f} bytes each"
    print(f"{count} {run.__name__.replace('_', ' '):12}{figures}", flush=True)


if __name__ == "__main__":
    for kind in (as_programs, as_workers):
        for processes in (1, 2, 8):
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder, "store.db"), kind, processes, int(sys.argv[1]) if sys.argv[1:] else 24_000)
