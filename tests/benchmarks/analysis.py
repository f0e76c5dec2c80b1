"""Times slices, the confusion matrix, the charts and `gn.ui()` on a large store.

python -m tests.benchmarks.analysis [ROWS [RUNS [TRACES]]]
"""

import random
import statistics
import sys
import tempfile
import time

import genai_nb as gn
from genai_nb import store
from genai_nb.genai.evaluation import slices
from genai_nb.views.browser import ExperimentBrowser
from tests.views.screen import Screen

TEAMS = ["billing", "refunds", "shipping", "account", "technical"]


@gn.scorer
def correct(outputs, expectations):
    return outputs == expectations["team"]


@gn.scorer(greater_is_better=False)
def length(inputs):
    return len(inputs["question"])


def evaluate(rows, seed):
    dice = random.Random(seed)
    data = [
        {
            "inputs": {"question": f"Question {n} " + "why " * (n % 40), "user": {"seats": n % 500}},
            "outputs": TEAMS[n % 5] if dice.random() < 0.8 else dice.choice(TEAMS),
            "expectations": {"team": TEAMS[n % 5]},
            "tags": {"topic": f"topic {n % 12}"},
        }
        for n in range(rows)
    ]
    return gn.evaluate(data, [correct, length], name=f"run {seed}")


def fill(rows, runs, traces):
    """The last two runs are the large ones. The traces beyond the runs' own are copies, made in SQL."""
    results = [evaluate(rows if seed >= runs - 2 else 10, seed) for seed in range(runs)]
    with store.current().write() as db:
        db.execute("UPDATE traces SET duration_ms = 100 + abs(random()) % 900")
        while (lacking := traces - db.execute("SELECT count(*) FROM traces").fetchone()[0]) > 0:
            db.execute(
                "INSERT INTO traces (trace_id, experiment, name, state, start_ms, request_preview) SELECT"
                " hex(randomblob(16)), experiment, name, state, start_ms - 1e7, request_preview FROM traces LIMIT ?",
                [lacking],
            )
    return results[-2:]


def report(name, work):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        made = work()
        seconds.append(time.perf_counter() - start)
    size = f"{len(made.to_json()) / 1000:6.0f} kB" if hasattr(made, "to_plotly_json") else ""
    print(f"{name:32} first {seconds[0] * 1000:6.0f} ms   median {statistics.median(seconds) * 1000:6.0f} ms {size}")


def measure(first, second):
    report("slices.fields", lambda: slices.fields(second))
    report("slices by a tag", lambda: second.slices("topic"))
    report("slices by a nested input", lambda: second.slices("user.seats"))
    report("confusion", second.confusion)
    matrix = Screen(second.confusion())
    report("confusion view: a cell", lambda: matrix.do(matrix.view, "choose", expected="billing", predicted="account"))
    comparison = gn.compare(first, second)
    for kind in ("scores", "confusion", "latency"):
        report(f"result.plot({kind!r})", lambda kind=kind: second.plot(kind))
    report("result.plot(by=)", lambda: second.plot(by="topic"))
    report("comparison.plot()", comparison.plot)
    report("gn.plot_runs()", gn.plot_runs)
    report("gn.ui()", lambda: gn.ui()._repr_mimebundle_())
    report("gn.ui('Traces')", lambda: gn.ui("Traces")._repr_mimebundle_())
    screen = Screen(ExperimentBrowser())
    runs = screen.view.shown
    report("runs: search", lambda: screen.do(runs, "search", text="run"))
    report("runs: sort by a score", lambda: screen.do(runs, "sort", by="score correct"))
    report("runs: next page", lambda: screen.do(runs, "page", by=1))
    report("runs: tick", lambda: screen.do(runs, "pick", key=runs.page_keys[0]))


def main(rows=100_000, runs=1000, traces=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        gn.set_tracking_uri(f"{folder}/store.db")
        measure(*fill(rows, runs, traces))
        store.current().close()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
