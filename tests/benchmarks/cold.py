"""Times a new kernel's first cell and its view, imports included: python -m tests.benchmarks.cold"""

import argparse
import statistics
import tempfile
import time

import psutil
from jupyter_client.manager import start_new_kernel

BROWSE = "import genai_nb as gn; gn.ui()"
EVALUATE = """
import genai_nb as gn

@gn.scorer
def correct(outputs, expectations):
    return outputs == expectations["answer"]

rows = [{"inputs": {"n": n}, "expectations": {"answer": n * n}} for n in range(100)]
gn.evaluate(rows, [correct], lambda n: n * n)
"""


def first_cell(cell, folder, cpu):
    manager, client = start_new_kernel(cwd=folder)
    kernel, shown = psutil.Process(manager.provisioner.pid), []
    clock = (lambda: sum(kernel.cpu_times()[:2])) if cpu else time.perf_counter
    try:
        started = clock()
        reply = client.execute_interactive(
            cell, output_hook=lambda message: shown.extend(message["content"].get("data", ()))
        )
        seconds = clock() - started
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert reply["content"]["status"] == "ok" and "application/vnd.jupyter.widget-view+json" in shown
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that has other work")
    cpu, times = parser.parse_args().cpu, []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as project:
            times.append([first_cell(cell, project, cpu) for cell in (EVALUATE, EVALUATE, BROWSE)])
    print(
        "Medians of five: evaluate() {:.2f} s with no store yet, {:.2f} s with one; gn.ui() {:.2f} s".format(
            *map(statistics.median, zip(*times, strict=True))
        )
    )
