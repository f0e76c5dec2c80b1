"""Fifty reviewers label at once through `genai-nb serve` on loopback: python -m tests.benchmarks.review_app"""

import argparse
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import genai_nb as gn
from tests.processes import COMMAND
from tests.web.visitor import Visitor


def label_items(link, items, think, seed):
    """The seconds that each request took. A reviewer reads, picks an answer, and presses Enter just after."""
    dice, visitor, seconds = random.Random(seed), Visitor(link).open(), []
    for position in range(items):
        for action, args, pause in (("choose", {"question": 0, "option": seed % 2}, think), ("submit", {}, think / 5)):
            time.sleep(dice.uniform(0, 2 * pause))
            started = time.perf_counter()
            assert visitor.act(action, position=position, **args) == 200 and "error" not in visitor.reply
            seconds.append(time.perf_counter() - started)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviewers", type=int, default=50)
    parser.add_argument("--items", type=int, default=20)
    parser.add_argument("--think", type=float, default=1.0, help="mean seconds spent reading an item")
    args = parser.parse_args()

    path = os.environ["GENAI_NB_DB"] = str(Path(tempfile.mkdtemp(), "store.db"))
    rows = [{"inputs": {"question": f"Question {i}? " * 8}, "outputs": f"Answer **{i}**. " * 40} for i in range(1000)]
    session = gn.label(gn.evaluate(rows, [gn.scorer(lambda: True, name="good")]))
    with subprocess.Popen([COMMAND, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[1] for line in server.stdout if (found := re.search(r"(http://\S+)/#", line)))
            links = [session.link(f"reviewer-{i}", address) for i in range(args.reviewers)]
            with ThreadPoolExecutor(args.reviewers) as pool:
                runs = pool.map(lambda i: label_items(links[i], args.items, args.think, i), range(args.reviewers))
                seconds = [one for run in runs for one in run]
        finally:
            server.terminate()
    stored = sum(item.source.source_type == "HUMAN" for trace in session.traces for item in trace.info.assessments)
    cuts = [cut * 1000 for cut in statistics.quantiles(seconds, n=100)]
    print(f"{stored} of {args.reviewers * args.items} labels are in {path}")
    print(f"{len(seconds)} requests: median {cuts[49]:.0f} ms, p95 {cuts[94]:.0f} ms, p99 {cuts[98]:.0f} ms")


if __name__ == "__main__":
    main()
