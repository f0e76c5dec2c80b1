"""Times the first evaluate() and its view in a new kernel, imports included: python -m tests.benchmarks.cold"""

import statistics
import tempfile
import time

from jupyter_client.manager import start_new_kernel

CELL = """
import genai_nb as gn

@gn.scorer
def correct(outputs, expectations):
    return outputs == expectations["answer"]

rows = [{"inputs": {"n": n}, "expectations": {"answer": n * n}} for n in range(100)]
gn.evaluate(rows, [correct], lambda n: n * n)
"""


def first_cell(folder):
    manager, client = start_new_kernel(cwd=folder)
    shown = []
    try:
        started = time.perf_counter()
        reply = client.execute_interactive(
            CELL, output_hook=lambda message: shown.extend(message["content"].get("data", ()))
        )
        seconds = time.perf_counter() - started
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert reply["content"]["status"] == "ok" and "application/vnd.jupyter.widget-view+json" in shown
    return seconds


if __name__ == "__main__":
    times = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as project:
            times.append((first_cell(project), first_cell(project)))
    print(
        "Medians of five: {:.2f} s with no store yet, {:.2f} s with one".format(
            *map(statistics.median, zip(*times, strict=True))
        )
    )
