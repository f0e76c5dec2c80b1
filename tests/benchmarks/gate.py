"""CPU seconds to save a baseline, load it, judge a run and report: python tests/benchmarks/gate.py [ROWS...]"""

import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn

SCORERS = [
    gn.scorer(lambda outputs: "wrong" not in outputs, name="right"),
    gn.scorer(lambda outputs: len(outputs), name="size"),
]


def run(rows, wrong_every):
    answers = (f"answer {n} " * 20 + "wrong" * (n % wrong_every == 0) for n in range(rows))
    return gn.evaluate([{"inputs": {"n": n}, "outputs": text} for n, text in enumerate(answers)], SCORERS)


def timed(label, function, *arguments):
    start = time.process_time()
    value = function(*arguments)
    print(f"  {label:<10}{time.process_time() - start:7.3f} s")
    return value


for rows in map(int, sys.argv[1:] or (100, 10_000)):
    with tempfile.TemporaryDirectory() as folder:
        print(f"{rows:,} rows")
        gn.set_tracking_uri(Path(folder, "store.db"))
        path = timed("save", gn.save_baseline, run(rows, 20), Path(folder, "baseline.json"))
        report = timed("gate", gn.gate, run(rows, 10), timed("load", gn.load_baseline, path))
        for form in ("markdown", "junit", "html"):
            timed(form, getattr(report, f"to_{form}"))
        print(f"  {path.stat().st_size:,} bytes")
