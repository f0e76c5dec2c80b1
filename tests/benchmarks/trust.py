"""Times agreement and estimate after a new label, on a small and a large run.

usage: python -m tests.benchmarks.trust
"""

import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb import store
from genai_nb.views.host import Host
from genai_nb.views.registry import view_of
from tests.trust.labels import give, give_all


@gn.scorer
def grade(outputs):
    return outputs % 3 > 0


def measure(rows, labels):
    runs = [
        gn.evaluate([{"inputs": {"row": row}, "outputs": row + shift} for row in range(rows)], [grade])
        for shift in (0, 1)
    ]
    comparison = gn.compare(*runs)
    sample = gn.label(comparison, sample=labels, seed=0).traces
    give_all(sample, lambda trace: trace.outputs % 4 > 0)
    found = gn.agreement(runs[0], "grade")
    hosts = {"run table": Host(view_of(runs[0])), "agreement view": Host(view_of(found))}
    calls = {
        "result.estimate": lambda: runs[0].estimate("grade"),
        "comparison.estimate": lambda: comparison.estimate("grade"),
        "agreement": lambda: found.judge,
        **{name: host.frame for name, host in hosts.items()},
    }
    print(f"{rows:,} rows, {labels:,} labelled")
    for name, call in calls.items():
        seconds = []
        for turn in range(4):
            give(sample[0], turn % 2 == 0)
            for host in hosts.values():
                host.stale = True
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
        print(f"  {name:22}{min(seconds) * 1000:8.1f} ms   (first {seconds[0] * 1000:,.0f} ms)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store.select(Path(folder, "store.db"))
        measure(300, 60)
        measure(20_000, 1_000)
