"""Time and peak memory of large evaluations, each in a fresh process.

python tests/benchmarks/streaming.py [ROWS] [STEP...]   (100,000 rows, and a tenth of that; try 1000000)
The steps are iterator, jsonl, csv, parquet, resume and rescore. The last two work on the run of `iterator`.
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn

ANSWER = "Paris is the capital of France. 巴黎是法国的首都。"


@gn.scorer
def exact(outputs, expectations):
    return outputs == expectations["expected_response"]


@gn.scorer
def length(outputs):
    return len(outputs)


@gn.scorer
def turns(session):
    return len(session)


def question(i):
    return f"What is the capital of country number {i}?"


def rows(n):
    for i in range(n):
        expectations = {"expected_response": ANSWER}
        yield {"inputs": {"question": question(i)}, "expectations": expectations, "session_id": f"s{i // 5}"}


def write(path, n):
    flat = ({"inputs.question": question(i), "outputs": ANSWER, "expected_response": ANSWER} for i in range(n))
    if path.suffix == ".parquet":
        import pandas as pd

        return pd.DataFrame(flat).to_parquet(path)
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            return file.writelines(json.dumps(row) + "\n" for row in flat)
        writer = csv.DictWriter(file, ["inputs.question", "outputs", "expected_response"])
        writer.writeheader()
        return writer.writerows(flat)


def measure(step, n, folder):
    gn.set_tracking_uri(folder / ("iterator.db" if step in ("resume", "rescore") else f"{step}.db"))
    gn.set_experiment("streaming")
    started, cpu = time.perf_counter(), time.process_time()
    if step in ("iterator", "resume"):
        options = {"name": "big"} if step == "iterator" else {"resume": "big"}
        result = gn.evaluate(
            rows(n + n // 100 * (step == "resume")), [exact, length], lambda question: ANSWER, **options
        )
    elif step == "rescore":
        result = gn.load_result("big").rescore([turns])
    else:
        result = gn.evaluate(folder / f"rows.{step}", [exact, length])
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    assert result.complete
    assert result.scores["exact"].passes >= n
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{step:9}{n:>10,} rows {seconds:7.1f} s {cpu:7.1f} s of CPU {peak:5.0f} MB", flush=True)


def main(most, steps):
    for n in (most // 10, most):
        with tempfile.TemporaryDirectory() as folder:
            for step in steps:
                # The file is written by a process of its own too, since a child starts with its parent's peak.
                for action in ["write", "measure"] if step in ("jsonl", "csv", "parquet") else ["measure"]:
                    subprocess.run([sys.executable, __file__, action, step, str(n), folder], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", step, n, folder]:
            write(Path(folder, f"rows.{step}"), int(n))
        case ["measure", step, n, folder]:
            measure(step, int(n), Path(folder))
        case given:
            main(int(given[0]) if given else 100_000, given[1:] or ["iterator", "resume", "rescore", "jsonl", "csv"])
